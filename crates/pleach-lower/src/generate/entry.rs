//! The function's parameters, and the checks that run before anything is written.

use super::Generator;
use crate::ir::{AddressRange, BufferKind, Builtin, Parameter, Stmt, VariableKind};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Symbol, Type, UnaryOp};
use pleach_kernel::{Argument, Axis, Diagnostic, Role, Span};
use pleach_scope::{Program, Subscript};
use pleach_space::Set;

/// No size that index arithmetic uses may pass this, divided by the largest coefficient there, so that none of it wraps.
const SIZE_LIMIT: i128 = 1 << 59;

/// The forms whose values the analysis took to be those of true integers.
fn index_forms(program: &Program) -> Vec<Affine> {
    fn of_set(set: &Set) -> impl Iterator<Item = &Affine> {
        set.pieces().iter().flat_map(|piece| piece.constraints()).map(|constraint| constraint.form())
    }
    let mut forms = Vec::new();
    for equation in &program.equations {
        forms.extend(of_set(&equation.domain));
        for access in &equation.accesses {
            forms.extend(access.condition.iter().flat_map(of_set));
            for subscript in &access.subscripts {
                match subscript {
                    Subscript::Affine(form) if form.as_shifted_symbol().is_some_and(|(s, _)| !s.is_param()) => {}
                    Subscript::Affine(form) => forms.push(form),
                    Subscript::Related { set, .. } => forms.extend(of_set(set)),
                    Subscript::Unknown => {}
                }
            }
        }
    }
    // A rank's loops have bounds of their own, and only the context says what they were made from.
    forms.extend(program.ranks.iter().flat_map(|_| program.context.constraints()).map(|constraint| constraint.form()));
    let axes = program.arrays.iter().flat_map(|array| &array.axes);
    let bounds =
        axes.flat_map(|axis| if let Axis::Range { lo, hi } = *axis { vec![lo, hi] } else { Vec::new() }).unique();
    forms.into_iter().unique().cloned().chain(bounds.filter_map(|bound| program.exprs.affine(bound))).collect()
}

impl Generator<'_> {
    pub(super) fn entry(&mut self) {
        let program = self.program;
        self.take_params();
        for assumption in &program.assumptions {
            let holds = self.at_entry(assumption.condition, assumption.span);
            let broken = self.function.exprs.unary(UnaryOp::Not, holds);
            let message = format!("the assumption `{}` does not hold", assumption.text);
            self.fail_if(broken, || Diagnostic::new(assumption.span, message, "pass sizes that satisfy it"));
        }
        self.check_lengths();
        for requirement in &program.requirements {
            let violated = self.condition(&requirement.violated);
            self.fail_if(violated, || requirement.diagnostic.clone());
        }
        program.ranks.iter().for_each(|ranks| self.offer_blocks(ranks));
        let mut ranges = Vec::new();
        for &argument in &program.arguments {
            let parameter = match argument {
                Argument::Scalar(position) => Parameter::Scalar(self.params[position]),
                Argument::Array(array) => Parameter::Buffer(self.take_array(array, &mut ranges)),
            };
            self.function.parameters.push(parameter);
        }
        self.function.footprints.clone_from(&ranges);
        if ranges.len() > 1 && ranges.iter().any(|range| range.failure != 0) {
            let (code, zero) = (self.builtin("overlap", Type::I64, Builtin::Overlap(ranges)), self.int(0));
            let found = self.binary(BinaryOp::Ne, code, zero);
            self.fail_with(found, code);
        }
    }

    /// Declares the scalar arguments, computes the derived sizes, and holds both to the limit.
    fn take_params(&mut self) {
        let forms = index_forms(self.program);
        let limit = SIZE_LIMIT / forms.iter().map(Affine::largest_coefficient).fold(1, i128::max);
        for (number, param) in self.program.params.iter().enumerate() {
            let is_size = forms.iter().any(|form| form.mentions(|symbol| symbol == Symbol::Param(number as u32)));
            let is_size = is_size && (param.ty == Type::I64 || limit <= 1 << 31);
            let kind = if is_size { VariableKind::Bounded(limit as u64) } else { VariableKind::Constant };
            let (variable, value) = self.function.declare(&param.name, param.ty, 1, kind);
            if let Some(derived) = param.derived {
                let derived = self.at_entry(derived, Span::default());
                self.block.push(Stmt::Let(variable, derived));
            }
            self.params.push(variable);
            if is_size {
                let (least, greatest) = (self.int(-limit as i64), self.int(limit as i64 + 1));
                let outside = self.is_outside(value, least, greatest);
                let what = match param.derived {
                    Some(_) => "a value that a bound, subscript or condition computes from the arguments".to_owned(),
                    None => format!("`{}`", param.name),
                };
                let message = format!("{what} is too large for index arithmetic");
                let remedy = format!("keep its magnitude at most {limit}");
                self.fail_if(outside, || Diagnostic::new(Span::default(), message, remedy));
            }
        }
    }

    fn check_lengths(&mut self) {
        let mut seen = Vec::new();
        for array in &self.program.arrays[..self.program.declared_arrays] {
            for (number, axis) in array.axes.iter().enumerate() {
                let Axis::Range { lo, hi } = *axis else { continue };
                let length = self.program.exprs.affine(hi).zip(self.program.exprs.affine(lo)).map(|(hi, lo)| hi - lo);
                // The bounds of an axis that was `auto` are not affine, or are proved to be in order.
                let Some(length) = length.filter(|length| !seen.contains(length)) else { continue };
                let negative = self.condition(&pleach_space::Constraint::less(&length, 0).into());
                let message = format!("axis {number} of `{}` has a negative length", array.name);
                self.fail_if(negative, || Diagnostic::new(array.span, message, "pass larger sizes"));
                seen.push(length);
            }
        }
    }

    /// Declares an array argument, checks its layout, and adds the bytes that it occupies to `ranges`.
    fn take_array(&mut self, id: ArrayId, ranges: &mut Vec<AddressRange>) -> ArrayId {
        let array = &self.program[id];
        let refusal =
            |cause: &str, remedy: &str| Diagnostic::new(array.span, format!("`{}` {cause}", array.name), remedy);
        let buffer = self.buffer(&array.name, array.ty, array.role == Role::In, BufferKind::Memory);
        let shape = self.shape(&pleach_stree::Buffer::whole(id)).expect("an argument has a shape");
        let (zero, size) = (self.int(0), self.int(array.ty.size() as i64));
        let too_large = self.is_too_large(&shape, array.ty);
        self.fail_if(too_large, || refusal("is larger than any memory", "pass smaller sizes"));

        let mut start = self.builtin(&format!("{}_address", array.name), Type::I64, Builtin::Address(buffer));
        if let Some(align) = array.layout.align {
            let alignment = self.int(align.into());
            let excess = self.binary(BinaryOp::Mod, start, alignment);
            let misaligned = self.binary(BinaryOp::Ne, excess, zero);
            let cause = format!("is not aligned to {align} bytes");
            self.fail_if(misaligned, || refusal(&cause, "align it, or declare no `align`"));
        }
        let mut count = self.product(shape.iter().map(|axis| axis.length).collect());
        if array.layout.strides.is_some() {
            let (before, reach, crowded) = self.strided_reach(&shape);
            let is_empty = self.binary(BinaryOp::Eq, count, zero);
            if array.role != Role::In {
                let filled = self.function.exprs.unary(UnaryOp::Not, is_empty);
                let crowded = self.binary(BinaryOp::And, filled, crowded);
                self.fail_if(crowded, || {
                    refusal("is written, but its strides may overlap its elements", "pass a copy")
                });
            }
            let before = self.binary(BinaryOp::Mul, before, size);
            start = self.binary(BinaryOp::Add, start, before);
            count = self.function.exprs.select(is_empty, zero, reach);
        }
        let failure = match array.role {
            Role::In => 0,
            _ => self.failure(refusal("is written and overlaps another argument", "pass it memory of its own")),
        };
        let bytes = self.binary(BinaryOp::Mul, count, size);
        ranges.push(AddressRange { start, bytes, failure });
        if array.role != Role::In && self.scope.reads(id).is_empty() {
            let cache = self.int(self.cache_bytes as i64);
            let is_large = self.binary(BinaryOp::Gt, bytes, cache);
            self.storage.outgrows_cache.insert(id, is_large);
        }
        self.store_in(id, buffer, shape);
        buffer
    }

    /// For declared strides: the lowest offset of an element, the elements from there to the highest, and whether some
    /// stride fails to clear all that the shorter ones reach.
    fn strided_reach(&mut self, shape: &[super::storage::Dimension]) -> (ExprId, ExprId, ExprId) {
        let (zero, one) = (self.int(0), self.int(1));
        let (mut before, mut reach, mut crowded) = (zero, one, self.function.exprs.bool(false));
        let mut axes = Vec::new();
        for axis in shape {
            let (stride, steps) = (axis.stride.expect("strides are declared"), self.offset(axis.length, -1));
            let span = self.binary(BinaryOp::Mul, stride, steps);
            let backward = self.binary(BinaryOp::Min, span, zero);
            let [stride, span] = [stride, span].map(|value| self.function.exprs.unary(UnaryOp::Abs, value));
            (before, reach) = (self.binary(BinaryOp::Add, before, backward), self.binary(BinaryOp::Add, reach, span));
            axes.push((stride, span, steps));
        }
        for (position, &(stride, _, steps)) in axes.iter().enumerate() {
            let mut below = zero;
            for (other, &(shorter, span, _)) in axes.iter().enumerate().filter(|(other, _)| *other != position) {
                let is_shorter =
                    self.binary(if other < position { BinaryOp::Le } else { BinaryOp::Lt }, shorter, stride);
                let part = self.function.exprs.select(is_shorter, span, zero);
                below = self.binary(BinaryOp::Add, below, part);
            }
            let (moves, is_short) = (self.binary(BinaryOp::Gt, steps, zero), self.binary(BinaryOp::Le, stride, below));
            let collides = self.binary(BinaryOp::And, moves, is_short);
            crowded = self.binary(BinaryOp::Or, crowded, collides);
        }
        (before, reach, crowded)
    }
}
