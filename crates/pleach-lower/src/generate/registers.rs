//! Register tiles: the elements that an accumulated loop updates stay in vectors while it runs.
//!
//! ```text
//! accumulated k { unrolled i { vector j { c[i, j] += alpha*a[i, k]*b[k, j] } } }
//! ```
//!
//! becomes one loop of multiply-adds over the values of `k` at which the whole tile runs. A tile that the domain cuts goes
//! through the same loop: a missing row repeats one that is there, a missing lane reads the padding of a pack, and only the
//! final update is held to the domain. The other values of `k`, and nests of any other form, run as plain loops.

use super::statement::updated;
use super::storage::LINE;
use super::{Generated, Generator, Placed, Visits};
use crate::ir::{BufferKind, Fetch, Loop, Stmt, Trips, VariableId, VariableKind};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Exprs, Node as Expr, Symbol, Type};
use pleach_scope::Action;
use pleach_space::{Bounds, Conjunction, Set};
use pleach_stree::scan::{Window, is_inside};
use pleach_stree::{Iteration, Kind, Mapping, Node};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// No machine has more vector registers.
const MOST_ACCUMULATORS: i128 = 32;

/// A sum of more terms is added to its accumulator as a whole.
const MOST_TERMS: usize = 8;

/// What a load of an update becomes at a row and a column of the tile.
type Operands = FxHashMap<(ExprId, (i128, i128)), ExprId>;

/// The update of a tile, in placeholders for the loops.
struct Update {
    /// The placeholders of the accumulated loop, the rows and the columns.
    variables: [VariableId; 3],
    /// What is gathered, each part with its operator.
    terms: Vec<(BinaryOp, ExprId)>,
    /// The factors that are the same for all.
    scale: Option<ExprId>,
    /// The loads, with how far each moves in one step of the accumulated loop.
    loads: IndexMap<ExprId, ExprId>,
    /// The element, if those of a row are neighbours.
    target: Option<ExprId>,
    /// The lanes of a vector.
    lanes: usize,
}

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
    /// The values of the accumulated loop at which each element has an instance.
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

fn mentions(exprs: &Exprs, root: ExprId, variable: VariableId) -> bool {
    exprs.any(root, |node| VariableId::of(node) == Some(variable))
}

/// The operands of a chain of `op` and its inverse, each with whether it is inverted.
fn chain(exprs: &Exprs, root: ExprId, op: BinaryOp, inverse: Option<BinaryOp>) -> Vec<(bool, ExprId)> {
    let (mut found, mut stack) = (Vec::new(), vec![(false, root)]);
    while let Some((inverted, id)) = stack.pop() {
        match exprs[id] {
            _ if found.len() + stack.len() >= MOST_TERMS => return vec![(false, root)],
            Expr::Binary(own, a, b) if own == op || Some(own) == inverse => {
                stack.extend([(inverted != (own != op), b), (inverted, a)])
            }
            _ => found.push((inverted, id)),
        }
    }
    found
}

impl Generator<'_> {
    pub(super) fn accumulated(&mut self, node: &Node, iteration: &Iteration, span: &Visits) -> Generated {
        let Some(tile) = self.tile(node).filter(|_| span.step == 1 && span.test.is_universe()) else {
            return self.serial(node, iteration, span, Trips::Any);
        };
        let first = self.bound(std::slice::from_ref(&tile.common.lower), BinaryOp::Min);
        let last = self.bound(std::slice::from_ref(&tile.common.upper), BinaryOp::Max);
        let (first, last) = (self.bind("first", first), self.bind("last", last));
        let (rows, has_rows) = self.rows(&tile);
        let conditions = [self.binary(BinaryOp::Le, first, last), has_rows, self.test(&tile.readable)];
        let runs = self.function.exprs.fold(BinaryOp::And, conditions).expect("there are conditions");
        let body = self.nested(|this| this.in_registers(&tile, first, last, &rows))?;
        let mut parts = vec![vec![Stmt::when(runs, body)]];

        let plain = |this: &mut Self, from, to| {
            let (from, to) = (this.binary(BinaryOp::Max, from, span.first), this.binary(BinaryOp::Min, to, span.last));
            let rest = Visits::between(from, to, span.holds.clone());
            this.nested(|this| this.with_room(0, |this| this.serial(node, iteration, &rest, Trips::Any)))
        };
        if tile.ragged[0] {
            let before = self.offset(first, -1);
            parts.insert(0, plain(self, span.first, before)?);
        }
        if tile.ragged[1] || self.known.remainder(&tile.readable.clone().into()).is_some() {
            let after = self.offset(last, 1);
            let from = self.function.exprs.select(runs, after, first);
            parts.push(plain(self, from, span.last)?);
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
        let own = plain_bounds(&steps, along)?;
        let ragged = [own.lower, own.upper].map(|side| side.iter().any(|form| form.mentions(is_in_tile)));
        let present = without(&elements, across)?;
        rows.iter().try_for_each(|rows| plain_bounds(&present, rows.variable).map(drop))?;
        let (readable, common, padded) = Default::default();
        let mut tile = Tile { leaf, loops, update, rows, columns, elements, present, readable, common, ragged, padded };
        let common = tile.throughout(&steps)?;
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

    /// The leaf's update, if it needs no check and has a vector form.
    fn update(&mut self, leaf: &Rc<Placed>, bytes: usize) -> Option<Update> {
        let Action::Assign { target, update: Some(op), value } = self.program[leaf.equation].action else {
            return None;
        };
        let (variables @ [along, row, column], mut roots) = ([(); 3].map(|()| self.placeholder()), Vec::new());
        let checks = self.nested(|this| {
            let has_rows = leaf.loops - this.loops.len() == 3;
            this.loops.extend(variables.into_iter().filter(|&variable| has_rows || variable != row));
            roots = this.values(leaf, &[value, target]);
            Ok(())
        });
        let [value, target] = roots[..] else { return None };
        let (one, ty) = (self.int(1), self.function.exprs.ty(value));
        if !checks.ok()?.is_empty() || !ty.is_float() {
            return None;
        }

        let (mut loads, mut vectors, mut widest) = (IndexMap::new(), FxHashSet::default(), ty.size());
        let is_load = |exprs: &Exprs, id: ExprId| matches!(exprs[id], Expr::Load(..));
        for id in self.function.exprs.post_order([value]) {
            let Expr::Load(_, operands) = self.function.exprs[id].clone() else { continue };
            let [index] = operands[..] else { return None };
            if self.function.exprs.any(index, |node| matches!(node, Expr::Load(..))) {
                return None;
            }
            loads.insert(
                id,
                self.slope(index, along)
                    .filter(|&step| variables.iter().all(|&v| !mentions(&self.function.exprs, step, v)))?,
            );
            if mentions(&self.function.exprs, index, column) {
                vectors.insert(self.slope(index, column).filter(|&step| step == one).map(|_| id)?);
            }
        }
        let exprs = &self.function.exprs;
        let computed = exprs.post_order_until([value], |id| is_load(exprs, id));
        for id in loads.keys().copied().chain(computed) {
            let is_lane = VariableId::of(&exprs[id]) == Some(column);
            if is_lane || vectors.contains(&id) || exprs[id].operands().iter().any(|operand| vectors.contains(operand))
            {
                let is_mask = exprs.ty(id) == Type::Bool && !is_load(exprs, id);
                widest = widest.max(Some(exprs.ty(id)).filter(|ty| ty.is_float() || is_mask)?.size());
                vectors.insert(id);
            }
        }
        let target = match exprs[target].clone() {
            Expr::Load(_, operands) if !self.partials.contains_key(&leaf.equation) && exprs.ty(target).is_float() => {
                (self.slope(operands[0], column) == Some(one)).then_some(target)
            }
            _ => None,
        };
        let (terms, scale) = self.terms(op, value, variables);
        self.function.vector_bytes = self.function.vector_bytes.max(bytes);
        (bytes / widest > 1).then(|| Update { variables, terms, scale, loads, target, lanes: bytes / widest })
    }

    /// A value as the terms of a sum and a factor common to all, if `op` adds it. Each term then is one multiply-add.
    fn terms(
        &mut self,
        op: BinaryOp,
        value: ExprId,
        variables: [VariableId; 3],
    ) -> (Vec<(BinaryOp, ExprId)>, Option<ExprId>) {
        if op.reduction() != Some(BinaryOp::Add) {
            return (vec![(op, value)], None);
        }
        let exprs = &mut self.function.exprs;
        let split = |exprs: &mut Exprs, product| {
            let factors = chain(exprs, product, BinaryOp::Mul, None).into_iter().map(|factor| factor.1);
            let (moving, fixed): (Vec<_>, Vec<_>) = factors.partition(|&factor| {
                exprs.any(factor, |node| matches!(node, Expr::Load(..)))
                    || variables.iter().any(|&v| mentions(exprs, factor, v))
            });
            exprs
                .fold(BinaryOp::Mul, moving)
                .map_or((product, None), |moving| (moving, exprs.fold(BinaryOp::Mul, fixed)))
        };
        let (sum, outer) = split(exprs, value);
        let mut terms = chain(exprs, sum, BinaryOp::Add, Some(BinaryOp::Sub));
        let (bare, factors): (Vec<_>, Vec<_>) = terms.iter().map(|term| split(exprs, term.1)).unzip();
        let inner = factors.into_iter().all_equal_value().ok().flatten();
        if inner.is_some() {
            terms.iter_mut().zip(bare).for_each(|(term, bare)| term.1 = bare);
        }
        let signed =
            |(negated, term)| (if negated == (op == BinaryOp::Sub) { BinaryOp::Add } else { BinaryOp::Sub }, term);
        (terms.into_iter().map(signed).collect(), exprs.fold(BinaryOp::Mul, outer.into_iter().chain(inner)))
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

    /// The values of the placeholders at a place of the tile.
    fn at(&mut self, tile: &Tile, step: ExprId, (row, column): (i128, i128)) -> [(VariableId, ExprId); 3] {
        let row = tile.rows.as_ref().map_or_else(Affine::default, |rows| &rows.first + row);
        let values = [step, self.affine(&row), self.affine(&(&tile.columns.first + column))];
        [0, 1, 2].map(|position| (tile.update.variables[position], values[position]))
    }

    /// Runs the values `first..=last` of the accumulated loop for the whole tile, and updates the elements.
    fn in_registers(&mut self, tile: &Tile, first: ExprId, last: ExprId, rows: &[ExprId]) -> Generated {
        let identity = self.identity(&tile.leaf).1;
        let (ty, mut accumulators) = (self.function.exprs.ty(identity), Vec::new());
        for _ in tile.places() {
            let (variable, read) = self.function.declare("sum", ty, tile.update.lanes, VariableKind::Mutable);
            self.block.push(Stmt::Let(variable, identity));
            accumulators.push(read);
        }
        let (variable, trip) = self.function.declare(&tile.loops[0].name, Type::I64, 1, VariableKind::Constant);
        let operands = self.operands(tile, first, trip, rows);
        self.prefetch(tile, rows);
        let step = self.binary(BinaryOp::Add, first, trip);
        let body = self.accumulate(tile, step, &operands, &accumulators);
        let (zero, last, step) = (self.int(0), self.difference(last, first), self.int(1));
        let (direction, trips) = (Direction::Ascending, Trips::Some);
        self.block.push(Stmt::For(Loop { variable, first: zero, last, step, direction, trips, body }));

        let scaled = |&sum: &ExprId| tile.update.scale.map_or(sum, |scale| self.binary(BinaryOp::Mul, scale, sum));
        let sums = accumulators.iter().map(scaled).collect_vec();
        match tile.update.target.zip(tile.throughout(&tile.elements)) {
            Some((target, full)) => self.either(
                &full,
                |this| this.update_rows(tile, target, first, &sums),
                |this| this.update_elements(tile, first, &sums),
            ),
            None => self.update_elements(tile, first, &sums),
        }
    }

    /// Each load at each place, `trip` steps after `first`, relative to pointers that are declared here.
    fn operands(&mut self, tile: &Tile, first: ExprId, trip: ExprId, rows: &[ExprId]) -> Operands {
        let Update { variables: [_, row, column], lanes, .. } = tile.update;
        let (mut views, mut operands) = (FxHashMap::default(), Operands::default());
        for (&load, &step) in &tile.update.loads {
            let Expr::Load(buffer, index) = self.function.exprs[load].clone() else { unreachable!("it is a load") };
            let pitch = self.slope(index[0], row).and_then(|pitch| self.function.exprs.affine(pitch)?.as_constant());
            let pitch = pitch.filter(|_| tile.padded.contains(&buffer));
            let (moved, is_vector) =
                (self.binary(BinaryOp::Mul, trip, step), mentions(&self.function.exprs, load, column));
            let mut corner = self.at(tile, first, (0, 0));
            for place in tile.places() {
                corner[1].1 = if pitch.is_some() { corner[1].1 } else { rows[place.0 as usize] };
                let start = self.instance(index[0], &corner);
                let view = *views.entry((buffer, start)).or_insert_with(|| {
                    let base = self.function.buffers[buffer.index()].clone();
                    let view = self.buffer(&format!("{}_row", base.name), base.ty, true, BufferKind::View(buffer));
                    self.block.push(Stmt::View(view, start));
                    view
                });
                let (across, fetch) = if is_vector { (place.1, Fetch::Lanes(lanes)) } else { (0, Fetch::One) };
                let index = self.offset(moved, (pitch.unwrap_or(0) * place.0 + across) as i64);
                operands.insert((load, place), self.function.load(view, index, fetch));
            }
        }
        operands
    }

    /// One step of the accumulated loop. It goes term by term, so that few operands need a register at once.
    fn accumulate(&mut self, tile: &Tile, step: ExprId, operands: &Operands, accumulators: &[ExprId]) -> Vec<Stmt> {
        let (mut body, mut named) = (Vec::new(), FxHashMap::default());
        for &(op, term) in &tile.update.terms {
            let loads =
                self.function.exprs.post_order([term]).into_iter().filter(|id| tile.update.loads.contains_key(id));
            for (place, &target) in tile.places().zip(accumulators) {
                let mut done: FxHashMap<_, _> =
                    self.at(tile, step, place).map(|(v, value)| (self.read(v), value)).into_iter().collect();
                for load in loads.clone() {
                    let (operand, function) = (operands[&(load, place)], &mut self.function);
                    let name = named.entry(operand).or_insert_with(|| {
                        let (ty, lanes) = (function.exprs.ty(operand), function.own_lanes(&function.exprs[operand]));
                        let (variable, read) = function.declare("", ty, lanes, VariableKind::Constant);
                        body.push(Stmt::Let(variable, operand));
                        read
                    });
                    done.insert(load, *name);
                }
                let term = self.function.exprs.rewrite(term, &mut done, |_, id| id);
                body.push(Stmt::Store { target, value: self.binary(op, target, term) });
            }
        }
        body
    }

    /// Asks for the elements while the loop runs.
    fn prefetch(&mut self, tile: &Tile, rows: &[ExprId]) {
        let Some(Expr::Load(buffer, index)) = tile.update.target.map(|id| self.function.exprs[id].clone()) else {
            return;
        };
        let per_line = LINE as usize / self.function.buffers[buffer.index()].ty.size();
        for (&row, column) in iproduct!(rows, (0..tile.columns.length).rev().step_by(per_line).collect_vec()) {
            let mut at = self.at(tile, row, (0, column));
            at[1].1 = row;
            let index = self.instance(index[0], &at);
            self.block.push(Stmt::Prefetch(buffer, index));
        }
    }

    /// Updates all the elements of the tile, a vector at a time.
    fn update_rows(&mut self, tile: &Tile, target: ExprId, step: ExprId, sums: &[ExprId]) -> Generated {
        let (op, stored) = (self.identity(&tile.leaf).0, self.program[self.written(&tile.leaf).array].ty);
        for (place, &sum) in tile.places().zip(sums) {
            let at = self.at(tile, step, place);
            let target = self.instance(target, &at);
            let target = self.widened(target, tile.update.lanes);
            let value = updated(&mut self.function.exprs, stored, target, op, sum);
            self.block.push(Stmt::Store { target, value });
        }
        Ok(())
    }

    /// Updates the elements that have instances, one at a time, from a copy of the accumulators.
    fn update_elements(&mut self, tile: &Tile, step: ExprId, sums: &[ExprId]) -> Generated {
        let (width, ty) = (tile.columns.length, self.function.exprs.ty(sums[0]));
        let spilled = self.buffer("tile", ty, false, BufferKind::Stack((tile.height() * width) as usize));
        self.block.push(Stmt::Local(spilled));
        for ((row, column), &value) in tile.places().zip(sums) {
            let index = self.int((row * width + column) as i64);
            let target = self.function.load(spilled, index, Fetch::Lanes(tile.update.lanes));
            self.block.push(Stmt::Store { target, value });
        }
        let place = |window: &Window| Affine::from(window.variable) - &window.first;
        let index = tile.rows.iter().fold(place(&tile.columns), |index, rows| index + place(rows) * width);
        let (variable, elements) = (self.define(tile.loops[0], step), Set::from(tile.elements.clone()));
        self.loops.push(variable);
        self.scan(&elements, &tile.loops[1..], Trips::Few, &mut |this| {
            this.restrict(&elements, |this| {
                let index = this.affine(&index);
                let partial = this.function.load(spilled, index, Fetch::One);
                this.gather(&tile.leaf, partial)
            })
        })?;
        self.loops.pop();
        Ok(())
    }
}
