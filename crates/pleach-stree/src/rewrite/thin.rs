//! Thins a nest whose body walks many rows of memory at once: it becomes several nests, one after the other.
//!
//! ```text
//! for x { for y { for z { a; b; c } } }     =>     for x { for y { for z { part of a } } }  for x { ... a; c }  for x { ... b }
//! ```

use super::{Loop, Result, Schedule, Statement, refuse};
use crate::build::fresh_name;
use crate::{Buffer, Kind, Leaf, Mapping};
use itertools::Itertools;
use pleach_cluster::{Cut, Properties, cut, grouped};
use pleach_expr::ArrayId;
use pleach_scope::{Action, EquationId};
use std::sync::{Arc, OnceLock};

/// A body with more statements stays whole, as each pair of them is weighed.
const MOST_STATEMENTS: usize = 64;
/// The most temps that are cut out of one body.
const MOST_CUTS: usize = 8;

impl Schedule {
    /// The statements of the nest at `path`, if [`Rewrite::Thin`](super::Rewrite::Thin) can take it: its loops are
    /// directly nested, parallel and not yet mapped, and hold assignments to arrays.
    pub fn thinnable(&self, path: &[usize]) -> Option<&[Leaf]> {
        let (node, program) = (self.tree.node(path)?, &self.program);
        let inner = self.tree.node(&[path, &vec![0; node.band().count()]].concat())?;
        let Kind::Expressions(leaves) = &inner.kind else { return None };
        let is_plain = |leaf: &Leaf| {
            let equation = &program[leaf.equation];
            matches!(equation.action, Action::Assign { .. })
                && equation.is_certain()
                && !equation.accesses.iter().any(|access| program.is_scalar(access.array))
        };
        let fits = node.iteration().is_some()
            && node.band().all(|it| it.mapping == Mapping::Serial && it.properties == Properties::parallel())
            && node.band().all(|it| it.packs.is_empty())
            && node.leaves().count() == leaves.len()
            && leaves.len() <= MOST_STATEMENTS
            && leaves.iter().all(is_plain)
            && leaves.iter().map(|leaf| leaf.equation).all_unique();
        fits.then_some(leaves)
    }

    pub(super) fn thin(&mut self, at: &Loop, most: u32) -> Result {
        let path = self.find_loop(at)?;
        if self.thinnable(&path).is_none() {
            let name = &at.name;
            refuse!(
                "the loop `{name}` is no nest of parallel loops around at most {MOST_STATEMENTS} plain assignments",
                "thin a nest after `cluster`, and before its loops are mapped"
            );
        }
        let cuts = (0..MOST_CUTS).map_while(|earlier| self.cut_once(&path, earlier, most)).collect_vec();
        let (position, parent) = path.split_last().expect("the root is no loop");
        let nest = self.tree.node(&path).expect("it was found");
        let body = nest.equations().collect_vec();
        let copy = |group: Vec<EquationId>| {
            let mut copy = nest.clone();
            copy.retain(&|leaf| group.contains(&leaf.equation));
            copy.edit(&mut |node| {
                if let Kind::Expressions(leaves) = &mut node.kind {
                    leaves.sort_by_key(|leaf| group.iter().position(|&id| id == leaf.equation));
                }
            });
            copy
        };
        let nests = grouped(&self.program, &body, &body[..cuts.len()], most).into_iter().map(copy).collect_vec();
        self.tree.at(parent).children.splice(position..=position, nests);
        let around = self.tree.along(parent).positions(|node| node.iteration().is_some()).last();
        cuts.into_iter().try_for_each(|temp| around.map_or(Ok(()), |length| self.confine(&path[..length], temp)))
    }

    /// Moves some terms of the nest at `path` into a new statement, which follows the `earlier` ones that were cut out.
    fn cut_once(&mut self, path: &[usize], earlier: usize, most: u32) -> Option<ArrayId> {
        let leaves = self.thinnable(path)?.to_vec();
        let body = leaves.iter().map(|leaf| leaf.equation);
        let loops = self.loops_to(path).into_iter().chain(self.tree.node(path)?.band());
        let move_alike = loops.into_iter().all(|it| body.clone().map(|id| &it.schedule[&id]).all_equal());
        let are_whole = leaves.iter().all(|leaf| leaf.domain == self.program[leaf.equation].domain);
        if !(self.freedom.reassociate && self.freedom.privatize && move_alike && are_whole) {
            return None;
        }
        let Cut { equation, temp } = cut(Arc::make_mut(&mut self.program), &body.skip(earlier).collect_vec(), most)?;
        let moved = |id: EquationId| EquationId::new(id.index() + usize::from(id >= equation));
        self.tree.root.edit(&mut |node| node.renumber(moved));
        for cluster in self.clusters.get_mut().into_iter().flat_map(Arc::make_mut) {
            cluster.equations.iter_mut().for_each(|id| *id = moved(*id));
            cluster.properties.iter_mut().for_each(|properties| properties.renumber(moved));
        }
        let user = moved(leaves[earlier].equation);
        let name = self.program[user].name.clone();
        Arc::make_mut(&mut self.program).equations[equation.index()].name = name;
        let stem = leaves[earlier].part.as_ref().map_or("cut".into(), |part| format!("{part}_cut"));
        let is_taken = |part: &str| self.find(&Statement { part: Some(part.into()), ..self.statement(user) }).is_ok();
        let part = Some(fresh_name(&stem, is_taken));
        let leaf = Leaf { equation, domain: self.program[equation].domain.clone(), part, atomic: false };
        self.insert_before(user, leaf, earlier);
        if let Kind::Allocation(buffers) = &mut self.tree.root.kind {
            buffers.push(Buffer::whole(temp));
        }
        Some(temp)
    }

    /// Puts a new leaf into the loops and the cluster of `user`, which is at `position` in its body.
    fn insert_before(&mut self, user: EquationId, leaf: Leaf, position: usize) {
        let equation = leaf.equation;
        self.tree.root.edit(&mut |node| match &mut node.kind {
            Kind::Iteration(it) if it.schedule.contains_key(&user) => {
                it.schedule.insert(equation, it.schedule[&user].clone());
                if !it.properties.reductions().is_empty() {
                    it.properties = Properties::sequential();
                }
            }
            Kind::Expressions(leaves) if leaves.iter().any(|it| it.equation == user) => {
                leaves.insert(position, leaf.clone())
            }
            _ => {}
        });
        for cluster in self.clusters.get_mut().into_iter().flat_map(Arc::make_mut) {
            if let Some(position) = cluster.equations.iter().position(|&id| id == user) {
                cluster.equations.insert(position, equation);
            }
        }
        self.skews = OnceLock::new();
    }
}
