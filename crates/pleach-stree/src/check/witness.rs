//! A dependence that a tree breaks, shown at one pair of iterations.
//!
//! ```text
//! `b` at (i = 1) reads the element of `a` that `a` at (i = 0) writes before it when n = 2 (flow dependence)
//! ```

use pleach_expr::{ArrayId, Symbol};
use pleach_kernel::Span;
use pleach_scope::{DependenceKind, EquationId, Mode, Program};
use pleach_space::Point;

/// Two instances that touch one element, or may do so where data decide.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Witness {
    /// Why their order matters.
    pub kind: DependenceKind,
    /// The array's name.
    pub array: String,
    /// The instance that comes first in the source.
    pub earlier: Instance,
    /// The other one.
    pub later: Instance,
    /// The sizes that bear on it. Any value will do for the others.
    pub sizes: Vec<(String, i128)>,
    /// Whether the two surely meet, and not just for all that is known of their subscripts and conditions.
    pub is_exact: bool,
    /// All this as one sentence.
    pub text: String,
}

/// One iteration of one statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// The equation.
    pub equation: EquationId,
    /// The statement's name.
    pub statement: String,
    /// Its place in the kernel's text.
    pub span: Span,
    /// Its indices, outermost first.
    pub indices: Vec<(String, i128)>,
}

impl Witness {
    /// `point` has the first of the `accesses` at `Symbol::Index`, and the second at `Symbol::Peer`.
    pub(super) fn new(program: &Program, array: ArrayId, accesses: [(EquationId, Mode); 2], point: &Point) -> Self {
        let families: [fn(usize) -> Symbol; 2] = [Symbol::index, Symbol::peer];
        let mut ends = [0, 1].map(|end| {
            let ((equation, mode), family) = (accesses[end], families[end]);
            let value = |depth| point.get(&family(depth)).copied().unwrap_or(0);
            let intervals = program[equation].space.intervals.iter().enumerate();
            let indices = intervals.map(|(depth, interval)| (interval.name.clone(), value(depth))).collect();
            let statement = program.statement_name(equation).into_owned();
            let shown = format!("`{statement}` at {}", program.show_instance(equation, point, family));
            (Instance { equation, statement, span: program[equation].span, indices }, mode, shown)
        });
        let [first, second] = accesses.map(|(equation, _)| &program[equation].space);
        ends.sort_by_cached_key(|(instance, ..)| {
            let loops = instance.indices.iter().zip(&first.intervals).take(first.shared_depth(second));
            (loops.map(|((_, value), it)| value * it.direction.sign()).collect::<Vec<_>>(), instance.equation)
        });
        let [(earlier, source, before), (later, sink, after)] = ends;
        let kind = DependenceKind::between(source, sink).next().unwrap_or(DependenceKind::Flow);
        let (does, did) = match kind {
            DependenceKind::Flow => ("reads", "writes"),
            DependenceKind::Anti => ("overwrites", "reads"),
            DependenceKind::Output => ("overwrites", "writes"),
            DependenceKind::Reduction(_) => ("updates", "updates"),
        };
        let is_exact = |&(id, _): &(EquationId, Mode)| {
            let mut own = program[id].accesses.iter().filter(|access| access.array == array);
            own.all(|access| access.certain && access.subscripts.iter().all(|subscript| subscript.is_exact()))
        };
        let is_exact = accesses.iter().all(is_exact);
        let doubt = if is_exact { "" } else { ", as far as sizes can tell" };
        let (array, when) = (program[array].name.clone(), program.show_sizes(point));
        let text = format!(
            "{after} {does} the element of `{array}` that {before} {did} before it{when}{doubt} ({kind} dependence)"
        );
        let sizes = (0..).zip(&program.params);
        let sizes = sizes.filter_map(|(number, it)| Some((it.name.clone(), *point.get(&Symbol::Param(number))?)));
        Self { kind, array, earlier, later, sizes: sizes.collect(), is_exact, text }
    }
}
