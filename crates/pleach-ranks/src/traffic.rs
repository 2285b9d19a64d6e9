//! The messages and the bytes that the ranks send, at given sizes on a given process grid.
//!
//! An exchange sends one message to each neighbour that needs anything, with the cells of all its halos. From a
//! mebibyte on, one that overlaps no work sends each halo by itself, so as not to pack it. A reduction over
//! `n` ranks passes its box up a tree and down again, in `2*(n - 1)` messages for each piece of a mebibyte.

use itertools::Itertools;
use num_traits::ToPrimitive;
use pleach_cost::Sizes;
use pleach_expr::{ExprId, Symbol, Value};
use pleach_kernel::{Axis, Diagnostic, Span};
use pleach_scope::ranks::{Collective, MOST_CUTS, Patch, Transfer, direction};
use pleach_scope::{EquationId, Program};
use std::ops::{Add, Mul};

/// The bytes of a piece of a reduction, and of a long message.
const PIECE: u128 = 1 << 20;
/// The most ranks that are counted one by one.
const MOST_RANKS: usize = 1 << 16;

/// Messages, and the bytes in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    /// The bytes.
    pub bytes: u128,
    /// The messages.
    pub messages: u128,
}

/// What one sync sends.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// The sync.
    pub equation: EquationId,
    /// How often it runs, unless data decide.
    pub runs: Option<u128>,
    /// The trips of the outermost loop around it, if it is in one.
    pub steps: Option<u128>,
    /// What each rank sends in one run.
    pub sent: Vec<Flow>,
}

impl Add for Flow {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), messages: self.messages.saturating_add(other.messages) }
    }
}

impl Mul<u128> for Flow {
    type Output = Self;

    fn mul(self, times: u128) -> Self {
        Self { bytes: self.bytes.saturating_mul(times), messages: self.messages.saturating_mul(times) }
    }
}

struct Rank<'a> {
    program: &'a Program,
    grid: &'a [u16],
    place: Vec<u16>,
    sizes: Sizes,
}

/// The traffic of each sync of a rank's program that runs, for the scalars that `given` has by name.
///
/// # Errors
/// A size is not given, `grid` does not have a count for each cut, or the kernel would refuse to start.
pub fn traffic(
    program: &Program,
    given: impl Fn(&str) -> Option<Value>,
    grid: &[u16],
) -> Result<Vec<Traffic>, Diagnostic> {
    let refusal = |cause: String, remedy: &str| Diagnostic::new(Span::default(), cause, remedy);
    let cuts = program.ranks.as_ref().map_or(&[][..], |ranks| &ranks.cuts);
    if grid.len() != cuts.len() || !(1..=MOST_RANKS).contains(&grid.iter().map(|&count| usize::from(count)).product()) {
        let names = cuts.iter().map(|cut| format!("`{}`", cut.name)).join(", ");
        return Err(refusal(
            format!("the messages depend on the ranks along {names}"),
            "give each, as in `--grid 4,2`, with at most 65,536 in all",
        ));
    }
    let rank = |place: Vec<u16>| {
        let values =
            cuts.iter().zip(grid).zip(&place).flat_map(|((cut, &parts), &part)| [(cut.parts, parts), (cut.part, part)]);
        let own =
            |name: &str| values.clone().find(|it| program.param_name(it.0) == name).map(|it| Value::Int(it.1.into()));
        let sizes = Sizes::new(program, |name| own(name).or_else(|| given(name)))?;
        Ok(Rank { program, grid, place: place.clone(), sizes })
    };
    let ranks: Vec<Rank> =
        grid.iter().map(|&count| 0..count).multi_cartesian_product().map(rank).try_collect::<_, _, Diagnostic>()?;
    let unknown = || refusal("the messages depend on sizes that are not given".into(), "set all the sizes");
    let mut all = Vec::new();
    for (equation, transfer) in program.equation_ids().filter_map(|id| Some((id, program.transfer(&program[id])?))) {
        let (runs, steps) = ranks[0].runs(equation).ok_or_else(unknown)?;
        let sent: Vec<Flow> =
            ranks.iter().map(|rank| rank.sent(transfer)).collect::<Option<_>>().ok_or_else(unknown)?;
        if runs != Some(0) && sent.iter().any(|flow| flow.messages > 0) {
            all.push(Traffic { equation, runs, steps, sent });
        }
    }
    Ok(all)
}

impl Rank<'_> {
    /// How often a sync runs, and the trips of its outermost loop.
    fn runs(&self, id: EquationId) -> Option<(Option<u128>, Option<u128>)> {
        let (equation, fixed) = (&self.program[id], |symbol| self.sizes.form(symbol));
        let domain = Some(equation.domain.substitute(&fixed)).filter(|domain| !domain.mentions(Symbol::is_param))?;
        let count = domain.count(&(0..equation.depth()).map(Symbol::index).collect_vec()).ok();
        let runs =
            count.and_then(|count| count.as_constant()?.to_u128()).filter(|&runs| runs == 0 || equation.is_certain());
        let steps = (equation.depth() > 0).then(|| equation.trips(0)?.substitute(&fixed).as_constant()?.to_u128());
        Some((runs, steps.flatten()))
    }

    /// The value of a bound. The indices of the loops around count as 0.
    fn value(&self, id: ExprId) -> Option<i128> {
        let exprs = &self.program.exprs;
        let is_open =
            |node: &_| matches!(*node, pleach_expr::Node::Var(it) if it.is_param() && self.sizes.get(it).is_none());
        let value = |symbol| Value::Int(self.sizes.get(symbol).unwrap_or(0) as i64);
        match exprs.evaluate(id, value) {
            Ok(Value::Int(value)) if !exprs.any(id, is_open) => Some(value.into()),
            _ => None,
        }
    }

    /// The bytes of a box that a neighbour needs of this rank, which lies these steps from it.
    fn bytes(&self, patch: &Patch, steps: [i128; MOST_CUTS]) -> Option<u128> {
        let array = &self.program[patch.array];
        patch.sides.iter().zip(&array.axes).try_fold(array.ty.size() as u128, |bytes, (side, axis)| {
            let (lo, hi) = (self.value(side.range.0)?, self.value(side.range.1)?);
            let (lo, hi) = match side.ghosts.map(|(cut, widths)| (steps[cut], widths)) {
                Some((-1, [below, _])) => (hi - below, hi),
                Some((1, [_, above])) => (lo, lo + above),
                _ => (lo, hi),
            };
            let moves = self.program.exprs.affine(side.range.0).is_some_and(|form| form.mentions(|it| !it.is_param()));
            let count = match *axis {
                Axis::Range { lo: first, hi: end } if !moves => hi.min(self.value(end)?) - lo.max(self.value(first)?),
                _ => hi - lo,
            };
            Some(bytes.saturating_mul(count.max(0) as u128))
        })
    }

    fn sent(&self, transfer: &Transfer) -> Option<Flow> {
        match transfer.collective {
            Collective::Start | Collective::Exchange => (0..27).try_fold(Flow::default(), |flow, number| {
                let needed = transfer.boxes.iter().filter(|patch| patch.directions >> number & 1 == 1);
                let boxes: Vec<u128> =
                    needed.map(|patch| self.bytes(patch, direction(number))).collect::<Option<_>>()?;
                let (bytes, count) = (boxes.iter().sum(), boxes.iter().filter(|&&bytes| bytes > 0).count() as u128);
                let is_parted = transfer.collective == Collective::Exchange && bytes >= PIECE;
                Some(flow + Flow { bytes, messages: if is_parted { count } else { count.min(1) } })
            }),
            Collective::Combine(_, cuts) => {
                let along = self.grid.iter().zip(&self.place).enumerate().filter(|it| cuts >> it.0 & 1 == 1);
                let (size, own) = along.fold((1, 0), |(size, own), (_, (&parts, &part))| {
                    (size * u32::from(parts), own * u32::from(parts) + u32::from(part))
                });
                let children = (0..own.trailing_zeros().min(17)).filter(|bit| own + (1 << bit) < size).count() as u128;
                let bytes = self.bytes(&transfer.boxes[0], [0; MOST_CUTS])?;
                Some(Flow { bytes, messages: bytes.div_ceil(PIECE) } * (children + u128::from(own > 0)))
            }
            Collective::Finish | Collective::Reset(..) => Some(Flow::default()),
        }
    }
}
