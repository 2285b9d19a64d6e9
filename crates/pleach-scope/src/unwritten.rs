//! The refusal of a read of a `temp` or `out` element that no earlier statement can have written.
//!
//! After `forall i in 0..n { w[i] = 1 }`, the statement `forall i in 0..n { o[i] = w[i-1] }` is refused: whenever it
//! runs it reads `w[-1]`. A read of `w[i]` for `i in 0..m` passes, since the sizes decide, and so does a read under a
//! mask unless none of its instances can see a write.

use crate::dataflow::unserved;
use crate::relation::{Footprint, Touch, eliminate};
use crate::witness::value_at;
use crate::{AccessId, EquationId, Program, Scope};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_kernel::{Diagnostic, Role};
use pleach_space::{Constraint, GaveUp, Point, Set};

impl Scope<'_> {
    /// Refuses an equation for a read that finds an element unwritten at every size where it runs.
    pub(crate) fn check_written(&self, equation: EquationId) -> Result<(), Diagnostic> {
        let program = self.program;
        let mut stencils = IndexMap::<_, Vec<AccessId>>::new();
        for (read, access) in program.accesses(equation) {
            let starts_unwritten = matches!(program[access.array].role, Role::Temp | Role::Out);
            if access.mode.reads() && starts_unwritten && !program.is_scalar(access.array) && !self.is_served(read) {
                let shape = program.affine_subscripts(read).map(|forms| forms.iter().map(|f| f.terms()).collect_vec());
                let key = shape.filter(|_| program.is_exact(read)).ok_or(read);
                stencils.entry((access.array, &access.condition, key)).or_default().push(read);
            }
        }
        for reads in stencils.values() {
            let hull_is_written = || matches!(self.unwritten(reads), Ok(None));
            if reads.len() > 2 && hull_is_written() {
                continue;
            }
            for &read in reads {
                if let Ok(Some(point)) = self.unwritten(&[read]) {
                    return Err(program.unwritten_read(read, &point));
                }
            }
        }
        Ok(())
    }

    /// The cheap reasons to accept a read.
    fn is_served(&self, read: AccessId) -> bool {
        let program = self.program;
        let meets =
            |write: AccessId, level| self.may_overlap(write, read, program.order(write.equation, read.equation, level));
        let writes = self.writes(program[read].array);
        let (earlier, later) = writes.split_at(writes.partition_point(|write| write.equation < read.equation));
        if program.is_exact(read) {
            earlier.iter().rev().any(|&write| self.covers(write, read))
        } else {
            let mut writes = earlier.iter().rev().chain(later);
            writes.any(|&write| program.levels(write.equation, read.equation).rev().any(|level| meets(write, level)))
        }
    }

    /// An unwritten element in the hull of `reads`, if there is one at every size where they run.
    fn unwritten(&self, reads: &[AccessId]) -> Result<Option<Point>, GaveUp> {
        let program = self.program;
        let mut open = program.hull(reads)?;
        let sizes = |points: &Set| eliminate(points.clone(), |symbol| !symbol.is_param());
        let all = open.points.clone();
        for (write, level) in reads.iter().flat_map(|&read| self.earlier_writes(read)).unique() {
            open.points = unserved(&open.points, program.feeding(write, level, reads[0], &open, Touch::Maybe)?)?;
            if open.points.pieces().is_empty() {
                return Ok(None);
            }
        }
        let served_sizes = sizes(&all)?.subtract(&sizes(&open.points)?)?;
        if served_sizes.sample()?.is_some() { Ok(None) } else { open.points.sample() }
    }
}

impl Program {
    /// The box around reads of one equation whose subscripts differ by constants.
    fn hull(&self, reads: &[AccessId]) -> Result<Footprint, GaveUp> {
        let Footprint { mut points, mut coordinates } = self.footprint(reads[0])?;
        let all = reads.iter().filter_map(|&read| self.affine_subscripts(read)).collect_vec();
        for (axis, coordinate) in coordinates.iter_mut().enumerate() {
            let ends = all.iter().map(|forms| forms[axis]).minmax_by_key(|form| form.offset()).into_option();
            if let Some((first, last)) = ends.filter(|(first, last)| first != last) {
                *coordinate = Symbol::axis(axis).into();
                points = points.with(Constraint::at_most(first, &*coordinate));
                points = points.with(Constraint::at_most(&*coordinate, last));
            }
        }
        Ok(Footprint { points, coordinates })
    }

    fn unwritten_read(&self, read: AccessId, point: &Point) -> Diagnostic {
        let (array, equation) = (&self[self[read].array], &self[read.equation]);
        let name = &array.name;
        let mut message = format!("`{name}` is read where no earlier statement can have written it");
        let coordinate = |form: &Affine| form.evaluate(&|symbol| value_at(point, symbol));
        let element = self.affine_subscripts(read).and_then(|forms| forms.into_iter().map(coordinate).collect());
        if let Some(element) = element.filter(|element: &Vec<i128>| !element.is_empty()) {
            message += &format!(": `{name}[{}]`", element.iter().format(", "));
            if equation.depth() > 0 {
                message += &format!(" at {}", self.show_instance(read.equation, point, Symbol::index));
            }
            message += &self.show_sizes(point);
        }
        let remedy = match array.role {
            Role::Out => "write the element first, or declare the array `inout` to read the caller's values",
            _ => "write the element first, with 0 if a zero is meant",
        };
        Diagnostic::new(self[read].span, message, remedy)
            .with_related(array.span, format!("`{name}` is declared here"))
            .with_origin(equation.origin.as_deref())
    }
}
