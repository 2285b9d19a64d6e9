//! A point of a relation in the user's names, for messages: `(t = 1, x = 0)` and ` when nx = 2`.

use crate::{EquationId, Program};
use itertools::Itertools;
use pleach_expr::Symbol;
use pleach_space::Point;
use std::borrow::Cow;

/// The value of a symbol at a point. One that the set did not mention is free, and 0 will do.
pub(crate) fn value_at(point: &Point, symbol: Symbol) -> i128 {
    point.get(&symbol).copied().unwrap_or(0)
}

impl Program {
    /// The [name](crate::Equation::name) of an equation. One that a pass has added goes by its temp and its number.
    /// Where the temp stands for a declared array, a 0 before the number tells it from that array's own statements.
    pub fn statement_name(&self, equation: EquationId) -> Cow<'_, str> {
        let added = || {
            let temp = self[equation].accesses.last().map_or("", |target| self.user_name(target.array));
            let is_declared = self.arrays[..self.declared_arrays].iter().any(|array| array.name == temp);
            format!("{temp}#{}{}", if is_declared { "0" } else { "" }, equation.0).into()
        };
        self[equation].name.as_deref().map_or_else(added, Cow::from)
    }

    /// The instance of `equation` that `point` holds in the symbols of `family`, as in `(t = 1, x = 0)`.
    pub fn show_instance(&self, equation: EquationId, point: &Point, family: fn(usize) -> Symbol) -> String {
        let names = self[equation].space.intervals.iter().map(|interval| &interval.name);
        let values = names.enumerate().map(|(depth, name)| format!("{name} = {}", value_at(point, family(depth))));
        format!("({})", values.format(", "))
    }

    /// The sizes that `point` holds, as in ` when nx = 2, nt = 1`; nothing if it has none.
    pub fn show_sizes(&self, point: &Point) -> String {
        let size = |(number, name): (u32, &String)| Some(format!("{name} = {}", point.get(&Symbol::Param(number))?));
        let sizes = (0..).zip(self.params.iter().map(|param| &param.name)).filter_map(size).join(", ");
        if sizes.is_empty() { sizes } else { format!(" when {sizes}") }
    }
}
