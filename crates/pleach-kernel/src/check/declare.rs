//! Arguments, temps, streams and assumptions: all that is settled before a kernel's first statement runs.

use super::Checker;
use super::names::Binding;
use crate::diagnostic::{Result, counted, refuse};
use crate::limits::MAX_RANK;
use crate::source::{self, Declaration, Expr, Name};
use crate::{Argument, Array, Assumption, Axis, Layout, Role, Scalar, Span};
use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Node, Symbol, Type};

impl<'a> Checker<'a> {
    /// Declares the arguments, scalars first, so that an axis may use one that comes after its array.
    pub(super) fn arguments(&mut self, declarations: &'a [Declaration]) -> Result<Vec<Argument>> {
        for declaration in declarations.iter().filter(|declaration| declaration.role.is_none()) {
            self.scalar(declaration)?;
        }
        let mut scalars = 0..;
        let argument = |declaration: &'a Declaration| match (declaration.role, &declaration.name) {
            (None, _) => Ok(Argument::Scalar(scalars.next().expect("an endless range"))),
            (Some(role @ (Role::Temp | Role::Stream)), name) => {
                let what = keyword(role);
                refuse!(name.span(), "the {what} `{name}` cannot be an argument", "declare it in the kernel's body")
            }
            (Some(role), _) => self.declare_array(declaration, role).map(Argument::Array),
        };
        declarations.iter().map(argument).collect()
    }

    fn scalar(&mut self, declaration: &'a Declaration) -> Result<()> {
        let (name, ty) = (&declaration.name, declaration.ty);
        if ty == Type::Bool {
            refuse!(
                name.span(),
                "the scalar `{name}` cannot have the type `bool`",
                "use an integer, which is true unless 0"
            );
        }
        if !declaration.axes.is_empty() || has_layout(declaration) {
            refuse!(name.span(), "the array `{name}` has no role", "put `in`, `out` or `inout` before its name");
        }
        let variable = self.exprs.var(Symbol::Param(self.scalars.len() as u32), ty);
        self.names.bind(name, Binding::Scalar(variable));
        self.scalars.push(Scalar { name: name.to_string(), ty, span: name.span() });
        Ok(())
    }

    /// Declares a temp or a stream.
    pub(super) fn own_array(&mut self, declaration: &'a Declaration, role: Role) -> Result<()> {
        let (name, what) = (&declaration.name, keyword(role));
        if self.block_depth > 0 {
            refuse!(name.span(), "the {what} `{name}` is declared inside a block", "move it to the kernel's top level");
        }
        if declaration.role.is_some() || has_layout(declaration) {
            refuse!(
                name.span(),
                "the {what} `{name}` has a role or a layout",
                "leave that out: only arguments have them"
            );
        }
        if role == Role::Stream && !declaration.axes.is_empty() {
            refuse!(name.span(), "the stream `{name}` has axes", "leave them out: a stream grows as needed");
        }
        if let ty @ (Type::Bool | Type::I8 | Type::I16) = declaration.ty
            && role == Role::Stream
        {
            refuse!(name.span(), "the stream `{name}` cannot have the type `{ty}`", "use `i32`");
        }
        self.declare_array(declaration, role).map(drop)
    }

    fn declare_array(&mut self, declaration: &'a Declaration, role: Role) -> Result<ArrayId> {
        let (name, ty, rank) = (&declaration.name, declaration.ty, declaration.axes.len());
        if rank > MAX_RANK {
            refuse!(name.span(), "`{name}` has {rank} axes, more than the limit of {MAX_RANK}", "merge some of them");
        }
        let axes = declaration.axes.iter().map(|axis| self.axis(axis, name, role)).try_collect()?;
        let (layout, id) = (self.layout(declaration)?, ArrayId::new(self.arrays.len()));
        self.arrays.push(Array { name: name.to_string(), ty, role, axes, layout, span: name.span() });
        self.names.bind(name, if role == Role::Stream { Binding::Stream(id) } else { Binding::Array(id) });
        Ok(id)
    }

    fn axis(&mut self, axis: &source::Axis, array: &Name, role: Role) -> Result<Axis> {
        let what = "axis bound";
        Ok(match axis {
            source::Axis::Length(hi) => Axis::Range { lo: self.exprs.int(0), hi: self.size(hi, what, array)? },
            source::Axis::Range(lo, hi) => {
                Axis::Range { lo: self.size(lo, what, array)?, hi: self.size(hi, what, array)? }
            }
            source::Axis::Ring(length) => Axis::Ring(self.positive_constant(length, "ring length", array)?),
            source::Axis::Auto if role == Role::Temp => Axis::Auto,
            source::Axis::Auto => {
                refuse!(
                    array.span(),
                    "`{array}` has an `auto` axis, which only a temp may have",
                    "give the axis its bounds"
                )
            }
        })
    }

    fn layout(&mut self, declaration: &Declaration) -> Result<Layout> {
        let Declaration { name, order, strides, align, .. } = declaration;
        let (span, rank) = (name.span(), declaration.axes.len());
        let axes = counted(rank, "axis", "axes");
        if !order.is_empty() && !order.iter().copied().sorted().eq(0..rank) {
            refuse!(
                span,
                "the `order` of `{name}` is not an order of its {axes}",
                "list each axis once, counting from 0"
            );
        }
        if !strides.is_empty() && strides.len() != rank {
            let given = counted(strides.len(), "stride", "strides");
            refuse!(span, "`{name}` has {axes} but {given}", "give one stride for each axis");
        }
        if let Some(bytes) = align.filter(|bytes| !bytes.is_power_of_two()) {
            refuse!(
                span,
                "the alignment {bytes} of `{name}` is not a power of two",
                "give it in bytes, as in `align(64)`"
            );
        }
        let strides: Vec<_> = strides.iter().map(|stride| self.size(stride, "stride", name)).try_collect()?;
        let is_unit = |axis: &usize| strides.get(*axis).is_some_and(|&stride| self.exprs[stride] == Node::Int(1));
        let order = match order[..] {
            [] if is_unit(&0) && !is_unit(&(rank - 1)) => (0..rank).rev().collect(),
            [] => (0..rank).sorted_by_key(is_unit).collect(),
            _ => order.clone(),
        };
        Ok(Layout { order, strides: (!strides.is_empty()).then_some(strides), align: *align })
    }

    pub(super) fn assume(&mut self, expr: &Expr, span: Span) -> Result<()> {
        if self.block_depth > 0 {
            refuse!(span, "`assume` stands inside a block", "move it to the kernel's top level");
        }
        let condition = self.condition(expr)?;
        self.expect_sizes_only(condition, expr, "the assumption")?;
        self.assumptions.push(Assumption { condition, text: expr.to_string(), span });
        Ok(())
    }

    /// An integer expression of the integer arguments.
    pub(super) fn size(&mut self, expr: &Expr, what: &str, owner: &Name) -> Result<ExprId> {
        let size = self.integer(expr, what, owner)?;
        self.expect_sizes_only(size, expr, &format!("in `{owner}`, the {what}"))?;
        Ok(size)
    }

    fn expect_sizes_only(&self, root: ExprId, expr: &Expr, what: &str) -> Result<()> {
        let stranger = self.exprs.post_order([root]).into_iter().find_map(|id| match self.exprs[id] {
            Node::Load(array, _) => Some(&self.arrays[array.index()].name),
            Node::Var(Symbol::Local(local)) => Some(&self.locals[local as usize].name),
            Node::Var(Symbol::Param(scalar)) if self.exprs.ty(id).is_float() => {
                Some(&self.scalars[scalar as usize].name)
            }
            _ => None,
        });
        let Some(name) = stranger else { return Ok(()) };
        let text = expr.brief();
        refuse!(
            expr.span(),
            "{what} `{text}` uses `{name}`, which is not an integer scalar argument",
            "write it with such arguments and literals alone"
        )
    }

    pub(super) fn positive_constant(&mut self, expr: &Expr, what: &str, owner: &Name) -> Result<i64> {
        let id = self.integer(expr, what, owner)?;
        if let Node::Int(value @ 1..) = self.exprs[id] {
            return Ok(value);
        }
        let text = expr.brief();
        refuse!(
            expr.span(),
            "the {what} `{text}` of `{owner}` is not a positive constant",
            "write a literal of 1 or more"
        )
    }
}

fn keyword(role: Role) -> &'static str {
    if role == Role::Stream { "stream" } else { "temp" }
}

fn has_layout(declaration: &Declaration) -> bool {
    !declaration.order.is_empty() || !declaration.strides.is_empty() || declaration.align.is_some()
}
