//! Opaque statements and syncs.

use super::Checker;
use crate::diagnostic::{Result, refuse};
use crate::source::{self, Slice};
use crate::{Axis, Diagnostic, Effect, Opaque, Region, Span};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp};

/// What every use of one name must agree on, because they all call one C function.
#[derive(PartialEq)]
struct Signature {
    is_sync: bool,
    loop_depth: usize,
    regions: Vec<(ArrayId, Effect)>,
}

/// The use of a name that settled its signature.
pub(super) struct FirstUse {
    signature: Signature,
    span: Span,
}

impl<'a> Checker<'a> {
    pub(super) fn opaque(&mut self, opaque: &'a source::Opaque, is_sync: bool) -> Result<Opaque> {
        let (name, span, loop_depth) = (&opaque.name, opaque.name.span(), self.loop_depth);
        let regions: Vec<_> = opaque.regions.iter().map(|region| self.region(region)).try_collect()?;
        let signature = || Signature {
            is_sync,
            loop_depth,
            regions: regions.iter().map(|region| (region.array, region.effect)).collect(),
        };
        let first = self.opaques.entry(name.as_str()).or_insert_with(|| FirstUse { signature: signature(), span });
        if first.signature != signature() {
            let message = format!("the uses of `{name}` differ, but they call one function");
            let remedy =
                "rename one, or give both the same keyword, loop depth, and arrays and effects in the same order";
            return Err(Diagnostic::new(span, message, remedy).with_related(first.span, "first used here"));
        }
        Ok(Opaque { name: name.to_string(), is_sync, regions, cost: opaque.cost.unwrap_or(1) })
    }

    fn region(&mut self, region: &source::Region) -> Result<Region> {
        let &source::Region { effect, array: ref name, ref at, span } = region;
        let array = self.array(name)?;
        self.expect_rank(array, at.len(), span)?;
        if effect != Effect::Reads {
            self.expect_writable(array, span)?;
        }
        if self.arrays[array.index()].axes.contains(&Axis::Auto) {
            refuse!(span, "an opaque statement touches `{name}`, which has an `auto` axis", "give the axis its bounds");
        }
        let range = |slice: &Slice| match slice {
            Slice::Range(lo, hi) => Ok((self.integer(lo, "bound", name)?, self.integer(hi, "bound", name)?)),
            Slice::Index(index) => {
                let (index, one) = (self.integer(index, "subscript", name)?, self.exprs.int(1));
                Ok((index, self.exprs.binary(BinaryOp::Add, index, one)))
            }
        };
        Ok(Region { array, effect, ranges: at.iter().map(range).collect::<Result<_>>()?, span })
    }
}
