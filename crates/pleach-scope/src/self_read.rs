//! The refusal of a `forall` statement that reads an element which it may write at another point.
//!
//! `forall i in 1..n { a[i] += a[i-1] }` is refused, and with `step 2` it passes. Data count as free integers, so
//! `a[ix[i]] = 2*a[ix[i]]` is refused, while in `a[first[0] + i]` the offset is the same at both points and cancels.
//! Non-affine arithmetic on indices is beyond the solver, and such a statement is accepted.

use crate::relation::same_slot;
use crate::{AccessId, Meeting, Mode, Program, Scope, Subscript, swap_instances};
use pleach_expr::{Affine, ExprId, Exprs, Node, Symbol, UnaryOp};
use pleach_kernel::Diagnostic;
use pleach_space::{Conjunction, Constraint, Extent, Point};
use rustc_hash::FxHashMap;
use std::cmp::Ordering;

impl Scope<'_> {
    /// Refuses `read` if a `forall` statement that it is part of may write its element at another point.
    pub(crate) fn check_self_read(&self, read: AccessId) -> Result<(), Diagnostic> {
        let program = self.program;
        let foralls = &program[read.equation].foralls;
        let (Some(outermost), Mode::Read) = (foralls.first(), program[read].mode) else { return Ok(()) };
        let shared = |write: &AccessId| program.shared_loops(write.equation, read.equation);
        let in_statement = |write: &&AccessId| shared(write) > outermost.start;
        let writes = self.writes(program[read].array);
        let (before, after) = writes.split_at(writes.partition_point(|&write| write < read));
        for write in before.iter().rev().take_while(in_statement).chain(after.iter().take_while(in_statement)) {
            for depth in foralls.iter().cloned().flatten().take_while(|&depth| depth < shared(write)) {
                for next in [Ordering::Greater, Ordering::Less] {
                    if let Some(point) = self.collision(read, *write, Meeting { depth, next: Some(next) }) {
                        return Err(program.self_read(read, *write, &point));
                    }
                }
            }
        }
        Ok(())
    }

    /// Two points at which the accesses touch one element for some data, if the solver finds them.
    fn collision(&self, read: AccessId, write: AccessId, meeting: Meeting) -> Option<Point> {
        self.gaps(read, write, meeting)?;
        let program = self.program;
        let pairs = self.overlap_at(read, write, meeting).ok()?;
        let pairs = pairs.intersect(&program.data_constraints(read, write, meeting.depth)?.into());
        pairs.sample().ok()?.filter(|_| !program.has_non_affine_domain(read) && !program.has_non_affine_domain(write))
    }
}

impl Program {
    /// What unknown subscripts and a dynamic range add to the overlap of two points that first differ at `depth`. None
    /// if that is not affine even with the data as variables.
    fn data_constraints(&self, read: AccessId, write: AccessId, depth: usize) -> Option<Conjunction> {
        let mut constraints = Conjunction::universe();
        if let Extent::Dynamic { step, .. } = self[read.equation].space.intervals[depth].extent {
            let apart = Affine::from(Symbol::index(depth)) - Symbol::peer(depth);
            constraints.add(Constraint::multiple_of(apart, step.into()));
        }
        let element = |access: AccessId| self[access].element.map(|load| self.exprs[load].operands());
        let Some((reads, writes)) = element(read).zip(element(write)) else { return Some(constraints) };
        // The value of expression `e` is `Local(e)`, or `Local(count + e)` at the second point if it can differ there.
        let count = self.exprs.count() as u32;
        let at_peer = |symbol| match symbol {
            Symbol::Local(id) if mentions_index(&self.exprs, ExprId(id), depth) => {
                Some(Symbol::Local(count + id).into())
            }
            _ => swap_instances(symbol),
        };
        let beyond = |symbol| matches!(symbol, Symbol::Local(id) if !reads_data(&self.exprs, ExprId(id % count)));
        for (axis, (&x, &y)) in reads.iter().zip(&writes).enumerate() {
            if [read, write].iter().any(|&access| self[access].subscripts[axis] == Subscript::Unknown) {
                let apart = linearize(&self.exprs, x) - linearize(&self.exprs, y).substitute(&at_peer);
                if apart.mentions(beyond) {
                    return None;
                }
                constraints.add(same_slot(apart, self.ring_length(self[read].array, axis)));
            }
        }
        Some(constraints)
    }

    /// Whether a guard or bound around the access depends on indices, on no data, and yet is no part of the domain.
    fn has_non_affine_domain(&self, access: AccessId) -> bool {
        let equation = &self[access.equation];
        let masks = equation.guards.iter().filter(|guard| guard.set.is_none()).map(|guard| vec![guard.condition]);
        let bounds = equation.space.intervals.iter().map(|interval| match interval.extent {
            Extent::Dynamic { lo, hi, .. } => vec![lo, hi],
            _ => Vec::new(),
        });
        masks.chain(bounds).any(|exprs| {
            exprs.iter().any(|&expr| mentions_index(&self.exprs, expr, 0))
                && !exprs.iter().any(|&expr| reads_data(&self.exprs, expr))
        })
    }

    fn self_read(&self, read: AccessId, write: AccessId, point: &Point) -> Diagnostic {
        let name = &self[self[read].array].name;
        let (writes, given) = match self.is_exact(read) && self.is_exact(write) {
            true => ("writes", ""),
            false => ("may write", "for some data, "),
        };
        let message = format!(
            "a `forall` statement reads an element of `{name}` that it {writes} at another point: {given}what is read \
             at {} is written at {}{}",
            self.show_instance(read.equation, point, Symbol::index),
            self.show_instance(write.equation, point, Symbol::peer),
            self.show_sizes(point),
        );
        let remedy = "use `for` or `sweep` to visit the points in order, or write to another array";
        Diagnostic::new(self[read].span, message, remedy)
            .with_related(self[write].span, format!("`{name}` is written here"))
            .with_origin(self[read.equation].origin.as_deref())
    }
}

/// An integer expression as an affine form, in which each part `e` that is not affine stands as `Symbol::Local(e)`.
fn linearize(exprs: &Exprs, root: ExprId) -> Affine {
    let mut forms = FxHashMap::<ExprId, Affine>::default();
    for id in exprs.post_order([root]) {
        let form = match exprs[id] {
            Node::Unary(UnaryOp::Neg, a) => Some(-&forms[&a]),
            Node::Binary(op, a, b) => Affine::combine(op, &forms[&a], &forms[&b]),
            Node::Int(_) | Node::Var(_) => exprs.affine(id),
            _ => None,
        };
        forms.insert(id, form.unwrap_or_else(|| Symbol::Local(id.0).into()));
    }
    forms[&root].clone()
}

/// Whether an expression uses the index at `depth` or a deeper one.
fn mentions_index(exprs: &Exprs, root: ExprId, depth: usize) -> bool {
    exprs.any(root, |node| matches!(*node, Node::Var(Symbol::Index(index)) if index as usize >= depth))
}

/// Whether an expression uses an array or a float argument.
fn reads_data(exprs: &Exprs, root: ExprId) -> bool {
    exprs.post_order([root]).into_iter().any(|id| match exprs[id] {
        Node::Var(_) => exprs.ty(id).is_float(),
        ref node => matches!(node, Node::Load(..)),
    })
}
