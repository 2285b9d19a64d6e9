//! Expansion: some uses of a temp move to a temp of their own, with more axes.
//!
//! In `for i { s = 0; for k { s += a[i, k] }; b[i] = s }` the iterations of `i` conflict only because they reuse `s`.
//! With `s[i]` they may run in any order (Feautrier, "Array expansion", 1988).

use crate::{EquationId, Obstacle, Program, Scope, Subscript};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Direction, ExprId, Exprs, Node, Rewritten, Symbol};
use pleach_kernel::Axis;
use pleach_space::{Conjunction, Extent, Interval};

/// For each equation that an edit changed, what became of its expressions.
pub type Edits = IndexMap<EquationId, Rewritten>;

/// A plan to move the uses of a temp in some equations to a new temp.
#[derive(Clone, Debug)]
pub struct Expansion {
    /// The old temp.
    pub temp: ArrayId,
    /// The equations, each with its subscripts along the new axes.
    pub subscripts: IndexMap<EquationId, Vec<Affine>>,
    /// How many of the old axes stand before the new ones.
    pub position: usize,
}

impl Expansion {
    /// How many axes the new temp has beyond those of the old.
    pub fn added_axes(&self) -> usize {
        self.subscripts.values().next().map_or(0, Vec::len)
    }
}

impl Scope<'_> {
    /// The plan that gives each iteration of a source loop elements of its own in `temp`. The loop holds `equations` and
    /// runs over the index at `depth`. Refused unless the temp is [private](Self::is_private) to it.
    pub fn expansion(&self, temp: ArrayId, equations: &[EquationId], depth: usize) -> Result<Expansion, Obstacle> {
        let program = self.program;
        self.require_private(temp, equations, depth)?;
        let inside = self.accesses(temp).iter().filter(|access| equations.contains(&access.equation));
        let is_outer = |subscript: &Subscript| {
            let is_inner = |symbol| matches!(symbol, Symbol::Index(d) if d as usize >= depth);
            matches!(subscript, Subscript::Affine(form) if form.as_constant().is_none() && !form.mentions(is_inner))
        };
        let outer = inside.clone().map(|&id| program[id].subscripts.iter().take_while(|it| is_outer(it)).count());
        let index = Vec::from_iter(self.is_shared(temp, equations, depth).then(|| Symbol::index(depth).into()));
        let subscripts = inside.map(|access| (access.equation, index.clone())).collect();
        Ok(Expansion { temp, subscripts, position: outer.min().unwrap_or(0) })
    }
}

impl Program {
    /// Carries out a plan, whose legality is the caller's matter. Returns the new temp, which has the old one's
    /// [user name](Self::user_name) and whose new axes hold every subscript. A refusal changes no equation.
    pub fn expand(&mut self, plan: &Expansion) -> Result<(ArrayId, Edits), Obstacle> {
        let &Expansion { temp, ref subscripts, position } = plan;
        if subscripts.keys().flat_map(|&id| &self[id].accesses).any(|it| it.array == temp && it.element.is_none()) {
            return Err(self.obstacle(temp, "is used by the caller's code, which expects it as it was declared"));
        }
        let count = plan.added_axes();
        let added = (0..count).map(|axis| self.axis_around(subscripts.iter().map(|(&id, forms)| (id, &forms[axis]))));
        let Some(added) = added.collect::<Option<Vec<_>>>() else {
            return Err(self.obstacle(temp, "would need an axis for a loop whose bounds only a run can tell"));
        };

        let (old, stem) = (self[temp].clone(), self.user_name(temp));
        let kin = (0..self.arrays.len()).filter(|&other| self.user_name(ArrayId::new(other)) == stem).count();
        let axes = [&old.axes[..position], &added, &old.axes[position..]].concat();
        let new = self.add_temp(format!("{stem}.{kin}"), old.ty, axes, old.span);
        let moved = |axis: usize| if axis < position { axis } else { axis + count };
        let mut order = old.layout.order.iter().copied().map(moved).collect_vec();
        order.splice(position..position, position..position + count);
        self.arrays[new.index()].layout.order = order;
        self.proofs.inherit(temp, new, moved);
        self.proofs.inferred.extend((position..position + count).map(|axis| (new, axis)));

        let edit = |(&id, forms): (&EquationId, &Vec<Affine>)| {
            let added = forms.iter().map(|form| self.exprs.from_affine(form)).collect_vec();
            let redirect = |exprs: &mut Exprs, node: ExprId| match exprs[node].clone() {
                Node::Load(array, was) if array == temp => {
                    exprs.load(new, [&was[..position], &added, &was[position..]].concat(), old.ty)
                }
                _ => node,
            };
            (id, self.edit(id, Rewritten::default(), redirect))
        };
        Ok((new, subscripts.iter().map(edit).collect()))
    }

    /// Gives an equation innermost loops of its own, with these names where they are free, and keeps the instances
    /// that lie `within`. None if that leaves a new index unbounded; the program is then of no further use.
    pub fn repeat<'a>(
        &mut self,
        id: EquationId,
        names: impl Iterator<Item = &'a str>,
        within: &Conjunction,
    ) -> Option<()> {
        self.equations[id.index()].domain = self[id].domain.intersect(&within.clone().into());
        for (name, stamp) in names.zip(self.fresh_stamps()) {
            let index = Symbol::index(self[id].depth()).into();
            let Axis::Range { lo, hi } = self.axis_around([(id, &index)].into_iter())? else { return None };
            let intervals = &mut self.equations[id.index()].space.intervals;
            let is_free = |name: &String| intervals.iter().all(|other| other.name != *name);
            intervals.push(Interval {
                name: std::iter::successors(Some(name.to_owned()), |name| Some(format!("{name}_"))).find(is_free)?,
                stamp,
                extent: Extent::Affine { lo, hi, step: 1 },
                offsets: (0, 0),
                direction: Direction::Ascending,
                sub_iterators: Vec::new(),
            });
        }
        self.refresh(id);
        Some(())
    }

    /// Rewrites the expressions of an equation, as [`Exprs::rewrite`] does, and collects its accesses anew.
    pub(crate) fn edit(
        &mut self,
        id: EquationId,
        mut done: Rewritten,
        replace: impl Fn(&mut Exprs, ExprId) -> ExprId,
    ) -> Rewritten {
        self.equations[id.index()].map_exprs(|root| self.exprs.rewrite(root, &mut done, &replace));
        self.refresh(id);
        done
    }

    /// An axis that holds the values of each form at the instances of its equation.
    fn axis_around<'a>(&mut self, forms: impl Iterator<Item = (EquationId, &'a Affine)>) -> Option<Axis> {
        let distinct = forms.unique_by(|&(id, form)| (&self[id].domain, form));
        let ranges = distinct.map(|(id, form)| self[id].ranges_of(form)).collect::<Option<Vec<_>>>()?;
        let (firsts, ends): (Vec<_>, Vec<_>) = ranges.into_iter().flatten().map(|(a, b)| (a, b + 1)).unzip();
        let mut extreme = |mut forms: Vec<Affine>, op| {
            forms.sort();
            if op == BinaryOp::Max {
                forms.reverse();
            }
            forms.dedup_by(|a, b| a.terms() == b.terms());
            let forms = forms.iter().map(|form| self.exprs.from_affine(form)).collect_vec();
            self.exprs.fold(op, forms).unwrap_or_else(|| self.exprs.int(0))
        };
        Some(Axis::Range { lo: extreme(firsts, BinaryOp::Min), hi: extreme(ends, BinaryOp::Max) })
    }
}
