//! Sets the whole schedule of some outermost nests, from loops that are written out in full.

use super::find::MOST_LOOPS;
use super::{Item, Result, Schedule, Statement, refuse, sequence};
use crate::{Iteration, Kind, Leaf, Node};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Symbol};
use pleach_scope::EquationId;
use pleach_space::{Extent, Interval};
use std::ops::Range;

impl Schedule {
    pub(super) fn nest(&mut self, items: &[Item]) -> Result {
        let (touched, nests) = (self.nests_around(items), &self.tree.root.children);
        let leaves = nests[touched.clone()].iter().flat_map(Node::leaves);
        let mut unused = leaves.map(|leaf| (self.statement_of(leaf), leaf)).collect();
        let new = self.nodes(items, &mut Vec::new(), &mut unused)?;
        let is_listed = |leaf: &Leaf| !unused.contains_key(&self.statement_of(leaf));
        let (mut kept, mut place) = (Vec::new(), None);
        for (position, child) in touched.clone().zip(&nests[touched.clone()]) {
            if !child.leaves().any(is_listed) {
                kept.push(child.clone());
                continue;
            }
            self.may_reshape(&[position])?;
            for nest in child.clone().loosened().into_iter().flat_map(Node::pieces) {
                if !nest.leaves().any(is_listed) {
                    kept.push(nest);
                } else if let Some(missing) = nest.leaves().find(|leaf| !is_listed(leaf)) {
                    let missing = self.statement_of(missing);
                    refuse!("`{missing}` is in one of these nests and is not listed", "list it, or `distribute` first");
                } else {
                    place = place.or(Some(kept.len()));
                }
            }
        }
        let Some(place) = place else { refuse!("the nest has no statement", "list those of an outermost loop") };
        kept.splice(place..place, new);
        self.tree.root.children.splice(touched, sequence(kept));
        Ok(())
    }

    /// The positions of the outermost nests from just before the first statement of `items` to just after the last.
    fn nests_around(&self, items: &[Item]) -> Range<usize> {
        let (mut open, mut positions) = (items.iter().rev().collect_vec(), Vec::new());
        while let Some(item) = open.pop() {
            match item {
                Item::Loop { body, .. } => open.extend(body.iter().rev()),
                Item::Statement(statement, _) => match self.find(statement) {
                    Ok(found) => positions.push(found.path[0]),
                    Err(_) => break,
                },
            }
        }
        let (first, last) = positions.into_iter().minmax().into_option().unwrap_or_default();
        first.saturating_sub(1)..self.tree.root.children.len().min(last + 2)
    }

    /// The nodes for some items. Their statements leave `unused`, and enter the loops `around`.
    fn nodes(
        &self,
        items: &[Item],
        around: &mut Vec<Iteration>,
        unused: &mut IndexMap<Statement, &Leaf>,
    ) -> Result<Vec<Node>> {
        let node = |item: &Item| match item {
            Item::Loop { name, direction, body } => {
                if around.len() == MOST_LOOPS {
                    refuse!("a statement would be in more than {MOST_LOOPS} loops", "write fewer");
                }
                if around.iter().any(|outer| outer.name == *name) {
                    refuse!("the loop `{name}` is inside another of that name", "rename one");
                }
                if body.is_empty() {
                    refuse!("the loop `{name}` is empty", "remove it");
                }
                around.push(Iteration::new(name.clone(), IndexMap::new(), *direction));
                let children = self.nodes(body, around, unused)?;
                Ok(Node::new(Kind::Iteration(around.pop().expect("it was pushed")), children))
            }
            Item::Statement(statement, forms) => {
                let Some(leaf) = unused.swap_remove(statement) else {
                    self.find(statement)?;
                    refuse!("`{statement}` is listed twice", "`split` it, and list each part once");
                };
                if forms.len() != around.len() {
                    let (loops, values) = (around.len(), forms.len());
                    refuse!("`{statement}` has {values} values for {loops} loops", "give one for each");
                }
                around.iter_mut().zip(forms).try_for_each(|(outer, form)| self.enter(outer, leaf.equation, form))?;
                Ok(leaf.clone().into())
            }
        };
        items.iter().map(node).process_results(|nodes| sequence(nodes))
    }

    /// Gives an equation its value in a loop. A loop over a source index takes over its run-time bounds and ring slots.
    fn enter(&self, iteration: &mut Iteration, id: EquationId, form: &Affine) -> Result {
        self.check_form(form, self.program[id].depth())?;
        if iteration.schedule.insert(id, form.clone()).is_some_and(|other| other != *form) {
            let (name, statement) = (&iteration.name, self.statement(id));
            refuse!("two parts of `{statement}` have different values in the loop `{name}`", "give each its own loop");
        }
        if let Some((Symbol::Index(depth), 0)) = form.as_shifted_symbol() {
            let Interval { extent, sub_iterators, .. } = &self.program[id].space.intervals[depth as usize];
            iteration.dynamic = iteration.dynamic.or(Some(*extent).filter(|it| !matches!(it, Extent::Affine { .. })));
            iteration.sub_iterators = iteration.sub_iterators.iter().merge(sub_iterators).dedup().copied().collect();
        }
        Ok(())
    }
}
