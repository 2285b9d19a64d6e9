//! The code of a register tile: accumulators, the loops that feed them, and the update of the elements.

use super::Tile;
use super::update::{Update, mentions};
use crate::generate::statement::updated;
use crate::generate::storage::LINE;
use crate::generate::{Generated, Generator};
use crate::ir::{BufferKind, Fetch, Stmt, Trips, VariableId, VariableKind};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node as Expr, Rewritten, Type};
use pleach_space::Set;
use pleach_stree::scan::Window;
use rustc_hash::FxHashMap;

/// A row and a column, counted from the tile's corner.
type Place = (i128, i128);

/// A tile whose accumulators are declared.
struct Registers<'t> {
    tile: &'t Tile<'t>,
    /// For each row, the nearest that has instances.
    rows: &'t [ExprId],
    /// The value of the accumulated loop from which the operands count.
    origin: ExprId,
    accumulators: Vec<(Place, ExprId)>,
    /// For each load at each place, a pointer to its row at the origin, and its distance from there.
    operands: FxHashMap<(ExprId, Place), (ArrayId, i128)>,
}

impl Generator<'_> {
    /// The values of the placeholders at a place of the tile.
    fn at(&mut self, tile: &Tile, step: ExprId, (row, column): Place) -> [(VariableId, ExprId); 3] {
        let row = tile.rows.as_ref().map_or_else(Affine::default, |rows| &rows.first + row);
        let values = [step, self.affine(&row), self.affine(&(&tile.columns.first + column))];
        [0, 1, 2].map(|position| (tile.update.variables[position], values[position]))
    }

    /// Runs the `common` values of the accumulated loop for the whole tile, and those of the `ragged` ranges for the rows
    /// that have them. Then updates the elements.
    pub(super) fn in_registers(
        &mut self,
        tile: &Tile,
        rows: &[ExprId],
        common: (ExprId, ExprId),
        ragged: &[(ExprId, ExprId)],
    ) -> Generated {
        let (Update { partial, lanes, terms, scale, .. }, origin) = (&tile.update, common.0);
        let mut registers = Registers { tile, rows, origin, accumulators: Vec::new(), operands: FxHashMap::default() };
        for place in tile.places() {
            let (variable, read) = self.function.declare("sum", partial.ty, *lanes, VariableKind::Mutable);
            self.block.push(Stmt::Let(variable, partial.identity));
            registers.accumulators.push((place, read));
        }
        self.point_at_operands(&mut registers);
        self.prefetch(tile, rows);
        // The operands of several terms would not fit beside the accumulators, so each term has a loop.
        for term in terms.chunks(1) {
            self.steps(&registers, common, Trips::Any, |this, trip| {
                this.accumulate(&registers, term, trip, &registers.accumulators)
            });
        }
        for &range in ragged {
            self.steps(&registers, range, Trips::Few, |this, trip| this.row_by_row(&registers, trip));
        }

        let scaled = |&(_, sum): &(Place, ExprId)| {
            let product = scale.map_or(sum, |scale| self.binary(BinaryOp::Mul, scale, sum));
            self.function.exprs.cast(partial.ty, product)
        };
        let sums = registers.accumulators.iter().map(scaled).collect_vec();
        let each = |this: &mut Self| this.update_elements(tile, origin, &sums);
        match tile.update.target.zip(tile.throughout(&tile.elements)) {
            Some((target, full)) => self.either(&full, |this| this.update_rows(tile, target, origin, &sums), each),
            None => each(self),
        }
    }

    fn point_at_operands(&mut self, registers: &mut Registers) {
        let (tile, mut views) = (registers.tile, FxHashMap::default());
        let [_, row, column] = tile.update.variables;
        for &load in tile.update.loads.keys() {
            let Expr::Load(buffer, index) = self.function.exprs[load].clone() else { unreachable!("it is a load") };
            let pitch = self.slope(index[0], row).and_then(|pitch| self.function.exprs.affine(pitch)?.as_constant());
            let pitch = pitch.filter(|_| tile.padded.contains(&buffer));
            let across = i128::from(mentions(&self.function.exprs, load, column));
            let mut corner = self.at(tile, registers.origin, (0, 0));
            for place in tile.places() {
                corner[1].1 = if pitch.is_some() { corner[1].1 } else { registers.rows[place.0 as usize] };
                let start = self.instance(index[0], &corner);
                let view = *views.entry((buffer, start)).or_insert_with(|| {
                    let base = self.function.buffers[buffer.index()].clone();
                    let view = self.buffer(&format!("{}_row", base.name), base.ty, true, BufferKind::View(buffer));
                    self.block.push(Stmt::View(view, start));
                    view
                });
                registers.operands.insert((load, place), (view, pitch.unwrap_or(0) * place.0 + across * place.1));
            }
        }
    }

    /// A loop over some values of the accumulated loop. `write` is given their distance from the origin.
    fn steps(
        &mut self,
        registers: &Registers,
        (first, last): (ExprId, ExprId),
        trips: Trips,
        write: impl FnOnce(&mut Self, ExprId) -> Vec<Stmt>,
    ) {
        let (variable, trip) =
            self.function.declare(&registers.tile.loops[0].name, Type::I64, 1, VariableKind::Constant);
        let range = [first, last].map(|end| self.difference(end, registers.origin));
        let (step, body) = (self.int(1), write(self, trip));
        self.block.push(Stmt::ascending(variable, range, step, trips, body));
    }

    /// Gathers the terms of one step into some accumulators.
    fn accumulate(
        &mut self,
        registers: &Registers,
        terms: &[(BinaryOp, ExprId)],
        trip: ExprId,
        accumulators: &[(Place, ExprId)],
    ) -> Vec<Stmt> {
        let (Update { loads, partial, lanes, variables, .. }, mut body) = (&registers.tile.update, Vec::new());
        let (step, mut named) = (self.binary(BinaryOp::Add, registers.origin, trip), FxHashMap::default());
        for (&(op, term), &(place, target)) in iproduct!(terms, accumulators) {
            let values = self.at(registers.tile, step, place).map(|(variable, value)| (self.read(variable), value));
            let mut done = Rewritten::from_iter(values);
            for load in self.function.exprs.post_order([term]).into_iter().filter(|id| loads.contains_key(id)) {
                let (view, distance) = registers.operands[&(load, place)];
                let moved = self.binary(BinaryOp::Mul, trip, loads[&load]);
                let index = self.offset(moved, distance as i64);
                let count = if mentions(&self.function.exprs, load, variables[2]) { *lanes } else { 1 };
                let element = self.function.load(view, index, Fetch::One);
                let operand = self.widened(element, count);
                let name = named.entry(operand).or_insert_with(|| {
                    let ty = self.function.buffers[view.index()].ty;
                    let (variable, read) = self.function.declare("", ty, count, VariableKind::Constant);
                    body.push(Stmt::Let(variable, operand));
                    read
                });
                done.insert(load, *name);
            }
            let term = self.function.exprs.rewrite(term, &mut done, |_, id| id);
            body.push(Stmt::Store { target, value: updated(&mut self.function.exprs, partial.ty, target, op, term) });
        }
        body
    }

    /// One step, for those rows that have it.
    fn row_by_row(&mut self, registers: &Registers, trip: ExprId) -> Vec<Stmt> {
        let (tile, depth) = (registers.tile, self.loops.len());
        let [along, row, _] = tile.update.variables;
        self.loops.extend([along, row]);
        let has_step = self.condition(&tile.steps.clone().into());
        self.loops.truncate(depth);
        let step = self.binary(BinaryOp::Add, registers.origin, trip);
        let guarded = |(own, &nearest): (&[_], &ExprId)| {
            let condition = self.instance(has_step, &[(along, step), (row, nearest)]);
            Stmt::when(condition, self.accumulate(registers, &tile.update.terms, trip, own))
        };
        registers.accumulators.chunk_by(|a, b| a.0.0 == b.0.0).zip(registers.rows).map(guarded).collect()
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
            self.block.push(Stmt::Prefetch { buffer, index, is_near: true });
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
        let (width, ty) = (tile.columns.length, tile.update.partial.ty);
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
