//! Whole passes as steps: flop reduction, clusterization and time tiling. Each builds the tree afresh.

use super::find::LARGEST_NUMBER;
use super::{Illegal, Loop, Result, Rewrite, Schedule, Temps, Threshold, TimeTile, refuse};
use crate::build::fresh_name;
use crate::{Iteration, Kind, Mapping, Node, ScheduleTree, Sharing, Work, check};
use itertools::Itertools;
use pleach_cluster::{
    Choice, Cluster, Freedom, Skew, Skewed, clusterize, hoist_invariants, recognize_updates, reduce_flops,
    share_shifted, with_variants,
};
use pleach_expr::{Affine, BinaryOp, Direction};
use pleach_scope::{EquationId, Program, Scope};
use pleach_space::{Conjunction, Constraint};
use std::sync::{Arc, OnceLock};

/// The part that the statements of a tiled time loop are.
const TILED: &str = "tiled";
/// Fewer steps, or shorter rows, gain nothing from tiles.
const FEWEST_STEPS: i128 = 4;
const SHORTEST_ROW: i128 = 32;
/// A grid of two axes has no strips, so only its tiles of steps keep the threads busy. There must be this many.
const FEWEST_TASKS: i128 = 8;
/// The lists of a time loop's sparse points together take at most one part in this many of the memory that its grid does.
pub const LIST_SHARE: u64 = 8;

pub(super) fn as_written(program: &Program) -> Vec<Cluster> {
    program.equation_ids().map(|id| Cluster::alone(program, id)).collect()
}

/// The steps from which on a loop with a [`Threshold`] takes tiles of these sizes.
pub fn fewest_steps(sizes: &[u32]) -> i128 {
    if let &[steps, _] = sizes { FEWEST_TASKS * i128::from(steps) } else { FEWEST_STEPS }
}

impl Schedule {
    /// Refuses a pass unless only the passes `before` it have been made, and temps inlined.
    fn may_start(&self, pass: &str, before: fn(&Rewrite) -> bool) -> Result {
        if !self.steps.iter().all(|step| before(step) || matches!(step, Rewrite::Inline { .. })) {
            refuse!(
                "`{pass}` would undo the steps before it",
                "start with `simplify`, `cluster` and `tile-time`, in this order"
            );
        }
        if self.clusters().iter().any(|cluster| !cluster.syncs.is_empty()) {
            refuse!("`{pass}` would lose an attached sync", "write it as a statement of the kernel");
        }
        Ok(())
    }

    fn restart(&mut self, clusters: Vec<Cluster>) {
        self.tree = ScheduleTree::unfinished(&self.program, &clusters);
        (self.clusters, self.skews) = (OnceLock::from(Arc::from(clusters)), OnceLock::new());
    }

    /// Drops the clusters, once equations have gone or gained loops.
    pub(super) fn forget_clusters(&mut self) {
        (self.clusters, self.skews) = Default::default();
    }

    pub(super) fn simplify(&mut self, temps: Temps) -> Result {
        self.may_start("simplify", |_| false)?;
        if !self.freedom.reassociate {
            refuse!("`simplify` changes how floats round", "remove it, or allow that");
        }
        let program = Arc::make_mut(&mut self.program);
        recognize_updates(program);
        let budget = |most: Option<u32>| most.map_or(usize::MAX, |most| most as usize);
        hoist_invariants(program, budget(temps.invariants));
        share_shifted(program, budget(temps.shared));
        reduce_flops(program);
        self.restart(as_written(&self.program));
        Ok(())
    }

    pub(super) fn cluster(&mut self) -> Result {
        self.may_start("cluster", |step| matches!(step, Rewrite::Simplify(_)))?;
        self.restart(clusterize(&Scope::new(&self.program), Freedom { reorder: true, ..self.freedom }));
        Ok(())
    }

    /// The time loops that [`Rewrite::TileTime`] can tile straight after [`Rewrite::Cluster`], each with its skew.
    pub fn time_loops(&self) -> Vec<(Loop, &Skew)> {
        let find = || Skew::find(&Scope::new(&self.program), self.clusters(), self.freedom.reassociate);
        let named = |skew: &Skew| self.loop_at(&self.outermost_loop(skew.main())?);
        self.skews.get_or_init(find).iter().filter_map(|skew| Some((named(skew)?, skew))).collect()
    }

    fn outermost_loop(&self, equation: EquationId) -> Option<Vec<usize>> {
        let (mut node, mut path) = (&self.tree.root, Vec::new());
        while node.iteration().is_none() {
            path.push(node.children.iter().position(|child| child.equations().contains(&equation))?);
            node = &node.children[path[path.len() - 1]];
        }
        Some(path)
    }

    pub(super) fn tile_time(&mut self, tiles: &[TimeTile]) -> Result {
        self.may_start("tile-time", |step| matches!(step, Rewrite::Simplify(_) | Rewrite::Cluster))?;
        let (tiles, skews) = self.skews_of(tiles)?;
        // The new program takes the order of the clusters for its source order, so that order is proved first.
        self.prove(self.clusters())?;
        // A loop that may run backward as well may run in any order, as it will once it is folded.
        let folded = skews.iter().flat_map(Skew::folded_loops).collect_vec();
        if !folded.is_empty() {
            let mut turned = self.clusters().to_vec();
            let loops = turned.iter_mut().flat_map(|cluster| &mut cluster.space.intervals);
            loops.filter(|it| folded.contains(&it.stamp)).for_each(|it| it.direction = it.direction.reversed());
            self.prove(&turned)?;
        }
        let mut next = tiles.iter();
        let choose = |program: &mut Program, skew: &Skew| choice(program, skew, next.next().expect("one for each"));
        let (program, skewed) = with_variants(&self.program, self.clusters(), &skews, choose);
        self.program = Arc::new(program);
        self.restart(clusterize(&Scope::new(&self.program), Freedom { reorder: false, ..self.freedom }));
        for (skewed, tile) in skewed.iter().zip(tiles) {
            let path = skewed.forms().keys().find_map(|&id| self.outermost_loop(id)).expect("it is a loop");
            let time = self.tree.at(&path);
            let exchange = skewed.round().map(|(exchange, steps)| (set_apart(time, exchange), steps));
            pipeline(time, skewed, &tile.sizes);
            if let Some((exchange, steps)) = exchange {
                in_rounds(time, exchange, skewed, steps);
            }
        }
        Ok(())
    }

    fn prove(&self, clusters: &[Cluster]) -> Result {
        let tree = ScheduleTree::from_clusters(&self.program, clusters);
        check(&Scope::new(&self.program), &tree, self.freedom.reassociate)
            .map_err(|found| Illegal::of(&self.program, found))
    }

    /// Drops the instances in rounds between exchanges whose results are of no use. This comes after all rewrites, as
    /// those work best on boxes.
    pub fn narrow_rounds(&mut self) {
        let Some(useful) = self.program.ranks.is_some().then(|| self.program.useful()) else { return };
        let program = Arc::make_mut(&mut self.program);
        for (&id, useful) in &useful {
            program.equations[id.index()].domain = program[id].domain.intersect(&useful.clone().into());
            program.refresh(id);
        }
        self.tree.root.edit(&mut |node| {
            let Kind::Expressions(leaves) = &mut node.kind else { return };
            for leaf in leaves {
                useful.get(&leaf.equation).inspect(|&it| leaf.domain = leaf.domain.intersect(&it.clone().into()));
            }
        });
    }

    /// The tiles in the order of their loops, and the skew of each.
    fn skews_of<'a>(&self, tiles: &'a [TimeTile]) -> Result<(Vec<&'a TimeTile>, Vec<Skew>)> {
        let (loops, mut chosen) = (self.time_loops(), Vec::new());
        for tile @ TimeTile { at, sizes, .. } in tiles {
            let (path, name) = (self.find_loop(at)?, &at.name);
            let Some(position) = loops.iter().position(|(other, _)| self.find_loop(other).as_ref() == Ok(&path)) else {
                refuse!(
                    "no skew lets the loop `{name}` be tiled in time",
                    "name an outermost loop of sweeps over a grid of two axes or more, after `cluster`"
                );
            };
            let count = loops[position].1.slopes().len() + 1;
            if sizes.len() != count || sizes.iter().any(|&size| !(1..=LARGEST_NUMBER).contains(&size.into())) {
                refuse!("these sizes do not suit the loop `{name}`", "give {count}, each from 1 to {LARGEST_NUMBER}");
            }
            chosen.push((position, tile));
        }
        if !chosen.iter().map(|it| it.0).all_unique() {
            refuse!("a loop is tiled in time twice", "name each once");
        }
        Ok(chosen
            .into_iter()
            .sorted_by_key(|it| it.0)
            .map(|(position, tile)| (tile, loops[position].1.clone()))
            .unzip())
    }
}

/// When a loop takes its tiled form.
fn choice(program: &mut Program, skew: &Skew, tile: &TimeTile) -> Choice {
    let Some(Threshold { point_bytes, cache_bytes }) = tile.threshold else {
        return Choice { condition: program.exprs.bool(true), facts: Conjunction::universe() };
    };
    let all_trips = |id: EquationId| {
        (0..program[id].depth()).map(|depth| program[id].trips(depth).unwrap_or(0.into())).collect_vec()
    };
    let (grid, lists) = (all_trips(skew.main()), skew.sparse().map(all_trips).collect_vec());
    let facts = [(fewest_steps(&tile.sizes), &grid[0]), (SHORTEST_ROW, &grid[grid.len() - 1])];
    let product = |weight, trips: &[Affine]| Work { trips: trips.to_vec(), weight };
    let footprint = product(point_bytes, &grid[1..]).to_expr(&mut program.exprs);
    let share = LIST_SHARE * lists.len() as u64;
    let lists = lists.iter().map(|list| product(share * (size_of::<i64>() * (list.len() - 1)) as u64, &list[1..]));
    let exprs = &mut program.exprs;
    let condition = lists.chain([product(cache_bytes, &[])]).fold(exprs.bool(true), |all, least| {
        let least = least.to_expr(exprs);
        let exceeds = exprs.binary(BinaryOp::Ge, footprint, least);
        exprs.binary(BinaryOp::And, all, exceeds)
    });
    Choice { condition, facts: facts.into_iter().map(|(least, trips)| Constraint::at_most(least, trips)).collect() }
}

/// Tiles a time loop in steps and along each skewed axis. The tiles along the first axis become the stages of a
/// pipeline, and the others its tasks.
fn pipeline(time: &mut Node, skewed: &Skewed, sizes: &[u32]) {
    time.edit(&mut |node| {
        if let Kind::Expressions(leaves) = &mut node.kind {
            for leaf in leaves {
                (leaf.part, leaf.atomic) = (Some(TILED.into()), skewed.atomic().contains(&leaf.equation));
            }
        }
    });
    let taken = time.descendants().filter_map(Node::iteration).map(|it| it.name.clone()).collect_vec();
    let tasks = Mapping::Threads(Sharing::Pipeline);
    let steps = format!("{}_tile", taken[0]);
    let strips = (2..sizes.len()).map(|axis| ("strip", axis, tasks));
    for (stem, axis, mapping) in
        [(&*steps, 0, tasks)].into_iter().chain(strips).chain([("stage", 1, Mapping::Serial)]).rev()
    {
        let name = fresh_name(stem, |name| taken.iter().any(|other| other == name));
        let schedule = skewed.forms().iter().map(|(&id, forms)| (id, forms[axis].floor_div(sizes[axis].into())));
        time.wrap(Kind::Iteration(Iteration {
            mapping,
            ..Iteration::new(name, schedule.collect(), Direction::Ascending)
        }));
    }
}

/// Takes the first leaf out of a time loop, and gives a copy of the loop that has only that.
fn set_apart(time: &mut Node, exchange: EquationId) -> Node {
    let Kind::Expressions(leaves) = &mut time.children[0].kind else {
        unreachable!("a round starts with its exchange")
    };
    let leaf = Node::new(Kind::Expressions(vec![leaves.remove(0)]), Vec::new());
    if leaves.is_empty() {
        time.children.remove(0);
    }
    let iteration = time.iteration_mut().expect("it is a loop");
    let schedule = iteration.schedule.shift_remove_entry(&exchange).into_iter().collect();
    Node::new(Kind::Iteration(Iteration { schedule, ..iteration.clone() }), vec![leaf])
}

/// Puts a loop over rounds of `steps` around the tiles of a time loop, with the loop of the exchange before them.
fn in_rounds(tiles: &mut Node, exchange: Node, skewed: &Skewed, steps: u32) {
    let name = fresh_name("round", |name| tiles.descendants().filter_map(Node::iteration).any(|it| it.name == name));
    let round = skewed.forms()[0][0].floor_div(steps.into());
    let schedule = exchange.equations().chain(tiles.equations()).map(|id| (id, round.clone())).collect();
    tiles.wrap(Kind::Iteration(Iteration::new(name, schedule, Direction::Ascending)));
    tiles.children.insert(0, exchange);
}
