//! Memory of one thread's own, which stands in for elements of an array: packs, and partial results.
//!
//! With threads over `i` in `y[j] += a[i, j]`, the first thread updates `y` itself. Each of the others has a `y` of its
//! own, in which it starts the box that the loop touches at the identity, and which it adds to `y` when its turn comes.

use super::storage::{Dimension, Storage};
use super::{Generated, Generator, Placed};
use crate::ir::{BufferKind, Builtin, Fetch, Stmt, Trips, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node, Symbol, Type};
use pleach_scope::{Access, Subscript};
use pleach_space::{Conjunction, Constraint};
use pleach_stree::scan::{Window, is_inside};
use std::rc::Rc;

/// Where the accesses of a leaf to one element go.
pub(super) struct Detour {
    pub buffer: ArrayId,
    pub shape: Rc<[Dimension]>,
    /// The subscripts in the copy, in terms of the loops around the leaf; none if they are those of the array.
    pub subscripts: Option<Vec<Affine>>,
    /// The loops at all of whose window there is memory, whether or not an instance runs there.
    pub padded: Vec<Window>,
}

/// The subscripts of an affine access, in terms of the loops around its leaf.
pub(super) fn in_loops(leaf: &Placed, access: &Access) -> Vec<Affine> {
    let form = |subscript: &Subscript| match subscript {
        Subscript::Affine(form) => form.substitute(&|symbol| leaf.placement.index(symbol)),
        _ => unreachable!("the checker lets only affine accesses go to copies"),
    };
    access.subscripts.iter().map(form).collect()
}

impl<'a> Generator<'a> {
    /// The element `source` of some leaves, in its array or in the copy that stands in for it.
    pub(super) fn detoured(
        &mut self,
        leaves: &[Rc<Placed>],
        source: ExprId,
        array: ArrayId,
        subscripts: &[ExprId],
        fetch: Fetch,
    ) -> ExprId {
        match leaves.iter().exactly_one().ok().and_then(|leaf| self.detours.get(&(leaf.key, source))).cloned() {
            Some(detour) => self.in_copy(array, &detour, subscripts, fetch),
            None => self.element(array, subscripts, fetch),
        }
    }

    pub(super) fn in_copy(&mut self, array: ArrayId, detour: &Detour, subscripts: &[ExprId], fetch: Fetch) -> ExprId {
        let own = detour.subscripts.as_ref().map(|forms| forms.iter().map(|form| self.affine(form)).collect_vec());
        let hidden = self.storage.of.insert(array, Storage::Memory(detour.buffer, detour.shape.clone()));
        let element = self.element(array, own.as_deref().unwrap_or(subscripts), fetch);
        self.storage.of.extend(hidden.map(|storage| (array, storage)));
        element
    }

    /// The address of the element at `index`.
    pub(super) fn address(&mut self, buffer: ArrayId, index: ExprId) -> ExprId {
        let start = self.builtin("address", Type::I64, Builtin::Address(buffer));
        self.function.exprs.add_multiple(start, self.function.buffers[buffer.index()].ty.size() as i128, index)
    }

    /// The address of memory for elements of `array` that is this thread's alone, and the thread's number.
    fn own_address(&mut self, array: ArrayId, shape: &[Dimension]) -> (ExprId, ExprId) {
        let (all, part, declarations) = self.heap_block(array, shape, false, self.storage.in_team);
        self.prelude.extend(declarations);
        let thread =
            if self.storage.in_team { self.builtin("thread", Type::I64, Builtin::Thread) } else { self.int(0) };
        let before = self.binary(BinaryOp::Mul, thread, part);
        (self.address(all, before), thread)
    }

    /// A buffer for a pack of `array`.
    pub(super) fn pack_buffer(&mut self, array: ArrayId, shape: &[Dimension]) -> ArrayId {
        self.own_buffer(&format!("{}_pack", self.program.user_name(array)), array, shape)
    }

    /// A buffer for elements of `array`, which is this thread's alone and starts on a cache line.
    pub(super) fn own_buffer(&mut self, name: &str, array: ArrayId, shape: &[Dimension]) -> ArrayId {
        let block = std::mem::take(&mut self.block);
        let buffer = self.buffer(name, self.program[array].ty, false, BufferKind::Memory);
        let address = self.own_address(array, shape).0;
        self.block.push(Stmt::At(buffer, address));
        let declarations = std::mem::replace(&mut self.block, block);
        self.section.as_mut().unwrap_or(&mut self.block).extend(declarations);
        buffer
    }

    pub(super) fn written(&self, leaf: &Placed) -> &'a Access {
        &self.program[self.scope.writes_of(leaf.equation)[0]]
    }

    /// The subscripts of the element that a reduction updates.
    pub(super) fn target(&self, leaf: &Placed) -> Vec<Affine> {
        in_loops(leaf, self.written(leaf))
    }

    /// Sends the updates of some leaves to this thread's copies. Gives the statements that add those to the arrays.
    pub(super) fn partial_arrays(&mut self, leaves: &[Rc<Placed>]) -> Generated<Vec<Stmt>> {
        let kinds = leaves.iter().map(|leaf| (self.written(leaf).array, self.identity(leaf).0)).collect_vec();
        let mut turn = Vec::new();
        for &(array, op) in kinds.iter().unique() {
            let alike = leaves.iter().zip(&kinds).filter(|(_, kind)| **kind == (array, op));
            turn.push(self.partial_array(array, op, &alike.map(|(leaf, _)| &**leaf).collect_vec())?);
        }
        Ok(turn)
    }

    fn partial_array(&mut self, array: ArrayId, op: BinaryOp, leaves: &[&Placed]) -> Generated<Stmt> {
        let Storage::Memory(_, shape) = self.storage.of[&array].clone() else {
            unreachable!("it has several elements")
        };
        let (declared, targets) = (&self.program[array], leaves.iter().map(|leaf| self.target(leaf)).collect_vec());
        let is_settled = |dimension: &&Dimension| {
            let mut forms = targets.iter().map(|target| &target[dimension.axis]);
            !targets[0][dimension.axis].mentions(is_inside(self.loops.len())) && forms.all_equal()
        };
        let (settled, kept) = shape.split_at(shape.iter().take_while(is_settled).count());
        let mut corner = vec![self.int(0); declared.axes.len()];
        settled.iter().for_each(|dimension| corner[dimension.axis] = self.affine(&targets[0][dimension.axis]));
        kept.iter().for_each(|dimension| corner[dimension.axis] = dimension.first.unwrap_or(corner[dimension.axis]));

        let own: Rc<[_]> = kept.iter().map(|&dimension| Dimension { stride: None, ..dimension }).collect();
        let (mut address, thread) = self.own_address(array, &own);
        let mut is_copy = self.function.exprs.bool(true);
        if kept.iter().all(|dimension| dimension.stride.is_none()) {
            let (first, zero) = (self.element(array, &corner, Fetch::One), self.int(0));
            let Node::Load(buffer, operands) = self.function.exprs[first].clone() else {
                unreachable!("it is in memory")
            };
            let in_place = self.address(buffer, operands[0]);
            is_copy = self.binary(BinaryOp::Ne, thread, zero);
            address = self.function.exprs.select(is_copy, address, in_place);
        }
        let buffer =
            self.buffer(&format!("{}_partial", self.program.user_name(array)), declared.ty, false, BufferKind::Memory);
        self.block.push(Stmt::At(buffer, address));
        let detour = Rc::new(Detour { buffer, shape: own, subscripts: None, padded: Vec::new() });
        for leaf in leaves {
            let element = self.written(leaf).element.expect("an update has an element");
            self.detours.insert((leaf.key, element), detour.clone());
        }

        let sides = kept.iter().map(|dimension| (dimension.axis, self.side(leaves, dimension))).collect_vec();
        let identity = self.stored_identity(leaves[0]);
        let start = self.over_box(&sides, corner.clone(), &mut |this, at| Stmt::Store {
            target: this.in_copy(array, &detour, at, Fetch::One),
            value: identity,
        });
        self.block.push(Stmt::when(is_copy, vec![start]));
        // An element that is still the identity may be one that the loop does not touch, and other threads do.
        let finish = self.over_box(&sides, corner, &mut |this, at| {
            let (partial, target) = (this.in_copy(array, &detour, at, Fetch::One), this.element(array, at, Fetch::One));
            let (changed, value) = (this.binary(BinaryOp::Ne, partial, identity), this.binary(op, target, partial));
            Stmt::when(changed, vec![Stmt::Store { target, value: this.function.exprs.cast(declared.ty, value) }])
        });
        Ok(Stmt::when(is_copy, vec![finish]))
    }

    /// The first and the last subscript that some updates may touch along an axis.
    fn side(&mut self, leaves: &[&Placed], dimension: &Dimension) -> (ExprId, ExprId) {
        let Some(lo) = dimension.first else { return (self.int(0), self.offset(dimension.length, -1)) };
        let (axis, mut lower, mut upper) = (Symbol::Axis(0), Vec::new(), Vec::new());
        for leaf in leaves {
            let along = Constraint::equal(axis, &self.target(leaf)[dimension.axis]);
            let shadow = |piece: &Conjunction| piece.with(along.clone()).shadow(is_inside(self.loops.len()));
            for bounds in leaf.placement.points.pieces().iter().map(|piece| shadow(piece).bounds(axis)) {
                lower.push(bounds.lower);
                upper.push(bounds.upper);
            }
        }
        let end = self.binary(BinaryOp::Add, lo, dimension.length);
        let last = self.offset(end, -1);
        [(lower, lo, BinaryOp::Min, BinaryOp::Max), (upper, last, BinaryOp::Max, BinaryOp::Min)]
            .map(|(forms, end, outer, inner)| match forms.iter().any(Vec::is_empty) {
                true => end,
                false => {
                    let bound = self.bound(&forms, outer);
                    self.binary(inner, bound, end)
                }
            })
            .into()
    }

    /// Loops over the `sides` of a box, in place of those subscripts of `at`.
    pub(super) fn over_box(
        &mut self,
        sides: &[(usize, (ExprId, ExprId))],
        mut at: Vec<ExprId>,
        write: &mut dyn FnMut(&mut Self, &[ExprId]) -> Stmt,
    ) -> Stmt {
        let [(axis, (first, last)), ref inner @ ..] = *sides else { return write(self, &at) };
        let variable;
        (variable, at[axis]) = self.function.declare("element", Type::I64, 1, VariableKind::Constant);
        let (step, body) = (self.int(1), vec![self.over_box(inner, at, write)]);
        Stmt::ascending(variable, [first, last], step, Trips::Few, body)
    }
}
