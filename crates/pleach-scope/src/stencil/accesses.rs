//! The accesses of a block to the user's arrays, in order.
//!
//! `if m[i-1] > 0 { b[i] = t[i+1] }` reads `m` at -1, then reads `t` at 1 and writes `b` at 0, both under the mask.

use super::Block;
use crate::{Access, AccessId, Equation, EquationId, Guard, Scope, Subscript};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Where an access lies along one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Offset {
    /// This far from a loop's index.
    By(i128),
    /// At this other form, such as a fixed level.
    At(Affine),
    /// At no one form: data decide, or the subscript is piecewise, not affine or a range.
    Variable,
}

/// For each array, in the order of first use, its distinct offsets.
pub type Offsets<'a> = IndexMap<ArrayId, IndexSet<&'a [Offset]>>;

/// One access of a block.
#[derive(Clone, Debug)]
pub struct Use {
    /// The access, which has the subscripts in full and the conditions of `select`, `and` and `or`.
    pub id: AccessId,
    /// The array.
    pub array: ArrayId,
    /// What it does. The target of `+=` and the like is listed twice, as a read and as a write.
    pub is_write: bool,
    /// Where it lies along each axis.
    pub offsets: Vec<Offset>,
    /// The regions and masks that it is under, outermost first.
    pub guards: Vec<Guard>,
}

impl Use {
    /// The offsets, if each is a constant distance from an index.
    pub fn constant_offsets(&self) -> Option<Vec<i128>> {
        self.offsets.iter().map(|offset| if let Offset::By(by) = *offset { Some(by) } else { None }).collect()
    }

    /// Whether an offset is [variable](Offset::Variable).
    pub fn is_variable(&self) -> bool {
        self.offsets.contains(&Offset::Variable)
    }

    /// The conditions on indices and sizes that it is under.
    pub fn regions(&self) -> impl Iterator<Item = &Guard> {
        self.guards.iter().filter(|guard| guard.set.is_some())
    }

    /// The conditions on data that it is under.
    pub fn masks(&self) -> impl Iterator<Item = &Guard> {
        self.guards.iter().filter(|guard| guard.set.is_none())
    }
}

/// The accesses of a block, from [`Scope::accesses_of`].
#[derive(Clone, Debug)]
pub struct Accesses {
    /// A guard's reads come once, before its body, and a statement's reads before its write.
    pub ordered: Vec<Use>,
}

impl Accesses {
    /// The offsets of all accesses.
    pub fn offsets(&self) -> Offsets<'_> {
        self.offsets_where(|_| true)
    }

    /// The offsets of the reads.
    pub fn read_offsets(&self) -> Offsets<'_> {
        self.offsets_where(|it| !it.is_write)
    }

    /// The offsets of the writes.
    pub fn write_offsets(&self) -> Offsets<'_> {
        self.offsets_where(|it| it.is_write)
    }

    fn offsets_where(&self, is_wanted: fn(&&Use) -> bool) -> Offsets<'_> {
        let mut offsets = Offsets::new();
        for it in self.ordered.iter().filter(is_wanted) {
            offsets.entry(it.array).or_default().insert(&it.offsets);
        }
        offsets
    }
}

impl Subscript {
    /// Where it lies, seen from the indices.
    pub fn offset(&self) -> Offset {
        match self {
            Self::Affine(form) => self.shifted_index().map_or_else(|| Offset::At(form.clone()), |it| Offset::By(it.1)),
            _ => Offset::Variable,
        }
    }

    /// The depth of an index and a constant, if it is their sum.
    pub(super) fn shifted_index(&self) -> Option<(usize, i128)> {
        let Self::Affine(form) = self else { return None };
        let (Symbol::Index(depth), by) = form.as_shifted_symbol()? else { return None };
        Some((depth as usize, by))
    }
}

impl Scope<'_> {
    /// The accesses of a block, with those of the masks that it is under, and without the scalars that `let`s and masks
    /// are held in. They are collected once for each list of equations.
    pub fn accesses_of(&self, block: &(impl Block + ?Sized)) -> Arc<Accesses> {
        let equations = block.parts(self.program).iter().map(|part| part.equation).collect_vec();
        self.collected.get(equations.clone(), || {
            let all = equations.iter().flat_map(|&id| self.mask_writers(id).into_iter().chain([id])).unique();
            let (mut ordered, mut tested) = (Vec::new(), FxHashSet::default());
            for id in all {
                let (equation, testers) = (&self.program[id], self.testers(&self.program[id]));
                for (id, access) in self.program.accesses(id).filter(|it| !self.program.is_scalar(it.1.array)) {
                    let tester = access.element.filter(|_| !access.mode.writes()).and_then(|it| testers.get(&it));
                    if tester.is_none_or(|&at| tested.insert((equation.guards[at].id, access.element))) {
                        let guards = &equation.guards[..tester.copied().unwrap_or(equation.guards.len())];
                        ordered.extend(uses(id, access, guards));
                    }
                }
            }
            Arc::new(Accesses { ordered })
        })
    }

    /// For each expression in the guards of an equation, the position of the first guard that has it.
    fn testers(&self, equation: &Equation) -> FxHashMap<ExprId, usize> {
        let nodes = |(at, guard): (usize, &Guard)| {
            self.program.exprs.post_order([guard.condition]).into_iter().map(move |node| (node, at))
        };
        equation.guards.iter().enumerate().rev().flat_map(nodes).collect()
    }

    /// The equations that evaluate the masks of `id` and hold them in scalars.
    fn mask_writers(&self, id: EquationId) -> Vec<EquationId> {
        let (equation, testers) = (&self.program[id], self.testers(&self.program[id]));
        let is_tested = |access: &&Access| access.element.is_some_and(|element| testers.contains_key(&element));
        let held = equation.accesses.iter().filter(is_tested).filter(|access| self.program.is_scalar(access.array));
        held.filter_map(|access| Some(self.last_write(access.array)?.equation)).collect()
    }
}

fn uses(id: AccessId, access: &Access, guards: &[Guard]) -> impl Iterator<Item = Use> {
    let effects = [access.mode.reads().then_some(false), access.mode.writes().then_some(true)];
    effects.into_iter().flatten().map(move |is_write| {
        let offsets = access.subscripts.iter().map(Subscript::offset).collect();
        Use { id, array: access.array, is_write, offsets, guards: guards.to_vec() }
    })
}
