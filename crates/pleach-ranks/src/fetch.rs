//! Fetches a read from the far side of the grid into a temp, of which every rank along the cut then gets a copy.
//!
//! ```text
//! forall y { u[-1, y] = u[n-1, y] }     =>     forall y { far[y] = u[n-1, y] }   forall y { u[-1, y] = far[y] }
//! ```

use crate::grid::{outside, statement, steering};
use crate::halo::flow_depth;
use itertools::Itertools;
use pleach_expr::{Affine, Rewritten, Symbol};
use pleach_kernel::Axis;
use pleach_scope::{AccessId, Action, Equation, EquationId, Mode, Program, Scope};
use pleach_space::{Extent, Interval, IterationSpace};

/// The most indices along the cut that are fetched.
const THICKEST: i128 = 64;

/// The program in which a read takes its value from a temp, unless it spans more than a slab along `axis`.
pub fn fetched(scope: &Scope, read: AccessId, axis: usize) -> Option<Program> {
    let (old, id) = (scope.program(), read.equation);
    let (user, element, forms) = (&old[id], old[read].element?, old.affine_subscripts(read)?);
    let steers = old.exprs.post_order(steering(user, usize::MAX)).contains(&element);
    (old[read].mode == Mode::Read && !steers && old.is_always_in_bounds(read)).then_some(())?;
    let outer = flow_depth(scope, read);
    let moves = |form: &Affine, depth: usize| form.mentions(|symbol| symbol == Symbol::index(depth));
    let kept = (outer..user.depth()).filter(|&depth| forms.iter().any(|form| moves(form, depth))).collect_vec();
    let position = statement(old, id, outer).start;
    // Nothing may come before the test of a `while`.
    (!matches!(old.equations[position].action, Action::Test(_)) || old.equations[position].depth() > outer)
        .then_some(())?;

    let mut program = old.clone();
    let (mut intervals, mut axes, mut subscripts) = (user.space.intervals[..outer].to_vec(), Vec::new(), Vec::new());
    for (&depth, stamp) in kept.iter().zip(old.fresh_stamps()) {
        let (first, last) = user.index_ranges(depth)?.into_iter().all_equal_value().ok()?;
        let (lo, hi) = (program.exprs.from_affine(&first), program.exprs.from_affine(&(&last + 1)));
        let extent = Extent::Affine { lo, hi, step: 1 };
        intervals.push(Interval { stamp, extent, offsets: (0, 0), ..user.space.intervals[depth].clone() });
        // The slab is stored mirrored, so that it does not lie along the cut itself.
        let is_across = moves(forms[axis], depth);
        (!is_across || (&last - &first).as_constant()? < THICKEST).then_some(())?;
        let (lo, hi) = if is_across { (-last, -first + 1) } else { (first, last + 1) };
        axes.push(Axis::Range { lo: program.exprs.from_affine(&lo), hi: program.exprs.from_affine(&hi) });
        subscripts.push(Affine::from(Symbol::index(depth)) * if is_across { -1 } else { 1 });
    }
    let source = &old[old[read].array];
    let temp = program.add_temp(format!("{}.far{}", source.name, old.arrays.len()), source.ty, axes, source.span);
    let renamed = |symbol| Some(Symbol::index(outer + kept.iter().position(|&it| Symbol::index(it) == symbol)?).into());
    let mut load = |array, forms: &mut dyn Iterator<Item = Affine>| {
        let subscripts = forms.map(|form| program.exprs.from_affine(&form)).collect_vec();
        program.exprs.load(array, subscripts, source.ty)
    };
    let target = load(temp, &mut subscripts.iter().map(|form| form.substitute(&renamed)));
    let value = load(old[read].array, &mut forms.iter().map(|form| form.substitute(&renamed)));
    let mut done = Rewritten::from_iter([(element, load(temp, &mut subscripts.into_iter()))]);
    let is_dropped =
        |symbol| matches!(symbol, Symbol::Index(depth) if depth as usize >= outer) && renamed(symbol).is_none();
    let fetch = Equation {
        name: Some("fetch".into()),
        domain: user.domain.project_out(is_dropped).ok()?.substitute(&renamed),
        action: Action::Assign { target, update: None, value },
        space: IterationSpace { intervals },
        ..outside(user, outer)
    };
    program.equations[id.index()].map_exprs(|root| program.exprs.rewrite(root, &mut done, |_, id| id));
    program.refresh(id);
    program.equations.insert(position, fetch);
    program.refresh(EquationId::new(position));
    Some(program)
}
