//! What a rank's function has besides: calls that hand boxes of arrays to the run time, and a query for its block.

use super::storage::Storage;
use super::{Generator, Placed};
use crate::ir::{Blocks, BufferKind, Builtin, Fetch, Stmt};
use itertools::Itertools;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Type};
use pleach_kernel::{Axis, Diagnostic, Span};
use pleach_scope::ranks::{Collective, Patch, Ranks, Transfer};
use std::rc::Rc;

/// What the run time can find wrong, in the order of its codes.
const FAILURES: [(&str, &str); 4] = [
    ("the process grid does not have as many places as there are ranks", "pass counts whose product is their number"),
    ("there is not enough memory for a message, or it has 2 GiB or more", "use more ranks"),
    ("the ranks do not run alike", "give all of them the same code, scalars, process grid and unsplit arrays"),
    ("a message between ranks was lost or cut short", "check the installation of MPI"),
];

/// The operators of reductions, in the order of the run time's codes.
const OPERATORS: [Option<BinaryOp>; 5] =
    [None, Some(BinaryOp::Add), Some(BinaryOp::Mul), Some(BinaryOp::Min), Some(BinaryOp::Max)];

impl Generator<'_> {
    /// Makes the query from the checks so far, which have seen only scalars.
    pub(super) fn offer_blocks(&mut self, ranks: &Ranks) {
        let program = self.program;
        let first_failure =
            FAILURES.map(|(cause, remedy)| self.failure(Diagnostic::new(Span::default(), cause, remedy)))[0];
        let (checks, result) = (self.block.clone(), self.buffer("answer", Type::I64, false, BufferKind::Memory));
        let mut values = Vec::new();
        for cut in &ranks.cuts {
            values.extend([self.affine(&cut.parts.into()), self.affine(&cut.part.into())]);
            values.push(self.at_entry(cut.length, Span::default()));
        }
        let arrays = program.arrays.iter().enumerate().filter(|(_, it)| it.role.is_argument() && !it.axes.is_empty());
        for (id, array) in arrays.clone() {
            for (number, &axis) in array.axes.iter().enumerate() {
                let held = self.stored(axis);
                let owned = ranks.shares.get(&(ArrayId::new(id), number)).map(|share| self.pair(share.owned));
                values.extend(held.into_iter().chain(owned.unwrap_or(held)));
            }
        }
        for (position, value) in values.into_iter().enumerate() {
            let position = self.int(position as i64);
            self.block.push(Stmt::Store { target: self.function.load(result, position, Fetch::One), value });
        }
        self.function.blocks = Some(Blocks {
            cuts: ranks.cuts.iter().map(|cut| cut.name.clone()).collect(),
            arrays: arrays.map(|(_, array)| (array.name.clone(), array.axes.len())).collect(),
            query: std::mem::replace(&mut self.block, checks),
            result,
            first_failure,
        });
    }

    fn pair(&mut self, (lo, hi): (ExprId, ExprId)) -> [ExprId; 2] {
        [lo, hi].map(|bound| self.at_entry(bound, Span::default()))
    }

    fn stored(&mut self, axis: Axis) -> [ExprId; 2] {
        match axis {
            Axis::Range { lo, hi } => self.pair((lo, hi)),
            _ => axis.stored(&mut self.function.exprs).into(),
        }
    }

    /// Calls the run time, and stops if that says so.
    pub(super) fn transfer(&mut self, leaf: &Rc<Placed>, ranks: &Ranks, transfer: &Transfer) {
        self.stay_scalar();
        let code = |op| OPERATORS.iter().position(|&known| known == op).expect("it is a reduction") as i64;
        let (name, head) = match transfer.collective {
            Collective::Start => ("start", vec![transfer.boxes.len() as i64]),
            Collective::Finish => ("finish", vec![transfer.boxes.len() as i64]),
            Collective::Exchange => ("exchange", vec![transfer.boxes.len() as i64]),
            Collective::Reset(op, cuts) => ("reset", vec![code(Some(op)), cuts.into()]),
            Collective::Combine(op, cuts) => ("combine", vec![code(op), cuts.into()]),
        };
        let mut values = vec![self.affine(&ranks.state.into())];
        values.extend(head.into_iter().map(|value| self.int(value)).collect_vec());
        transfer.boxes.iter().for_each(|patch| values.extend(self.describe(leaf, patch)));
        let arrays = [ranks.status].into_iter().chain(transfer.boxes.iter().map(|patch| patch.array)).unique();
        let buffers = arrays.map(|array| self.memory(array)).collect();
        let scalars = values.into_iter().map(|value| (String::new(), Type::I64, value)).collect();
        self.block.push(Stmt::Call { name: name.into(), scalars, buffers });
        let (status, zero) = (self.element(ranks.status, &[], Fetch::One), self.int(0));
        let stops = self.binary(BinaryOp::Ne, status, zero);
        self.fail_with(stops, status);
    }

    /// The integers of a `pleach_patch` and of its sides, the slowest first.
    fn describe(&mut self, leaf: &Rc<Placed>, patch: &Patch) -> Vec<ExprId> {
        let (array, buffer) = (&self.program[patch.array], self.memory(patch.array));
        let mut values = vec![self.builtin(&format!("{}_address", array.name), Type::I64, Builtin::Address(buffer))];
        let head =
            [array.ty.size() as i64, array.ty.is_float().into(), patch.directions.into(), array.axes.len() as i64];
        values.extend(head.map(|value| self.int(value)));
        for &axis in &array.layout.order {
            let side = patch.sides[axis];
            values.extend(self.stored(array.axes[axis]));
            values.extend(self.values(leaf, &[side.range.0, side.range.1]));
            let unsplit = if let Axis::Ring(_) = array.axes[axis] { -2 } else { -1 };
            let ghosts = side.ghosts.map_or([unsplit, 0, 0], |(cut, [below, above])| [cut as i128, below, above]);
            values.extend(ghosts.map(|value| self.int(value as i64)));
        }
        values
    }

    /// The buffer of an array that a call touches.
    pub(super) fn memory(&self, array: ArrayId) -> ArrayId {
        match self.storage.of[&array] {
            Storage::Memory(buffer, _) => buffer,
            _ => unreachable!("what a call touches is in memory"),
        }
    }
}
