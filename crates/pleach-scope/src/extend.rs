//! What a pass needs to add work of its own to a program: temps, derived sizes, loops and guards.

use crate::{GuardId, Param, Program};
use pleach_expr::{ArrayId, ExprId, Symbol, Type};
use pleach_kernel::{Array, Axis, Layout, Role, Span};
use pleach_space::Stamp;

impl Program {
    /// Adds a row-major temp that starts as zeros. An axis whose bounds are inside out is empty.
    pub fn add_temp(&mut self, name: String, ty: Type, axes: Vec<Axis>, span: Span) -> ArrayId {
        self.arrays.push(Array { name, ty, role: Role::Temp, layout: Layout::row_major(axes.len()), axes, span });
        self.added_arrays += 1;
        ArrayId::new(self.arrays.len() - 1)
    }

    /// The name by which messages call an array. An added temp such as `u.rows` stands for `u`.
    pub fn user_name(&self, array: ArrayId) -> &str {
        self[array].name.split('.').next().unwrap_or_default()
    }

    /// Adds a parameter that is computed at entry from an integer expression of the others.
    pub fn add_size(&mut self, name: String, value: ExprId) -> Symbol {
        self.params.push(Param { name, ty: Type::I64, derived: Some(value) });
        Symbol::Param(self.params.len() as u32 - 1)
    }

    /// Stamps that no loop has.
    pub fn fresh_stamps(&self) -> impl Iterator<Item = Stamp> + use<> {
        let taken = self.equations.iter().flat_map(|equation| &equation.space.intervals);
        (taken.map(|interval| interval.stamp.0 + 1).max().unwrap_or(0)..).map(Stamp)
    }

    /// Ids that no guard has.
    pub fn fresh_guards(&self) -> impl Iterator<Item = GuardId> + use<> {
        let taken = self.equations.iter().flat_map(|equation| &equation.guards);
        (taken.map(|guard| guard.id.0 + 1).max().unwrap_or(0)..).map(GuardId)
    }
}
