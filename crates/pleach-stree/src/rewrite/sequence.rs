//! Rewrites of the order of statements: splitting an index set, and joining and cutting loops.
//!
//! ```text
//! for i { a }  for j { b }     fuse =>     for i { a; b }     distribute =>     for i { a }  for i { b }
//! ```

use super::{Loop, Result, Schedule, Statement, refuse, sequence};
use crate::build::name_apart;
use crate::{Kind, Leaf, Node};
use itertools::Itertools;
use pleach_space::Conjunction;

/// The most parts of a statement, and the most pieces in the domain of one.
const MOST_PIECES: usize = 64;

impl Schedule {
    pub(super) fn split(&mut self, statement: &Statement, condition: &Conjunction, part: &str) -> Result {
        let found = self.find(statement)?;
        let depth = self.program[found.equation].depth();
        condition.constraints().iter().try_for_each(|constraint| self.check_form(constraint.form(), depth))?;
        let new = Statement { part: Some(part.into()), ..statement.clone() };
        let named = |leaf: &Leaf| (self.program.statement_name(leaf.equation).into(), leaf.part.clone());
        let all = self.parts.get_or_insert_with(|| self.tree.root.leaves().map(named).into_group_map());
        let parts = all.entry(statement.name.clone()).or_default();
        if parts.contains(&new.part) {
            refuse!("there is a part `{new}` already", "choose another name");
        }
        if parts.len() >= MOST_PIECES {
            refuse!("`{statement}` would have more parts than the limit of {MOST_PIECES}", "split it less");
        }
        let Kind::Expressions(leaves) = &mut self.tree.at(&found.path).kind else { unreachable!("a leaf was found") };
        let (old, condition) = (&mut leaves[found.position], condition.clone().into());
        let Some(rest) = old.domain.subtract(&condition).ok().filter(|rest| rest.pieces().len() <= MOST_PIECES) else {
            refuse!("what is left of `{statement}` has more than {MOST_PIECES} pieces", "use a simpler condition");
        };
        parts.push(new.part.clone());
        let new = Leaf { domain: old.domain.intersect(&condition), part: new.part, ..old.clone() };
        old.domain = rest;
        leaves.insert(found.position + 1, new);
        Ok(())
    }

    pub(super) fn fuse(&mut self, first: &Loop, second: &Loop) -> Result {
        let (a, b) = (self.find_loop(first)?, self.find_loop(second)?);
        let common = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
        let is_conditional = |node: &Node| matches!(node.kind, Kind::Conditional(_));
        let is_directly_under = |path: &[usize]| {
            path.len() > common && self.tree.along(path).take(path.len()).skip(common + 1).all(is_conditional)
        };
        if !is_directly_under(&a) || !is_directly_under(&b) {
            refuse!("these are not two loops that stand side by side", "fuse the loops around them first");
        }
        [&a, &b].iter().try_for_each(|path| self.may_reshape(path))?;
        let [kept, added] = [&a, &b].map(|path| self.iteration(path).clone());
        if (kept.dynamic, kept.mapping) != (added.dynamic, added.mapping) {
            refuse!("these loops differ in their run-time bounds or in who runs them", "fuse loops that are alike");
        }
        if added.schedule.iter().any(|(id, form)| kept.schedule.get(id).is_some_and(|other| other != form)) {
            refuse!("two parts of a statement would have different values in one loop", "shift them alike");
        }
        let parent = self.tree.at(&a[..common]);
        let children = std::mem::take(&mut parent.children).into_iter().enumerate();
        let loosen =
            |(at, child): (_, Node)| if at == a[common] || at == b[common] { child.loosened() } else { vec![child] };
        parent.children = sequence(children.flat_map(loosen));

        let (a, b) = (self.find_loop(first)?, self.find_loop(second)?);
        let body = std::mem::take(&mut self.tree.at(&b).children);
        let node = self.tree.at(&a);
        node.children = sequence(std::mem::take(&mut node.children).into_iter().chain(body));
        self.iteration(&a).schedule.extend(added.schedule);
        self.iteration(&a).packs.extend(added.packs);
        name_apart(self.tree.at(&a), &mut Vec::new());
        let parent = self.tree.at(&a[..common]);
        parent.children.remove(b[common]);
        parent.children = sequence(std::mem::take(&mut parent.children));
        Ok(())
    }

    pub(super) fn distribute(&mut self, at: &Loop) -> Result {
        /// Takes away the leaf that `way` leads to and all that follows it, under copies of the nodes above them.
        fn cut(node: &mut Node, way: &[usize]) -> Node {
            if let Kind::Expressions(leaves) = &mut node.kind {
                return Node::new(Kind::Expressions(leaves.split_off(way[0])), Vec::new());
            }
            let later = node.children.split_off(way[0] + 1);
            let first = cut(&mut node.children[way[0]], &way[1..]);
            node.children.retain(|child| child.leaves().next().is_some());
            let mut rest = Node::new(node.kind.clone(), sequence([first].into_iter().chain(later)));
            [node, &mut rest].into_iter().for_each(Node::prune);
            rest
        }
        let (found, path) = (self.find(&at.around)?, self.find_loop(at)?);
        self.may_reshape(&path)?;
        if found.position == 0 && found.path[path.len()..].iter().all(|&child| child == 0) {
            let Loop { around, name } = at;
            refuse!("`{around}` is the first statement of the loop `{name}`", "name the first one of the second half");
        }
        self.tree.at(&path).loosen();
        let found = self.find(&at.around)?;
        let way = found.path[path.len()..].iter().copied().chain([found.position]).collect_vec();
        let rest = cut(self.tree.at(&path), &way);
        let (position, parent) = path.split_last().expect("the root is no loop");
        self.tree.at(parent).children.insert(position + 1, rest);
        Ok(())
    }
}
