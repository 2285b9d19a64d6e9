//! Proves accesses in bounds, or finds the sizes at which they are not.
//!
//! For `a: f64[m]`, the reads `a[i-1]`, `a[i]` and `a[i+1]` over `1 <= i < n` come down to the two extreme ones.
//! Putting the loop's bounds in for `i` settles `a[i-1]`. The integer solver finds that `a[i+1]` leaves the array where
//! `n >= 2 and m <= n`, which becomes a requirement.

use crate::piecewise::operands;
use crate::shortfall::Shortfall;
use crate::{Access, Equation, Program, Requirement, Subscript};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Atom, BinaryOp, Symbol};
use pleach_kernel::{Axis, Diagnostic};
use pleach_space::{Conjunction, Constraint, Relation, Set};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// The most upper bounds of one form that are followed through a nest.
const MAX_CEILINGS: usize = 8;

/// How many requirements that other edges gave are tried as the proof for an access.
const MAX_BORROWED: usize = 16;

/// One end of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Start,
    End,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Start, Self::End];

    /// The sign of a step out of the axis.
    pub fn sign(self) -> i128 {
        if self == Self::Start { -1 } else { 1 }
    }
}

/// One end of one axis of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub array: ArrayId,
    pub axis: usize,
    pub side: Side,
}

/// What is known to be in bounds at all sizes that pass the entry checks. It stays true whatever happens to equations.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proofs {
    /// The axes that were `auto`.
    pub inferred: FxHashSet<(ArrayId, usize)>,
    /// The axes of which a rank holds only a part, as they are over all ranks.
    pub whole: FxHashMap<(ArrayId, usize), Axis>,
    /// For some points and a subscript without its constant, the constant furthest toward an edge that stays inside.
    furthest: FxHashMap<Set, FxHashMap<(Edge, Affine), i128>>,
    /// The sizes that the requirements refuse on account of an edge.
    refused: FxHashMap<Edge, Set>,
}

impl Proofs {
    pub fn is_inferred(&self, array: ArrayId, axis: usize) -> bool {
        self.inferred.contains(&(array, axis))
    }

    /// Takes what is known of `old` for `new`, which has the same axes in the places that `moved` gives.
    pub fn inherit(&mut self, old: ArrayId, new: ArrayId, moved: impl Fn(usize) -> usize) {
        let heir = |edge: &Edge| (edge.array == old).then(|| Edge { array: new, axis: moved(edge.axis), ..*edge });
        let inferred = self.inferred.iter().filter(|it| it.0 == old).map(|it| (new, moved(it.1))).collect_vec();
        self.inferred.extend(inferred);
        let whole = self.whole.iter().filter(|it| it.0.0 == old).map(|(key, &axis)| ((new, moved(key.1)), axis));
        self.whole.extend(whole.collect_vec());
        let refused = self.refused.iter().filter_map(|(edge, sizes)| Some((heir(edge)?, sizes.clone()))).collect_vec();
        self.refused.extend(refused);
        for known in self.furthest.values_mut() {
            let more = known.iter().filter_map(|((edge, form), &far)| Some(((heir(edge)?, form.clone()), far)));
            known.extend(more.collect_vec());
        }
    }

    fn covers(&self, points: &Set, edge: Edge, form: &Affine) -> bool {
        let known = self.furthest.get(points).and_then(|known| known.get(&(edge, form - form.offset())));
        known.is_some_and(|&furthest| form.offset() * edge.side.sign() <= furthest)
    }

    fn record(&mut self, points: &Set, edge: Edge, form: &Affine) {
        if !self.furthest.contains_key(points) {
            self.furthest.insert(points.clone(), FxHashMap::default());
        }
        let known = self.furthest.get_mut(points).expect("it was just added");
        known.insert((edge, form - form.offset()), form.offset() * edge.side.sign());
    }
}

/// Forms over the parameters, each of which `form` never exceeds in `piece`. Asks no solver, and may find none.
pub(crate) fn ceilings(piece: &Conjunction, form: Affine) -> SmallVec<[Affine; 1]> {
    let (mut found, mut open): (_, SmallVec<[Affine; 2]>) = (SmallVec::new(), smallvec![form]);
    let mut branches = 1;
    while let Some(form) = open.pop() {
        let Some((index, coefficient)) = innermost(&form) else {
            found.push(form);
            continue;
        };
        // Adding a multiple of a form that is never negative can only raise the value.
        let raised = piece.constraints().iter().filter_map(|constraint| {
            let (_, unit) = innermost(constraint.form()).filter(|term| term.0 == index && term.1.abs() == 1)?;
            let times = -coefficient * unit;
            (times > 0 || constraint.relation() == Relation::Zero).then(|| constraint.form() * times + &form)
        });
        let before = open.len();
        if let Atom::Symbol(_) = index {
            open.extend(raised.filter(Affine::is_modest).take(MAX_CEILINGS + 1 - branches));
        }
        branches += (open.len() - before).saturating_sub(1);
    }
    found
}

/// The last term that parameters alone do not decide: a floor division if there is one, or else the deepest index.
fn innermost(form: &Affine) -> Option<(&Atom, i128)> {
    let term = form.terms().iter().rfind(|term| term.0.mentions(&|symbol| !symbol.is_param()))?;
    Some((&term.0, term.1))
}

/// Indices that the array surely reaches toward an edge: just one for a declared axis. None if it has no edges.
pub(crate) fn limits(program: &Program, edge: Edge) -> Option<SmallVec<[Affine; 1]>> {
    let whole = program.proofs.whole.get(&(edge.array, edge.axis));
    let &Axis::Range { lo, hi } = whole.unwrap_or(&program[edge.array].axes[edge.axis]) else { return None };
    let (bound, op, inward) = if edge.side == Side::Start { (lo, BinaryOp::Min, 0) } else { (hi, BinaryOp::Max, 1) };
    let parts = operands(&program.exprs, bound, op).into_iter();
    Some(parts.filter_map(|part| Some(program.exprs.affine(part)? - inward)).collect())
}

/// One edge as an access at some points meets it.
struct Approach<'a> {
    program: &'a Program,
    access: &'a Access,
    points: &'a Set,
    edge: Edge,
}

impl Approach<'_> {
    fn subscript(&self) -> &Subscript {
        &self.access.subscripts[self.edge.axis]
    }

    /// By how much the coordinate lies beyond `limit`.
    fn excess(&self, limit: &Affine) -> Affine {
        let coordinate = match self.subscript() {
            Subscript::Affine(form) => form.clone(),
            _ => Symbol::axis(self.edge.axis).into(),
        };
        (coordinate - limit) * self.edge.side.sign()
    }

    /// Whether the loops' bounds alone show that the access stays within `limit`.
    fn is_plainly_inside(&self, limit: &Affine) -> bool {
        let is_inside = |excess: &Affine| excess.as_constant().is_some_and(|excess| excess <= 0);
        self.points.pieces().iter().all(|piece| ceilings(piece, self.excess(limit)).iter().any(is_inside))
    }

    /// The coordinates along an axis, if they bear on this edge. A region that is empty along any axis touches nothing,
    /// but to keep the pieces from multiplying, its other axes count only if they have one.
    fn coordinates(&self, axis: usize) -> Option<&Set> {
        let Subscript::Related { set, .. } = &self.access.subscripts[axis] else { return None };
        (axis == self.edge.axis || (self.access.element.is_none() && set.pieces().len() <= 1)).then_some(set)
    }

    /// The points with the coordinates that they touch, within the context.
    fn touched(&self) -> Set {
        let points = self.points.intersect(&self.program.context.clone().into());
        let sets = (0..self.access.subscripts.len()).filter_map(|axis| self.coordinates(axis));
        sets.fold(points, |touched, set| touched.intersect(set))
    }

    fn outside(&self, limit: &Affine) -> Set {
        self.touched().with(Constraint::less(0, self.excess(limit)))
    }

    fn is_inside(&self) -> bool {
        let proofs = &self.program.proofs;
        match self.subscript() {
            Subscript::Affine(form) if proofs.covers(self.points, self.edge, form) => return true,
            Subscript::Related { .. } if proofs.whole.contains_key(&(self.edge.array, self.edge.axis)) => return false,
            _ => {}
        }
        let Some(limits) = limits(self.program, self.edge) else { return true };
        let others = self.program.requirements.iter().take(MAX_BORROWED).map(|requirement| &requirement.violated);
        let refused = proofs.refused.get(&self.edge).into_iter().chain(others);
        let is_refused = |outside: Set| outside.is_empty() || refused.clone().any(|sizes| outside.is_subset(sizes));
        *self.subscript() != Subscript::Unknown
            && (limits.iter().any(|limit| self.is_plainly_inside(limit))
                || limits.iter().any(|limit| is_refused(self.outside(limit))))
    }

    /// Whether each of the points runs the access on just the coordinates that analysis gives it.
    fn is_decided(&self, equation: &Equation) -> bool {
        if self.access.element.is_some() {
            return self.access.certain && self.subscript().is_exact();
        }
        // A region must fit its array even if the statement may leave it alone.
        let mut axes = self.access.subscripts.iter().enumerate();
        equation.is_certain() && axes.all(|(axis, subscript)| subscript.is_exact() && self.coordinates(axis).is_some())
    }

    /// A refusal that still lacks its remedy, which depends on the other accesses too.
    fn refusal(&self, equation: &Equation, when: &str) -> (Edge, Diagnostic) {
        let (Edge { axis, side, .. }, array) = (self.edge, &self.program[self.edge.array]);
        let verb = if self.access.mode.writes() { "written" } else { "read" };
        let place = if side == Side::Start { "before the start" } else { "past the end" };
        let message = format!("`{}` is {verb} out of bounds, {place} of axis {axis}, {when}", array.name);
        (
            self.edge,
            equation.refusal(self.access.span, message, "").with_related(array.span, "the array is declared here"),
        )
    }
}

/// The halo that an access lacks if the data let it run at all its points, as the changes that would give it.
pub(crate) fn missing_halos(program: &Program, access: &Access, points: &Set) -> Vec<String> {
    let exact = access.subscripts.iter().positions(Subscript::is_exact);
    let declared = exact.filter(|&axis| !program.proofs.is_inferred(access.array, axis));
    let edges = declared.cartesian_product(Side::BOTH).map(|(axis, side)| Edge { array: access.array, axis, side });
    let change = |edge| {
        let approach = Some(Approach { program, access, points, edge }).filter(|it| !it.is_inside())?;
        let mut shortfall = Shortfall::default();
        shortfall.add(&approach.touched(), &approach.excess(limits(program, edge)?.first()?));
        Some(shortfall.change(program, edge))
    };
    edges.filter_map(change).collect()
}

/// Whether `access` is proved to stay in bounds along `axis` at `points`, at all sizes that pass the entry checks.
pub(crate) fn is_inside(program: &Program, access: &Access, axis: usize, points: &Set) -> bool {
    let approach = |side| Approach { program, access, points, edge: Edge { array: access.array, axis, side } };
    Side::BOTH.into_iter().all(|side| approach(side).is_inside())
}

/// The accesses of an equation that come closest to each edge, among those whose subscripts differ by constants only.
pub(crate) fn extremes(equation: &Equation, is_wanted: impl Fn(ArrayId, usize) -> bool) -> Vec<(usize, Edge)> {
    let (mut groups, mut alone) = (IndexMap::<_, [(i128, usize); 2], FxBuildHasher>::default(), Vec::new());
    for (position, access) in equation.accesses.iter().enumerate() {
        for (axis, subscript) in access.subscripts.iter().enumerate() {
            let array = access.array;
            match subscript {
                Subscript::Unknown => {}
                _ if !is_wanted(array, axis) => {}
                Subscript::Affine(form) => {
                    let key = (array, axis, form.terms(), access.certain, &access.condition);
                    let [least, most] = groups.entry(key).or_insert([(form.offset(), position); 2]);
                    (*least, *most) = ((*least).min((form.offset(), position)), (*most).max((form.offset(), position)));
                }
                _ => alone.extend(Side::BOTH.map(|side| (position, Edge { array, axis, side }))),
            }
        }
    }
    let grouped = groups.into_iter().flat_map(|((array, axis, ..), ends)| {
        ends.into_iter().zip(Side::BOTH).map(move |((_, position), side)| (position, Edge { array, axis, side }))
    });
    grouped.chain(alone).collect()
}

/// Finds the requirements, or refuses an access that is out of bounds whenever it runs. Each remedy asks for the halo that
/// all such accesses need at that edge.
pub(crate) fn check(program: &mut Program) -> Result<(), Diagnostic> {
    let mut findings = Findings { proofs: program.proofs.clone(), ..Findings::default() };
    let is_declared = |array: ArrayId, axis: usize| {
        matches!(program[array].axes[axis], Axis::Range { .. }) && !program.proofs.is_inferred(array, axis)
    };
    for equation in &program.equations {
        let mut failures = FxHashMap::default();
        for (position, edge) in extremes(equation, is_declared) {
            let access = &equation.accesses[position];
            let points = access.condition.as_ref().unwrap_or(&equation.domain);
            findings.examine(
                equation,
                &Approach { program, access, points, edge },
                failures.entry(position).or_default(),
            );
        }
    }
    let remedies = |shortfalls: FxHashMap<Edge, Shortfall>| -> FxHashMap<_, _> {
        let remedy =
            |edge, it: Shortfall| format!("{}, or narrow the range or guard the access", it.change(program, edge));
        shortfalls.into_iter().map(|(edge, shortfall)| (edge, remedy(edge, shortfall))).collect()
    };
    if let Some((edge, refusal)) = findings.refusal {
        return Err(Diagnostic { remedy: remedies(findings.always_short)[&edge].clone(), ..refusal });
    }
    let remedies = remedies(findings.sometimes_short);
    let require = |(violated, (edge, refusal))| Requirement {
        violated,
        diagnostic: Diagnostic { remedy: remedies[&edge].clone(), ..refusal },
    };
    program.requirements = findings.requirements.into_iter().map(require).collect();
    program.proofs = findings.proofs;
    Ok(())
}

#[derive(Default)]
struct Findings {
    proofs: Proofs,
    requirements: IndexMap<Set, (Edge, Diagnostic), FxBuildHasher>,
    /// That of the first access that is out of bounds whenever it runs.
    refusal: Option<(Edge, Diagnostic)>,
    always_short: FxHashMap<Edge, Shortfall>,
    sometimes_short: FxHashMap<Edge, Shortfall>,
}

impl Findings {
    /// Settles one approach. `failing` gathers the sizes at which its access crosses any edge.
    fn examine(&mut self, equation: &Equation, approach: &Approach, failing: &mut Set) {
        let &Approach { program, points, edge, .. } = approach;
        let form = approach.subscript().as_affine();
        let is_beside_the_point = self.refusal.as_ref().is_some_and(|refusal| refusal.0 != edge);
        if is_beside_the_point || form.is_some_and(|form| self.proofs.covers(points, edge, form)) {
            return;
        }
        let limit = &limits(program, edge).expect("the axis is a range")[0];
        if !approach.is_plainly_inside(limit) && !approach.outside(limit).is_empty() {
            let (touched, outside, excess) = (approach.touched(), approach.outside(limit), approach.excess(limit));
            let is_decided = approach.is_decided(equation);
            let violated = is_decided.then(|| outside.project_out(|symbol| !symbol.is_param()).ok()).flatten();
            let always_fails = match &violated {
                Some(violated) => {
                    *failing = failing.union(violated);
                    touched.is_subset(failing)
                }
                None => !is_decided && touched.with(Constraint::at_most(&excess, 0)).is_empty(),
            };
            if always_fails && matches!(outside.sample(), Ok(Some(_))) {
                self.refusal.get_or_insert_with(|| approach.refusal(equation, "at every size where the access runs"));
                return self.always_short.entry(edge).or_default().add(&touched, &excess);
            }
            let Some(violated) = violated else { return };
            self.sometimes_short.entry(edge).or_default().add(&touched, &excess);
            let violated = violated.coalesce().gist(&program.context);
            let refused = self.proofs.refused.entry(edge).or_default();
            *refused = refused.union(&violated);
            self.requirements.entry(violated).or_insert_with_key(|violated| {
                approach.refusal(equation, &format!("when {}", violated.show(&|symbol| program.param_name(symbol))))
            });
        }
        if let Some(form) = form {
            self.proofs.record(points, edge, form);
        }
    }
}
