//! Finds the layout that suits an array as it lies in memory, and the kernel that declares such layouts.
//!
//! A view of shape `[4, 5]` with the strides `[8, 1]` is declared as `order(0, 1) strides(s, 1)`, and called with `s = 8`.

use pleach::kernel::Span;
use pleach::kernel::source::{Declaration, Expr, Name};
use pleach::kernel::{Argument, Array};
use pleach::{Diagnostic, Kernel, Type, Value};
use pleach_interp::{dense_strides, integer};
use std::cmp::Reverse;

/// A layout, apart from the values of its strides.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Placement {
    strides: Strides,
    /// Whether the array has the alignment that it declares.
    is_aligned: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Strides {
    Declared,
    Dense {
        order: Vec<usize>,
    },
    /// Each stride but that of the `unit` axis is an argument.
    Free {
        order: Vec<usize>,
        unit: Option<usize>,
    },
}

impl Placement {
    /// The placement of `array` with these `strides` in elements. The strides that it takes as arguments are added to
    /// `scalars`.
    pub fn new(
        kernel: &Kernel,
        array: &Array,
        shape: &[usize],
        strides: &[i64],
        is_aligned: bool,
        scalars: &mut Vec<Value>,
    ) -> Self {
        let axes = 0..shape.len();
        let moves = |axis: usize| shape[axis] > 1 && !shape.contains(&0);
        let suits = |wanted: &[i64]| axes.clone().all(|axis| !moves(axis) || wanted[axis] == strides[axis]);
        let is_dense = |order: &[usize]| suits(&dense_strides(shape, order.iter().copied()));
        let is_declared = match &array.layout.strides {
            None => is_dense(&array.layout.order),
            Some(declared) => {
                let values: Option<Vec<_>> = declared.iter().map(|&stride| integer(kernel, stride, scalars)).collect();
                values.is_some_and(|values| suits(&values))
            }
        };
        let mut order: Vec<_> = axes.clone().collect();
        order.sort_by_key(|&axis| (moves(axis) && strides[axis] != 0, Reverse(strides[axis].unsigned_abs())));
        let usual = [axes.clone().collect(), axes.clone().rev().collect(), order.clone()];
        let strides = match usual.into_iter().find(|order: &Vec<_>| is_dense(order)) {
            _ if is_declared => Strides::Declared,
            Some(order) => Strides::Dense { order },
            None => {
                let unit = order.last().copied().filter(|&axis| strides[axis] == 1);
                scalars.extend(axes.clone().filter(|&axis| Some(axis) != unit).map(|axis| Value::Int(strides[axis])));
                Strides::Free { order, unit }
            }
        };
        Self { strides, is_aligned }
    }
}

/// `kernel` with one of `placements` for each array argument, and the strides that they take as its last arguments.
pub fn variant(kernel: &Kernel, placements: &[Placement]) -> Result<Kernel, Diagnostic> {
    let mut source = kernel.source().clone();
    let mut added = Vec::new();
    let mut stride_of = |array: &Name, axis: usize| -> Result<Expr, Diagnostic> {
        let mut text = format!("{array}_stride{axis}");
        let names = || kernel.scalars.iter().map(|s| &s.name).chain(kernel.arrays.iter().map(|array| &array.name));
        while names().any(|name| *name == text) {
            text.push('_');
        }
        let name = Name::new(&text, Span::default())?;
        added.push(Declaration::new(name.clone(), None, Type::I64, Vec::new()));
        Ok(name.into())
    };
    let arrays = source.arguments.iter_mut().zip(&kernel.arguments).filter(|(_, a)| matches!(a, Argument::Array(_)));
    for ((declaration, _), placement) in arrays.zip(placements) {
        declaration.align = declaration.align.filter(|_| placement.is_aligned);
        (declaration.order, declaration.strides) = match &placement.strides {
            Strides::Declared => continue,
            Strides::Dense { order } => (order.clone(), Vec::new()),
            Strides::Free { order, unit } => {
                let stride = |axis| match *unit == Some(axis) {
                    true => Ok(Expr::int(1, Span::default())),
                    false => stride_of(&declaration.name, axis),
                };
                (order.clone(), (0..order.len()).map(stride).collect::<Result<_, _>>()?)
            }
        };
    }
    source.arguments.extend(added);
    Kernel::from_source(source)
}
