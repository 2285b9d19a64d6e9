//! Rewrites of the loops around one statement: their order, their directions, their values and their tiles.
//!
//! Each changes the affine functions of loops. Tiling `i` by 32 puts a loop over `i//32` above it, and a wavefront over
//! two such loops turns the first into `i//32 + j//32` (Wolf and Lam, "A loop transformation theory and an algorithm to
//! maximize parallelism", 1991).

use super::find::{LARGEST_NUMBER, MOST_LOOPS};
use super::{Loop, Result, Schedule, Statement, refuse};
use crate::build::fresh_name;
use crate::{Iteration, Kind, Mapping, Node, Path, Sharing};
use itertools::Itertools;
use pleach_cluster::Properties;
use pleach_expr::Affine;

impl Schedule {
    /// The ways to some loops, with nothing but loops between them, each the only child of the one before.
    fn band(&mut self, around: &Statement, names: &[&String]) -> Result<Vec<Path>> {
        let found = self.find(around)?;
        let paths: Vec<Path> = names.iter().map(|name| self.loop_around(&found, name)).try_collect()?;
        let Some((outer, inner)) = paths.iter().minmax_by_key(|path| path.len()).into_option() else {
            refuse!("no loop is named", "name the loops around `{around}` that are to change");
        };
        self.may_reshape(outer)?;
        let between = self.tree.along(inner).take(inner.len()).skip(outer.len()).collect_vec();
        if between.iter().any(|node| node.children.len() > 1) {
            refuse!("these loops around `{around}` are not directly nested", "`distribute` the outer ones first");
        }
        if between.iter().any(|node| matches!(node.kind, Kind::Allocation(_))) {
            refuse!("a temp has its storage between these loops", "reshape loops before giving them storage");
        }
        if between.iter().any(|node| node.iteration().is_none()) {
            self.tree.at(outer).loosen();
            return self.band(around, names);
        }
        // Loops that carry nothing do so in any order. So does one loop in strips, whatever it carries.
        let members = || between.iter().copied().chain(self.tree.node(inner)).filter_map(Node::iteration);
        if !between.is_empty() && members().any(|member| member.properties != Properties::parallel()) {
            (outer.len()..=inner.len())
                .for_each(|at| self.iteration(&inner[..at]).properties = Properties::sequential());
        }
        Ok(paths)
    }

    /// Like [`Self::band`], with no loop named twice.
    fn distinct_band(&mut self, around: &Statement, names: &[String]) -> Result<Vec<Path>> {
        let paths = self.band(around, &names.iter().collect_vec())?;
        if paths.len() < 2 || !paths.iter().all_unique() {
            refuse!("this needs two loops or more, all different", "name each loop once");
        }
        Ok(paths)
    }

    /// The loop at `path`, if it takes its bounds from the domains below, so that it can run over other values.
    fn affine_loop(&mut self, path: &[usize]) -> Result<&mut Iteration> {
        self.may_reshape(path)?;
        let iteration = self.iteration(path);
        if let Iteration { dynamic: Some(_), name, .. } = iteration {
            refuse!("only a run can tell the bounds of the loop `{name}`", "choose a loop with affine bounds");
        }
        Ok(iteration)
    }

    pub(super) fn interchange(&mut self, around: &Statement, names: &[String]) -> Result {
        let paths = self.distinct_band(around, names)?;
        let loops = paths.iter().map(|path| self.iteration(path).clone()).collect_vec();
        for (place, iteration) in paths.iter().sorted_by_key(|path| path.len()).zip(loops) {
            *self.iteration(place) = iteration;
        }
        Ok(())
    }

    pub(super) fn reverse(&mut self, at: &Loop) -> Result {
        let path = self.find_loop(at)?;
        self.may_reshape(&path)?;
        let direction = &mut self.iteration(&path).direction;
        *direction = direction.reversed();
        Ok(())
    }

    /// Adds multiples of other loops to the one at `path`.
    fn add_loops(&mut self, path: &[usize], others: &[(Path, i128)]) -> Result {
        let mut schedule = self.affine_loop(path)?.schedule.clone();
        for (other, factor) in others {
            let Iteration { name, schedule: added, .. } = self.affine_loop(other)?;
            for (id, form) in &mut schedule {
                let Some(term) = added.get(id) else {
                    refuse!("the loop `{name}` does not hold all the statements concerned", "`distribute` first");
                };
                *form = &*form + term * *factor;
            }
        }
        schedule.iter().try_for_each(|(&id, form)| self.check_form(form, self.program[id].depth()))?;
        self.iteration(path).schedule = schedule;
        self.iteration(path).sub_iterators.clear();
        self.tree.at(path).loosen();
        Ok(())
    }

    pub(super) fn skew(&mut self, at: &Loop, by: &str, factor: i64) -> Result {
        let (path, other) = (self.find_loop(at)?, self.find_loop(&Loop::new(at.around.clone(), by))?);
        if path == other {
            refuse!("the loop `{by}` is skewed by itself", "name another loop, usually one around it");
        }
        self.add_loops(&path, &[(other, factor.into())])
    }

    pub(super) fn shift(&mut self, at: &Loop, by: &Affine) -> Result {
        let (equation, path) = (self.equation(&at.around)?, self.find_loop(at)?);
        self.check_form(by, 0)?;
        let form = &self.affine_loop(&path)?.schedule[&equation] + by;
        self.check_form(&form, self.program[equation].depth())?;
        if self.tree.at(&path).equations().filter(|&id| id == equation).count() > 1 {
            let Loop { around, name } = at;
            refuse!("the loop `{name}` holds other parts of `{around}` too", "`distribute` it first");
        }
        self.iteration(&path).schedule[&equation] = form;
        self.tree.at(&path).loosen();
        Ok(())
    }

    pub(super) fn wavefront(&mut self, around: &Statement, names: &[String]) -> Result {
        let paths = self.distinct_band(around, names)?;
        if !paths.is_sorted_by_key(Path::len) {
            refuse!("the loops of a wavefront are not named from the outside in", "`interchange` them first");
        }
        self.unmapped(&paths[1])?;
        let signs = paths.iter().map(|path| self.iteration(path).direction.sign()).collect_vec();
        let others = paths.iter().cloned().zip(signs.iter().map(|sign| sign * signs[0])).skip(1).collect_vec();
        self.add_loops(&paths[0], &others)?;
        self.iteration(&paths[1]).mapping = Mapping::Threads(Sharing::Blocks);
        Ok(())
    }

    pub(super) fn tile(&mut self, around: &Statement, sizes: &[(String, u32)]) -> Result {
        let paths = self.band(around, &sizes.iter().map(|(name, _)| name).collect_vec())?;
        let outermost = paths.iter().min_by_key(|path| path.len()).expect("a band has a loop");
        let mut tiles = Vec::new();
        for (path, &(_, size)) in paths.iter().zip(sizes) {
            tiles.push(self.tiles(path, size, outermost, &tiles)?);
        }
        tiles.into_iter().rev().for_each(|tiles| self.tree.at(outermost).wrap(Kind::Iteration(tiles)));
        Ok(())
    }

    /// A loop over tiles of the one at `path`, which is to stand at `place` beside some `others`.
    fn tiles(&mut self, path: &[usize], size: u32, place: &[usize], others: &[Iteration]) -> Result<Iteration> {
        fn height(node: &Node) -> usize {
            usize::from(node.iteration().is_some()) + node.children.iter().map(height).max().unwrap_or(0)
        }
        if !(1..=LARGEST_NUMBER).contains(&size.into()) {
            refuse!("a tile cannot have the size {size}", "choose one from 1 to {LARGEST_NUMBER}");
        }
        let points = self.affine_loop(path)?.clone();
        let (above, node) = (self.tree.along(place).take(place.len()), self.tree.node(place).expect("it was found"));
        let above = above.filter_map(Node::iteration).chain(others).collect_vec();
        if above.len() + height(node) >= MOST_LOOPS {
            refuse!("a statement would be in more than {MOST_LOOPS} loops", "tile fewer of them");
        }
        let taken = above.into_iter().chain(node.descendants().filter_map(Node::iteration)).collect_vec();
        let name = fresh_name(&format!("{}_tile", points.name), |name| taken.iter().any(|it| it.name == name));
        let schedule = points.schedule.iter().map(|(&id, form)| (id, form.floor_div(size.into()))).collect();
        Ok(Iteration { properties: points.properties, ..Iteration::new(name, schedule, points.direction) })
    }

    pub(super) fn unroll_and_jam(&mut self, at: &Loop, size: u32) -> Result {
        fn jam(node: &mut Node, points: &Iteration) {
            node.children.iter_mut().for_each(|child| jam(child, points));
            if matches!(node.kind, Kind::Expressions(_)) {
                node.wrap(Kind::Iteration(points.clone()));
                node.prune();
            }
        }
        let path = self.find_loop(at)?;
        self.unmapped(&path)?;
        let mut tiles = self.tiles(&path, size, &path, &[])?;
        tiles.properties = Properties::sequential();
        tiles.packs = std::mem::take(&mut self.iteration(&path).packs);
        self.tree.at(&path).loosen();
        let points = Iteration { mapping: Mapping::Unrolled, ..std::mem::replace(self.iteration(&path), tiles) };
        jam(self.tree.at(&path), &points);
        Ok(())
    }
}
