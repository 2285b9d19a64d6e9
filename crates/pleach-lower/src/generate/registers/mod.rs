//! Register tiles: the elements that an accumulated loop updates stay in vectors while it runs.
//!
//! ```text
//! accumulated k { unrolled i { vector j { c[i, j] += alpha*a[i, k]*b[k, j] } } }
//! ```
//!
//! becomes one loop of multiply-adds over the values of `k` at which the whole tile runs. A tile that the domain cuts goes
//! through the same loop: a missing row repeats one that is there, a missing lane reads the padding of a pack, and only the
//! final update is held to the domain. Values of `k` that only some rows have follow with a test for each row. Those that
//! only some columns have, and nests of any other form, run as plain loops.

mod code;
mod update;

use super::{Generated, Generator, Placed, Visits};
use crate::ir::{Stmt, Trips};
use crate::trace::Made;
use itertools::{Itertools, iproduct};
use pleach_expr::{ArrayId, BinaryOp, Direction, ExprId, Node as Expr, Symbol};
use pleach_space::{Bounds, Conjunction};
use pleach_stree::scan::{Window, is_inside};
use pleach_stree::{Iteration, Kind, Mapping, Node};
use rustc_hash::FxHashSet;
use std::rc::Rc;
use update::{Update, mentions};

/// No machine has more vector registers.
const MOST_ACCUMULATORS: i128 = 32;

/// An accumulated loop that has the form of a register tile.
struct Tile<'n> {
    leaf: Rc<Placed>,
    /// The accumulated loop, the unrolled one if there is one, and the vector loop.
    loops: Vec<&'n Iteration>,
    update: Update,
    rows: Option<Window>,
    columns: Window,
    /// The rows and columns that have instances.
    elements: Conjunction,
    /// The rows that have instances.
    present: Conjunction,
    /// Where there is memory for all the lanes of each load.
    readable: Conjunction,
    /// The values of the accumulated loop at which an element has an instance.
    steps: Conjunction,
    /// Those at which each has.
    common: Bounds,
    /// Whether some elements have instances below those, and above.
    ragged: [bool; 2],
    /// The buffers that have memory for every row.
    padded: FxHashSet<ArrayId>,
}

impl Tile<'_> {
    fn throughout(&self, piece: &Conjunction) -> Option<Conjunction> {
        self.rows.iter().try_fold(self.columns.throughout(piece)?, |piece, rows| rows.throughout(&piece))
    }

    fn height(&self) -> i128 {
        self.rows.as_ref().map_or(1, |rows| rows.length)
    }

    /// The row and the first column of each accumulator, counted from the tile's corner.
    fn places(&self) -> impl Iterator<Item = (i128, i128)> + use<> {
        iproduct!(0..self.height(), (0..self.columns.length).step_by(self.update.lanes))
    }
}

/// The bounds of `symbol`, if they say all that `piece` does of it.
fn plain_bounds(piece: &Conjunction, symbol: Symbol) -> Option<Bounds> {
    Some(piece.bounds(symbol)).filter(|bounds| bounds.stride.is_none() && bounds.rest.is_empty())
}

/// The exact projection without `symbol`, if it is convex.
fn without(piece: &Conjunction, symbol: Symbol) -> Option<Conjunction> {
    piece.project_out(|other| other == symbol).ok()?.pieces().iter().exactly_one().ok().cloned()
}

impl Generator<'_> {
    pub(super) fn accumulated(&mut self, node: &Node, iteration: &Iteration, span: &Visits) -> Generated {
        let is_plain = span.step == 1 && span.test.is_universe() && self.lanes.is_none();
        let Some(tile) = is_plain.then(|| self.tile(node)).flatten() else {
            return self.serial(node, iteration, span, Trips::Any);
        };
        let leaf = std::slice::from_ref(&tile.leaf);
        self.note(leaf, 0, Made::Registers(tile.height(), tile.columns.length));
        self.note(leaf, tile.loops.len() - 1, Made::Vectors(tile.update.lanes));
        let first = self.bound(std::slice::from_ref(&tile.common.lower), BinaryOp::Min);
        let last = self.bound(std::slice::from_ref(&tile.common.upper), BinaryOp::Max);
        let (first, last) = (self.bind("first", first), self.bind("last", last));
        let (rows, has_rows) = self.rows(&tile);
        let (before, after) = (self.offset(first, -1), self.offset(last, 1));
        let below = (span.first, self.binary(BinaryOp::Min, before, span.last));
        let above = |this: &mut Self, from| (this.binary(BinaryOp::Max, from, span.first), span.last);

        let is_ragged = tile.ragged.contains(&true);
        if is_ragged && tile.readable.constraints().is_empty() && !tile.steps.mentions(|s| s == tile.columns.variable) {
            let from = self.binary(BinaryOp::Max, after, first);
            let ragged =
                [below, above(self, from)].into_iter().zip(tile.ragged).filter(|side| side.1).map(|side| side.0);
            let body = self.nested(|this| this.in_registers(&tile, &rows, (first, last), &ragged.collect_vec()))?;
            self.block.push(Stmt::when(has_rows, body));
            return Ok(());
        }
        let conditions = [self.binary(BinaryOp::Le, first, last), has_rows, self.test(&tile.readable)];
        let runs = self.function.exprs.fold(BinaryOp::And, conditions).expect("there are conditions");
        let body = self.nested(|this| this.in_registers(&tile, &rows, (first, last), &[]))?;
        let mut parts = vec![vec![Stmt::when(runs, body)]];
        let plain = |this: &mut Self, (from, to)| {
            let rest = Visits::between(from, to, span.holds.clone());
            this.nested(|this| this.with_room(0, |this| this.serial(node, iteration, &rest, Trips::Any)))
        };
        if tile.ragged[0] {
            parts.insert(0, plain(self, below)?);
        }
        if tile.ragged[1] || self.known.remainder(&tile.readable.clone().into()).is_some() {
            let from = self.function.exprs.select(runs, after, first);
            let rest = above(self, from);
            parts.push(plain(self, rest)?);
        }
        if iteration.direction == Direction::Descending {
            parts.reverse();
        }
        self.block.extend(parts.into_iter().flatten());
        Ok(())
    }

    fn tile<'n>(&mut self, node: &'n Node) -> Option<Tile<'n>> {
        let (loops, leaf, depth) =
            (node.band().collect_vec(), self.leaves(node).into_iter().exactly_one().ok()?, self.loops.len());
        let bytes = match loops.iter().map(|iteration| iteration.mapping).collect_vec()[1..] {
            [Mapping::Vector(bytes)] | [Mapping::Unrolled, Mapping::Vector(bytes)] => bytes,
            _ => return None,
        };
        let is_bare = |node: &Node| match &node.kind {
            Kind::Iteration(iteration) => iteration.dynamic.is_none(),
            Kind::Conditional(guard) => guard.set.is_some(),
            kind => matches!(kind, Kind::Expressions(_)),
        };
        let [points] = leaf.placement.points.pieces() else { return None };
        let is_gathered = !self.reductions(node).is_empty() && !leaf.atomic && leaf.loops == depth + loops.len();
        if !is_gathered || !node.descendants().all(is_bare) {
            return None;
        }
        let update = self.update(&leaf, bytes)?;
        let window = |level: usize| {
            let is_other = |symbol| is_inside(depth)(symbol) && symbol != Symbol::loop_at(level);
            Window::new(&points.filtered(|form| !form.mentions(is_other)), level)
        };
        let rows = if loops.len() == 3 { Some(window(depth + 1)?) } else { None };
        let mut columns = window(leaf.loops - 1)?;
        columns.length += (-columns.length).rem_euclid(update.lanes as i128);
        let (along, across, is_in_tile) = (Symbol::loop_at(depth), columns.variable, is_inside(depth + 1));
        let [steps, elements] =
            [true, false].map(|moves| points.filtered(|form| form.mentions(|s| s == along) == moves));
        // In `i < k < n` nothing but the steps says that there is no row at `n`.
        let elements = elements.intersect(&without(&steps, along)?.filtered(|form| form.mentions(is_in_tile)));
        let own = plain_bounds(&steps, along)?;
        let ragged = [own.lower, own.upper].map(|side| side.iter().any(|form| form.mentions(is_in_tile)));
        let present = without(&elements, across)?;
        rows.iter().try_for_each(|rows| plain_bounds(&present, rows.variable).map(drop))?;
        let (readable, common, padded) = Default::default();
        let mut tile =
            Tile { leaf, loops, update, rows, columns, elements, present, readable, steps, common, ragged, padded };
        let common = tile.throughout(&tile.steps)?;
        tile.common =
            plain_bounds(&if common.constraints().len() > 2 { self.known.gist(&common) } else { common }, along)?;
        self.find_memory(&mut tile)?;
        let fits = tile.height() * tile.columns.length <= MOST_ACCUMULATORS * tile.update.lanes as i128;
        let is_bounded = !tile.common.lower.is_empty() && !tile.common.upper.is_empty();
        (fits && is_bounded && !self.known.excludes(&tile.elements)).then_some(tile)
    }

    /// Works out which loads may run past the domain, and what the others ask of the tile.
    fn find_memory(&self, tile: &mut Tile) -> Option<()> {
        let (exprs, [_, row, column]) = (&self.function.exprs, tile.update.variables);
        for &load in tile.update.loads.keys() {
            let Expr::Load(buffer, _) = exprs[load] else { unreachable!("it is a load") };
            let detour = self.detours.values().find(|detour| detour.buffer == buffer);
            let is_padded = |window: &Window| {
                let covers = |own: &Window| {
                    Window { length: window.length, ..own.clone() } == *window && own.length >= window.length
                };
                detour.is_some_and(|detour| detour.padded.iter().any(covers))
            };
            let rows = tile.rows.as_ref().filter(|_| mentions(exprs, load, row));
            if rows.is_none_or(is_padded) {
                tile.padded.extend(detour.map(|detour| detour.buffer));
            }
            if mentions(exprs, load, column) && !is_padded(&tile.columns) {
                let lanes = match &tile.rows {
                    Some(all) if rows.is_none() => tile.columns.throughout(&without(&tile.elements, all.variable)?)?,
                    _ => tile.throughout(&tile.elements)?,
                };
                tile.readable = tile.readable.intersect(&lanes);
            }
        }
        Some(())
    }

    /// For each row of the tile the nearest that has instances, and whether there is any.
    fn rows(&mut self, tile: &Tile) -> (Vec<ExprId>, ExprId) {
        let present = self.known.gist(&tile.present);
        let Some(rows) = &tile.rows else { return (vec![self.int(0)], self.test(&present)) };
        let reached = self.test(&present.filtered(|form| !form.mentions(|symbol| symbol == rows.variable)));
        let Bounds { lower, upper, .. } = present.bounds(rows.variable);
        let (is_cut_below, is_cut_above) = (lower != [rows.first.clone()], upper != [&rows.first + (rows.length - 1)]);
        let (top, bottom) = (self.bound(&[lower], BinaryOp::Min), self.bound(&[upper], BinaryOp::Max));
        let (top, bottom) = (self.bind("top", top), self.bind("bottom", bottom));
        let nearest = (0..rows.length).map(|place| {
            let row = self.affine(&(&rows.first + place));
            let row = if is_cut_below { self.binary(BinaryOp::Max, row, top) } else { row };
            if is_cut_above { self.binary(BinaryOp::Min, row, bottom) } else { row }
        });
        let nearest = nearest.collect();
        let has_rows = self.binary(BinaryOp::Le, top, bottom);
        (nearest, self.binary(BinaryOp::And, reached, has_rows))
    }
}
