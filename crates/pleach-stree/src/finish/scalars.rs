//! Stores each scalar in the loop that lets it drop most axes, among those in one iteration of which each value lives.
//!
//! ```text
//! for i { for j { s; a } }  =>  one element     for i { for j { s }  for j { a } }  =>  a row for each i
//! ```

use super::{Site, settled};
use crate::{Buffer, Kind, Node, Path, ScheduleTree, Stored};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{ArrayId, Symbol};
use pleach_scope::Program;

/// A leaf that uses a scalar, and the way to each loop around it.
type User<'a> = (&'a Site<'a>, &'a [Path]);

impl ScheduleTree {
    pub(crate) fn place_scalars(&mut self, program: &Program) {
        let scalars = |id| program.accesses(id).map(|(_, access)| access.array).filter(|&it| program.is_scalar(it));
        if self.root.equations().flat_map(scalars).next().is_none() {
            return;
        }
        let (sites, mut loops) = (self.schedules(), Vec::new());
        find_loops(&self.root, &mut Path::new(), &mut Vec::new(), &mut loops);
        let mut users = IndexMap::<ArrayId, Vec<User>>::new();
        for (site, loops) in sites.iter().zip(&loops) {
            scalars(site.0.equation).unique().for_each(|array| users.entry(array).or_default().push((site, loops)));
        }
        let homes = users.iter().map(|(&array, users)| home(program, array, users)).into_group_map();
        // From the last path to the first, so that a new node is on no way that is still to be taken.
        for (path, buffers) in homes.into_iter().sorted_by(|a, b| b.0.cmp(&a.0)) {
            match self.at(&path) {
                Node { kind: Kind::Allocation(temps), .. } => temps.extend(buffers),
                node => node.interpose(Kind::Allocation(buffers)),
            }
        }
    }
}

/// For each leaf in order, the ways to the loops around it.
fn find_loops(node: &Node, path: &mut Path, around: &mut Vec<Path>, found: &mut Vec<Vec<Path>>) {
    let depth = around.len();
    match &node.kind {
        Kind::Expressions(leaves) => found.extend(leaves.iter().map(|_| around.clone())),
        Kind::Iteration(_) => around.push(path.clone()),
        _ => {}
    }
    for (position, child) in node.children.iter().enumerate() {
        path.push(position);
        find_loops(child, path, around, found);
        path.pop();
    }
    around.truncate(depth);
}

/// The way to the loop, or to the root, under which a scalar is stored.
fn home(program: &Program, array: ArrayId, users: &[User]) -> (Path, Buffer) {
    let (rank, ((_, forms), loops)) = (program[array].axes.len(), users[0]);
    // A scalar is subscripted by the outer indices, so a loop with one function of those keeps each value to itself.
    let holds_values = |&level: &usize| {
        !forms[level].mentions(|symbol| matches!(symbol, Symbol::Index(depth) if depth as usize >= rank))
            && users.iter().all(|(site, own)| own.get(level) == Some(&loops[level]) && site.1[level] == forms[level])
    };
    let deepest = (0..forms.len()).take_while(holds_values).count();
    let dropped = |depth| {
        let fixed = users.iter().map(|(site, _)| settled(program, site, depth)).collect_vec();
        (0..rank)
            .take_while(|&axis| fixed.iter().all(|own| own.get(axis).is_some_and(|it| *it == fixed[0][axis])))
            .count()
    };
    let most = dropped(deepest);
    let depth = (0..deepest).rev().take_while(|&depth| dropped(depth) == most).last().unwrap_or(deepest);
    (
        depth.checked_sub(1).map_or_else(Path::new, |level| loops[level].clone()),
        Buffer { axes: vec![Stored::Fixed; most], ..Buffer::whole(array) },
    )
}
