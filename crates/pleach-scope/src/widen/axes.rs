//! The rules for subscripts along `auto` axes, and the range that each such axis ends up with.
//!
//! If `t` is written over `0..n` and read over `-1..m`, its axis is `-1..max(n, m, -1)`.

use crate::bounds::{Edge, Side, ceilings, extremes};
use crate::flatten::Ranges;
use crate::{Access, Equation, Program, Subscript};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Exprs, Symbol};
use pleach_kernel::{Axis, Diagnostic};
use pleach_space::{Conjunction, Constraint, Extent, Set};
use rustc_hash::FxHashMap;

/// Among more candidates for a bound than this, none is tested for being redundant.
const MAX_COMPARED: usize = 8;

fn is_auto(program: &Program, array: ArrayId, axis: usize) -> bool {
    !program.is_scalar(array) && program[array].axes[axis] == Axis::Auto
}

/// The depth of the `forall` loop that a subscript follows, and its shift.
fn forall_index(equation: &Equation, subscript: &Subscript) -> Option<(usize, i128)> {
    let Subscript::Affine(form) = subscript else { return None };
    let (Symbol::Index(depth), shift) = form.as_shifted_symbol()? else { return None };
    equation.foralls.iter().any(|loops| loops.contains(&(depth as usize))).then_some((depth as usize, shift))
}

fn refusal(
    program: &Program,
    equation: &Equation,
    access: &Access,
    axis: usize,
    fault: &str,
    remedy: &str,
) -> Diagnostic {
    let array = &program[access.array];
    let message = format!("axis {axis} of `{}` is `auto`, but {fault}", array.name);
    let refusal = equation.refusal(access.span, message, format!("{remedy}, or give the axis explicit bounds"));
    refusal.with_related(array.span, "the temp is declared here")
}

/// For each equation, the depths of the loops along which it writes an `auto` axis, sorted.
pub(super) fn widened_loops(program: &Program, ranges: &Ranges) -> Result<Vec<Vec<usize>>, Diagnostic> {
    let mut loops = vec![Vec::new(); program.equations.len()];
    let mut first_writers = FxHashMap::default();
    for ((equation, loops), ranges) in program.equations.iter().zip(&mut loops).zip(ranges) {
        for access in &equation.accesses {
            for axis in (0..access.subscripts.len()).filter(|&axis| is_auto(program, access.array, axis)) {
                let refuse = |fault, remedy| refusal(program, equation, access, axis, fault, remedy);
                let subscript = &access.subscripts[axis];
                if !access.mode.writes() {
                    if matches!(subscript, Subscript::Affine(_)) {
                        continue;
                    }
                    return Err(refuse(
                        "the subscript of this read is not affine",
                        "read at a sum of indices and sizes",
                    ));
                }
                let Some((depth, 0)) = forall_index(equation, subscript) else {
                    return Err(refuse(
                        "the subscript of this write is not a `forall` index",
                        "write at the bare index",
                    ));
                };
                if !matches!(equation.space.intervals[depth].extent, Extent::Affine { .. }) {
                    return Err(refuse("the range of this write's index is not affine", "bound it by sizes alone"));
                }
                let range = ranges[depth].substitute(&|index| as_coordinate(access, index));
                let (first, span) = first_writers.entry((access.array, axis)).or_insert((range.clone(), access.span));
                let is_within = |a: &Set, b| a.intersect(&program.context.clone().into()).is_subset(b);
                if range != *first && !(is_within(&range, first) && is_within(first, &range)) {
                    let remedy = "give all writers one range and narrow this one with `if`";
                    let refusal = refuse("its writers give the index different ranges", remedy);
                    return Err(refusal.with_related(*span, "the first writer"));
                }
                loops.push(depth);
            }
        }
        loops.sort_unstable();
        loops.dedup();
    }
    Ok(loops)
}

/// The coordinate that a write takes from `index`, which lets nests of different depths be compared.
fn as_coordinate(write: &Access, index: Symbol) -> Option<Affine> {
    let axis = write.subscripts.iter().position(|subscript| *subscript == Subscript::Affine(index.into()))?;
    (!index.is_param()).then(|| Symbol::axis(axis).into())
}

/// How far accesses go toward an edge, with distances counted outward: as far as the least of some entry's forms, each
/// with the entry's constant added.
type Reaches = IndexMap<Vec<Affine>, i128>;

/// Turns each declared `auto` axis into a range that holds every access.
pub(super) fn infer(program: &mut Program) -> Result<(), Diagnostic> {
    let mut reaches = FxHashMap::<Edge, Reaches>::default();
    for equation in &program.equations {
        for (position, edge) in extremes(equation, |array, axis| is_auto(program, array, axis)) {
            let access = &equation.accesses[position];
            let subscript @ Subscript::Affine(form) = &access.subscripts[edge.axis] else {
                unreachable!("subscripts along `auto` axes are affine")
            };
            // Room for a neighbour that a condition skips lets vector code load it regardless.
            let condition = access.condition.as_ref().filter(|_| forall_index(equation, subscript).is_none());
            let points = condition.map_or_else(|| equation.domain.clone(), |set| equation.domain.intersect(set));
            for piece in points.pieces() {
                let forms = furthest(piece, form * edge.side.sign());
                if let Some(shift) = forms.first().map(Affine::offset) {
                    let known = reaches.entry(edge).or_default().entry(forms.iter().map(|form| form - shift).collect());
                    known.and_modify(|known| *known = shift.max(*known)).or_insert(shift);
                } else if !piece.intersect(&program.context).is_empty() {
                    let (fault, remedy) =
                        ("sizes alone do not bound this access", "use it in loops with affine bounds");
                    return Err(refusal(program, equation, access, edge.axis, fault, remedy));
                }
            }
        }
    }
    for array in (0..program.declared_arrays).map(ArrayId::new) {
        for axis in (0..program[array].axes.len()).filter(|&axis| is_auto(program, array, axis)).collect_vec() {
            let [starts, ends] = Side::BOTH.map(|side| {
                essential(reaches.remove(&Edge { array, axis, side }).unwrap_or_default(), &program.context)
            });
            program.arrays[array.index()].axes[axis] = range(&mut program.exprs, &starts, &ends, &program.context);
            program.proofs.inferred.insert((array, axis));
        }
    }
    Ok(())
}

/// Forms over the parameters, each of which `form` never exceeds in `piece`.
fn furthest(piece: &Conjunction, form: Affine) -> Vec<Affine> {
    const VALUE: Symbol = Symbol::Axis(0);
    let plain = ceilings(piece, form.clone());
    if !plain.is_empty() {
        return plain.into_vec();
    }
    piece
        .with(Constraint::at_most(VALUE, form))
        .shadow(|symbol| !symbol.is_param() && symbol != VALUE)
        .bounds(VALUE)
        .upper
}

/// The lists of forms of `reaches`, without those that another one always covers.
fn essential(reaches: Reaches, context: &Conjunction) -> Vec<Vec<Affine>> {
    let mut all = reaches
        .into_iter()
        .map(|(forms, shift)| forms.into_iter().map(|form| form + shift).collect_vec())
        .collect_vec();
    let covers = |far: &[Affine], near: &[Affine]| {
        far.iter().all(|far| near.iter().any(|near| context.implies(&Constraint::at_most(near, far))))
    };
    for at in (0..if all.len() <= MAX_COMPARED { all.len() } else { 0 }).rev() {
        if all.iter().enumerate().any(|(other, far)| other != at && covers(far, &all[at])) {
            all.remove(at);
        }
    }
    all
}

fn range(exprs: &mut Exprs, starts: &[Vec<Affine>], ends: &[Vec<Affine>], context: &Conjunction) -> Axis {
    let mut bound = |lists: &[Vec<Affine>], [outer, inner]: [BinaryOp; 2], to_bound: fn(&Affine) -> Affine| -> ExprId {
        let mut parts = Vec::new();
        for forms in lists {
            let forms = forms.iter().map(|form| exprs.from_affine(&to_bound(form))).collect_vec();
            parts.extend(exprs.fold(inner, forms));
        }
        exprs.fold(outer, parts).unwrap_or_else(|| exprs.int(0))
    };
    let lo = bound(starts, [BinaryOp::Min, BinaryOp::Max], |form| -form);
    let hi = bound(ends, [BinaryOp::Max, BinaryOp::Min], |form| form + 1);
    let is_ordered = starts.iter().cartesian_product(ends).take(MAX_COMPARED).any(|pair| {
        matches!((&pair.0[..], &pair.1[..]), ([start], [end]) if context.implies(&Constraint::at_most(-start, end + 1)))
    });
    Axis::Range { lo, hi: if is_ordered { hi } else { exprs.binary(BinaryOp::Max, hi, lo) } }
}
