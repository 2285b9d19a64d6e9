//! The usual reason why a read finds its element written: one earlier write touches all that it reads.
//!
//! For the write `w[i+1]` and a later read `w[x-1]`, the writing instance must be `i = x - 2`. Put into the writer's
//! domain, that gives the reading instances which are served. No variable is eliminated, so this costs next to nothing.

use crate::{AccessId, Meeting, Program, Scope, Subscript};
use pleach_expr::{Affine, Symbol};
use pleach_kernel::Axis;
use pleach_space::{Conjunction, Constraint, Set};

impl Scope<'_> {
    /// Whether an earlier equation's write, if it runs, plainly touches all that `read` does, in the same iteration of
    /// their shared loops.
    pub(crate) fn covers(&self, write: AccessId, read: AccessId) -> bool {
        self.served_by(write, read).is_some_and(|served| {
            let wanted = self.program.instances(read).intersect(&self.program.in_bounds(read).into());
            wanted.pieces().iter().all(|wanted| served.pieces().iter().any(|served| wanted.is_subset(served)))
        })
    }

    /// The points of the read's footprint that `write` serves, if the subscripts name one writing instance for each.
    fn served_by(&self, write: AccessId, read: AccessId) -> Option<Set> {
        let program = self.program;
        let shared = program.shared_loops(write.equation, read.equation);
        self.gaps(write, read, Meeting::within(shared))?;
        let coordinates = program.coordinates(read);
        let axes = program.affine_subscripts(write)?.into_iter().zip(&coordinates);
        let solve = |depth| {
            let index = Symbol::index(depth);
            let along = |(written, read): (&Affine, &Affine)| {
                written.as_shifted_symbol().filter(|shifted| shifted.0 == index).map(|(_, shift)| read - shift)
            };
            if depth < shared { Some(index.into()) } else { axes.clone().find_map(along) }
        };
        let instance: Vec<Affine> = (0..program[write.equation].depth()).map(solve).collect::<Option<_>>()?;
        let at = |symbol| if let Symbol::Index(depth) = symbol { Some(instance[depth as usize].clone()) } else { None };
        let same_element = axes.clone().all(|(written, read)| written.substitute(&at) == *read);
        same_element.then(|| program.instances(write).substitute(&at))
    }
}

impl Program {
    /// The array's bounds on the coordinates of `read` that are not affine. A run never reads beyond them, so writing
    /// a whole axis covers any subscript.
    pub(crate) fn in_bounds(&self, read: AccessId) -> Conjunction {
        let mut bounds = Vec::new();
        for (number, (subscript, axis)) in self[read].subscripts.iter().zip(&self[self[read].array].axes).enumerate() {
            if let (Subscript::Unknown | Subscript::Related { .. }, &Axis::Range { lo, hi }) = (subscript, axis) {
                bounds.extend(self.exprs.affine(lo).map(|lo| Constraint::at_most(lo, Symbol::axis(number))));
                bounds.extend(self.exprs.affine(hi).map(|hi| Constraint::less(Symbol::axis(number), hi)));
            }
        }
        bounds.into_iter().collect()
    }
}
