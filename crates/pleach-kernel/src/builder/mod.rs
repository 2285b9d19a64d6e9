//! Kernels from Rust. Each call stands for a line of the text form, and any fault surfaces in [`KernelBuilder::build`].
//!
//! ```
//! use pleach_kernel::builder::{KernelBuilder, Type, Var, between, ring};
//!
//! let mut k = KernelBuilder::new("wave");
//! let [nx, ny, nt] = ["nx", "ny", "nt"].map(|name| k.scalar(name, Type::I64));
//! let c = k.scalar("c", Type::F32);
//! let m = k.input("m", Type::F32, [nx, ny]);
//! let u = k.inout("u", Type::F32, [ring(3), between(-1, nx + 1), between(-1, ny + 1)]);
//! let snap = k.output("snap", Type::F32, ((nt + 3).floor_div(4), nx, ny));
//! let [t, x, y] = ["t", "x", "y"].map(Var);
//! let now = || u.at([t, x, y]);
//! let lap = u.at((t, x - 1, y)) + u.at((t, x + 1, y)) + u.at((t, x, y - 1)) + u.at((t, x, y + 1)) - 4 * now();
//! k.for_loop([t.over(0, nt)], |k| {
//!     k.forall([x.over(0, nx), y.over(0, ny)], |k| {
//!         k.assign(u.at((t + 1, x, y)), 2 * now() - u.at((t - 1, x, y)) + c * lap / m.at([x, y]));
//!         k.if_then((t % 4).eq(0), |k| k.assign(snap.at((t.floor_div(4), x, y)), now()));
//!     })
//! });
//! assert_eq!(k.build()?.arrays.len(), 3);
//! # Ok::<(), pleach_kernel::Diagnostic>(())
//! ```

mod expr;
mod parts;
mod section;
mod stream;

pub use expr::{Expr, Var, call};
pub use parts::{AUTO, Extent, List, Range, Region, between, ring};
pub use pleach_expr::{BinaryOp, Type};
pub use section::Order;
pub use stream::Elements;

use crate::diagnostic::Result;
use crate::limits::{MAX_BLOCK_DEPTH, block_too_deep};
use crate::source::{
    Assign, Call, Declaration, Def, If, Let, Loop, Name, Opaque, Source, Statement, StatementKind, While,
};
use crate::{Diagnostic, Kernel, Role, Span};
use expr::operands;

/// A kernel under construction. Statements go to the end of the block that is open.
#[derive(Clone, Debug)]
pub struct KernelBuilder {
    /// The kernel without its body, or the first fault in it.
    head: Result<Source>,
    block: Vec<Result<Statement>>,
    depth: usize,
}

fn name(text: &str) -> Result<Name> {
    Name::new(text, Span::default())
}

fn declaration(text: &str, role: Option<Role>, ty: Type, axes: impl List<Extent>) -> Result<Declaration> {
    let axes = axes.into_vec().into_iter().map(|axis| axis.0).collect::<Result<_>>()?;
    Ok(Declaration::new(name(text)?, role, ty, axes))
}

impl KernelBuilder {
    /// A kernel with no arguments and no statements.
    pub fn new(kernel: &str) -> Self {
        let head = name(kernel).map(|name| Source { name, arguments: Vec::new(), body: Vec::new() });
        Self { head, block: Vec::new(), depth: 0 }
    }

    /// Checks the kernel.
    pub fn build(self) -> Result<Kernel> {
        let head = self.head?;
        Kernel::from_source(Source { body: self.block.into_iter().collect::<Result<_>>()?, ..head })
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Vec<Declaration>) -> Result<()>) {
        if let Ok(head) = &mut self.head
            && let Err(error) = edit(&mut head.arguments)
        {
            self.head = Err(error);
        }
    }

    fn argument<'a>(&mut self, name: &'a str, role: Option<Role>, ty: Type, axes: impl List<Extent>) -> Var<'a> {
        self.edit(|arguments| declaration(name, role, ty, axes).map(|argument| arguments.push(argument)));
        Var(name)
    }

    /// The argument `name: ty`.
    pub fn scalar<'a>(&mut self, name: &'a str, ty: Type) -> Var<'a> {
        self.argument(name, None, ty, ())
    }

    /// The argument `in name: ty[axes]`.
    pub fn input<'a>(&mut self, name: &'a str, ty: Type, axes: impl List<Extent>) -> Var<'a> {
        self.argument(name, Some(Role::In), ty, axes)
    }

    /// The argument `out name: ty[axes]`.
    pub fn output<'a>(&mut self, name: &'a str, ty: Type, axes: impl List<Extent>) -> Var<'a> {
        self.argument(name, Some(Role::Out), ty, axes)
    }

    /// The argument `inout name: ty[axes]`.
    pub fn inout<'a>(&mut self, name: &'a str, ty: Type, axes: impl List<Extent>) -> Var<'a> {
        self.argument(name, Some(Role::InOut), ty, axes)
    }

    fn lay_out(&mut self, Var(array): Var, edit: impl FnOnce(&mut Declaration) -> Result<()>) {
        let unknown = || {
            let message = format!("`{array}` is given a layout but is no argument");
            Diagnostic::new(Span::default(), message, "declare it first, with `input`, `output` or `inout`")
        };
        self.edit(|arguments| edit(arguments.iter_mut().rfind(|it| it.name.as_str() == array).ok_or_else(unknown)?))
    }

    /// Gives an array argument `order(axes)`, from the slowest in memory to the fastest.
    pub fn order(&mut self, array: Var, axes: impl IntoIterator<Item = usize>) {
        self.lay_out(array, |array| {
            array.order = Vec::from_iter(axes);
            Ok(())
        })
    }

    /// Gives an array argument `strides(strides)`, in elements.
    pub fn strides(&mut self, array: Var, strides: impl List<Expr>) {
        self.lay_out(array, |array| operands(strides).map(|strides| array.strides = strides))
    }

    /// Gives an array argument `align(bytes)`.
    pub fn align(&mut self, array: Var, bytes: u32) {
        self.lay_out(array, |array| {
            array.align = Some(bytes);
            Ok(())
        })
    }

    fn add(&mut self, kind: impl FnOnce(&mut Self) -> Result<StatementKind>) {
        let statement = kind(self).map(|kind| Statement { kind, origin: None, span: Span::default() });
        self.block.push(statement);
    }

    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Result<Vec<Statement>> {
        if self.depth == MAX_BLOCK_DEPTH {
            return Err(block_too_deep(Span::default()));
        }
        let outer = std::mem::take(&mut self.block);
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        std::mem::replace(&mut self.block, outer).into_iter().collect()
    }

    /// Says where the last statement of the open block stands in the caller's own source. Diagnostics repeat it.
    pub fn origin(&mut self, origin: &str) {
        match self.block.last_mut() {
            Some(Ok(statement)) => statement.origin = Some(origin.to_owned()),
            Some(Err(error)) => *error = error.clone().with_origin(Some(origin)),
            None => {
                let message = format!("the origin {origin:?} follows no statement");
                self.block.push(Err(Diagnostic::new(Span::default(), message, "give it after its statement")));
            }
        }
    }

    /// `temp name: ty[axes]`
    pub fn temp<'a>(&mut self, name: &'a str, ty: Type, axes: impl List<Extent>) -> Var<'a> {
        self.add(|_| declaration(name, None, ty, axes).map(|temp| StatementKind::Temp(temp.into())));
        Var(name)
    }

    /// `assume condition`
    pub fn assume(&mut self, condition: impl Into<Expr>) {
        self.add(|_| condition.into().0.map(StatementKind::Assume))
    }

    /// `def function(parameters) = value`, to be used through [`call`].
    pub fn def<'a>(&mut self, function: &str, parameters: impl List<Var<'a>>, value: impl Into<Expr>) {
        let parameters = parameters.into_vec().iter().map(|parameter| name(parameter.0)).collect::<Result<_>>();
        self.add(|_| {
            Ok(StatementKind::Def(Def { name: name(function)?, parameters: parameters?, value: value.into().0? }))
        })
    }

    /// `let local = value`
    pub fn bind<'a>(&mut self, local: &'a str, value: impl Into<Expr>) -> Var<'a> {
        self.add(|_| Ok(StatementKind::Let(Let { name: name(local)?, value: value.into().0? })));
        Var(local)
    }

    fn store(&mut self, target: Expr, update: Option<BinaryOp>, value: Expr) {
        self.add(|_| Ok(StatementKind::Assign(Assign { target: target.0?, update, value: value.0? })))
    }

    /// `target = value`
    pub fn assign(&mut self, target: impl Into<Expr>, value: impl Into<Expr>) {
        self.store(target.into(), None, value.into())
    }

    /// `target += value` for [`BinaryOp::Add`], and so on.
    pub fn update(&mut self, target: impl Into<Expr>, op: BinaryOp, value: impl Into<Expr>) {
        self.store(target.into(), Some(op), value.into())
    }

    /// `if condition { then }`
    pub fn if_then(&mut self, condition: impl Into<Expr>, then: impl FnOnce(&mut Self)) {
        self.if_else(condition, then, |_| {})
    }

    /// `if condition { then } else { otherwise }`
    pub fn if_else(
        &mut self,
        condition: impl Into<Expr>,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        self.add(|k| {
            Ok(StatementKind::If(If {
                condition: condition.into().0?,
                then: k.nested(then)?,
                otherwise: k.nested(otherwise)?,
            }))
        })
    }

    fn nest(&mut self, kind: fn(Loop) -> StatementKind, ranges: impl List<Range>, body: impl FnOnce(&mut Self)) {
        let ranges = ranges.into_vec().into_iter().map(|range| range.0).collect::<Result<_>>();
        self.add(|k| Ok(kind(Loop { ranges: ranges?, body: k.nested(body)? })))
    }

    /// `for ranges { body }`
    pub fn for_loop(&mut self, ranges: impl List<Range>, body: impl FnOnce(&mut Self)) {
        self.nest(StatementKind::For, ranges, body)
    }

    /// `sweep ranges { body }`
    pub fn sweep(&mut self, ranges: impl List<Range>, body: impl FnOnce(&mut Self)) {
        self.nest(StatementKind::Sweep, ranges, body)
    }

    /// `forall ranges { body }`
    pub fn forall(&mut self, ranges: impl List<Range>, body: impl FnOnce(&mut Self)) {
        self.nest(StatementKind::Forall, ranges, body)
    }

    /// `while condition { body }`
    pub fn while_loop(&mut self, condition: impl Into<Expr>, body: impl FnOnce(&mut Self)) {
        self.add(|k| Ok(StatementKind::While(While { condition: condition.into().0?, body: k.nested(body)? })))
    }

    /// Runs `kernel` here. Its statements become this kernel's, so loops fuse and temps shrink across calls.
    ///
    /// A scalar argument takes any expression, which is evaluated once and converted as by `f32(…)` or `i64(…)`. An array
    /// argument takes an array of its type, index for index, or a part such as `u.at([t + 1])` whose leading subscripts are
    /// fixed. This kernel's axes and layouts hold in place of the callee's, so the writer of an `auto` temp is widened for
    /// the calls that read it.
    ///
    /// ```
    /// use pleach_kernel::builder::{AUTO, KernelBuilder, Type, Var, between};
    ///
    /// let mut k = KernelBuilder::new("slope");
    /// let (n, i) = (k.scalar("n", Type::I64), Var("i"));
    /// let (a, b) = (k.input("a", Type::F32, [between(-1, n)]), k.output("b", Type::F32, [n]));
    /// k.forall([i.over(0, n)], |k| k.assign(b.at([i]), a.at([i]) - a.at([i - 1])));
    /// let slope = k.build()?;
    ///
    /// let mut k = KernelBuilder::new("curvature");
    /// let m = k.scalar("m", Type::I64);
    /// let (u, v) = (k.input("u", Type::F32, [between(-2, m)]), k.output("v", Type::F32, [m]));
    /// let between = k.temp("between", Type::F32, [AUTO]);
    /// k.call(&slope, [m, u, between]);
    /// k.call(&slope, [m, between, v]);
    /// assert_eq!(k.build()?.body.len(), 2);
    /// # Ok::<(), pleach_kernel::Diagnostic>(())
    /// ```
    pub fn call(&mut self, kernel: &Kernel, arguments: impl List<Expr>) {
        self.add(|_| call_of(kernel, arguments))
    }

    /// `opaque id regions cost cost`
    pub fn opaque(&mut self, id: &str, regions: impl List<Region>, cost: u64) {
        self.add(|_| opaque(id, regions, Some(cost)).map(StatementKind::Opaque))
    }

    /// `sync id regions`
    pub fn sync(&mut self, id: &str, regions: impl List<Region>) {
        self.add(|_| opaque(id, regions, None).map(StatementKind::Sync))
    }
}

pub(crate) fn call_of(kernel: &Kernel, arguments: impl List<Expr>) -> Result<StatementKind> {
    Ok(StatementKind::Call(Call { kernel: kernel.clone(), arguments: operands(arguments)? }.into()))
}

fn opaque(id: &str, regions: impl List<Region>, cost: Option<u64>) -> Result<Opaque> {
    let regions = regions.into_vec().into_iter().map(|region| region.0).collect::<Result<_>>()?;
    Ok(Opaque { name: name(id)?, regions, cost })
}
