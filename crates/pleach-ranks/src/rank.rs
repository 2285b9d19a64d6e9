//! Makes a rank's program from the global one and its proved plans.
//!
//! ```text
//! for t { forall x in 0..n { u[t+1, x] = u[t, x-1] } }
//!     =>     for t { start u[t]; forall x in a+1..b { … }; finish u[t]; forall x in a..a+1 { … } }
//! ```
//!
//! With a second plan the program has both forms, under a condition on the sizes that all ranks agree on.

use crate::block::Block;
use crate::grid::{Grid, outside};
use crate::held::hold;
use crate::plan::{Combine, Exchange, Plan, Ranges};
use crate::reach::Reach;
use crate::rounds::{Rounds, round};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, Type};
use pleach_kernel::{Axis, Effect, Opaque, Region, Role, Span};
use pleach_scope::ranks::{Collective, Patch, Ranks, Side, Transfer};
use pleach_scope::{Action, Equation, EquationId, Guard, GuardId, Program};
use pleach_space::{Conjunction, Constraint, Set, Stamp};
use std::sync::Arc;

/// The equations of a rank's program in the making.
pub struct Builder<'a> {
    pub grid: Grid<'a>,
    pub block: Block,
    status: ArrayId,
    pub equations: Vec<Equation>,
    transfers: IndexMap<String, Transfer>,
    stamps: Box<dyn Iterator<Item = Stamp>>,
    guards: Box<dyn Iterator<Item = GuardId>>,
}

/// The program that each rank runs.
pub fn program(grid: Grid, shallow: &Plan, rounds: Option<Rounds>) -> Program {
    let mut block = Block::new(grid);
    let state = block.argument("ranks.state".into());
    let status = block.program.add_temp("ranks.status".into(), Type::I64, Vec::new(), Span::default());
    let (stamps, guards) = (Box::new(grid.program.fresh_stamps()), Box::new(grid.program.fresh_guards()));
    let mut builder =
        Builder { grid, block, status, equations: Vec::new(), transfers: IndexMap::new(), stamps, guards };
    for (cut, dimension) in grid.dimensions.iter().enumerate() {
        builder.block.require_fit(cut, dimension, shallow.least(grid, cut));
    }
    let deep = rounds.as_ref().map(|rounds| rounds.choice(grid, &mut builder.block));
    let is_deep = deep.map_or(Conjunction::empty(), |deep| Conjunction::universe().with(Constraint::less(0, deep)));
    let is_deep = is_deep.to_expr(&mut builder.block.program.exprs);
    let wider = rounds.as_ref().map_or(shallow, |rounds| rounds.plan);
    let shares = hold(grid, &mut builder.block, [shallow, wider].map(|plan| plan.ghosts(grid)), is_deep);

    builder.form(shallow, deep.map(|deep| Constraint::at_most(deep, 0)));
    if let Some(deep) = deep {
        builder.form(wider, Some(Constraint::less(0, deep)));
    }
    let Builder { block: Block { mut program, edges, .. }, equations, transfers, .. } = builder;
    for patch in transfers.values().flat_map(|transfer| &transfer.boxes) {
        let role = &mut program.arrays[patch.array.index()].role;
        *role = if *role == Role::In { Role::InOut } else { *role };
    }
    program.equations = equations;
    let cuts = edges.into_iter().map(|edges| edges.cut).collect();
    program.ranks = Some(Arc::new(Ranks { cuts, state, status, shares, transfers }));
    program.equation_ids().for_each(|id| program.refresh(id));
    program.rename();
    program
}

impl Builder<'_> {
    /// Adds the whole program as one plan runs it, at these sizes.
    fn form(&mut self, plan: &Plan, sizes: Option<Constraint>) {
        let (start, count) = (self.equations.len(), self.grid.program.equations.len());
        let mut parted = 0..0;
        for position in 0..=count {
            for combine in plan.combines.iter().filter(|it| it.equations.end == position).sorted_by_key(|it| !it.depth)
            {
                self.combine(combine, Collective::Combine(combine.op, combine.cuts), position - 1);
            }
            let Some(equation) = self.grid.program.equations.get(position) else { break };
            for depth in 0..=equation.depth() {
                for exchange in plan.exchanges.iter().filter(|it| it.depth == depth && !it.halos.is_empty()) {
                    self.exchange(plan, exchange, position);
                    if let Some((end, _)) = exchange.interior.filter(|_| exchange.finish == position) {
                        parted = position..end;
                    }
                }
                for combine in plan.combines.iter().filter(|it| (it.equations.start, it.depth) == (position, depth)) {
                    if let Some(op @ (BinaryOp::Add | BinaryOp::Mul)) = combine.op {
                        self.combine(combine, Collective::Reset(op, combine.cuts), position);
                    }
                }
            }
            if !parted.contains(&position) {
                self.statement(plan, EquationId::new(position));
            }
        }
        if let Some(sizes) = sizes {
            self.only_at(start, Conjunction::universe().with(sizes));
        }
    }

    /// Makes the equations from `start` on a form of their own, for these sizes.
    fn only_at(&mut self, start: usize, sizes: Conjunction) {
        self.renumber(start, 0);
        let (id, condition) = (self.guard_id(), sizes.to_expr(&mut self.block.program.exprs));
        for equation in &mut self.equations[start..] {
            equation.domain = equation.domain.intersect(&sizes.clone().into());
            equation.guards.insert(0, Guard { id, depth: 0, condition, set: Some(sizes.clone().into()) });
        }
    }

    pub fn stamp(&mut self) -> Stamp {
        self.stamps.next().expect("stamps do not run out")
    }

    pub fn guard_id(&mut self) -> GuardId {
        self.guards.next().expect("ids do not run out")
    }

    /// Gives the equations from `start` on loops and guards of their own inside the outer `depth` loops.
    pub fn renumber(&mut self, start: usize, depth: usize) {
        let (mut stamps, mut guards) = (IndexMap::new(), IndexMap::new());
        for equation in &mut self.equations[start..] {
            for interval in equation.space.intervals.iter_mut().skip(depth) {
                interval.stamp =
                    *stamps.entry(interval.stamp).or_insert_with(|| self.stamps.next().expect("stamps abound"));
            }
            for guard in equation.guards.iter_mut().filter(|guard| guard.depth >= depth) {
                guard.id = *guards.entry(guard.id).or_insert_with(|| self.guards.next().expect("ids abound"));
            }
        }
    }

    /// Adds what an exchange does before the equation at `position`.
    fn exchange(&mut self, plan: &Plan, exchange: &Exchange, position: usize) {
        let &Exchange { depth, start, finish, interior, ref domain, ref halos } = exchange;
        let transfer = |this: &mut Self, collective| {
            let boxes =
                halos.iter().map(|it| this.patch(it.array, &it.ranges, Some(it.widths), it.directions)).collect();
            let round = plan
                .deep
                .iter()
                .find(|deep| depth == 1 && deep.equations.start == position)
                .map(|deep| round(this.grid, &this.block, plan, deep));
            this.sync(Transfer { collective, boxes, round }, position, depth, domain);
        };
        if (start, finish, interior) == (position, position, None) {
            return transfer(self, Collective::Exchange);
        }
        if start == position {
            transfer(self, Collective::Start);
        }
        if finish != position {
            return;
        }
        let Some((end, margin)) = interior else { return transfer(self, Collective::Finish) };
        self.interior(plan, finish..end, depth, margin);
        transfer(self, Collective::Finish);
        self.rim(plan, finish..end, depth, margin);
    }

    fn combine(&mut self, combine: &Combine, collective: Collective, model: usize) {
        let boxes = vec![self.patch(combine.array, &combine.ranges, None, 0)];
        self.sync(Transfer { collective, boxes, round: None }, model, combine.depth, &combine.domain);
    }

    fn patch(&mut self, array: ArrayId, ranges: &Ranges, widths: Option<Reach>, directions: u32) -> Patch {
        let mut side = |(axis, range): (usize, &Option<(Affine, Affine)>)| {
            let ghosts = self.grid.cut_of(array, axis).zip(widths).map(|(cut, widths)| (cut, widths.0[cut]));
            let range = match (ghosts, range) {
                (Some((cut, _)), _) => {
                    let [lo, hi] = self.block.edges[cut].own(self.grid.dimensions[cut].wraps(array));
                    (self.block.expr(lo), self.block.expr(hi))
                }
                (_, Some((lo, hi))) => (self.block.expr(lo), self.block.expr(hi)),
                _ => self.block.program.arrays[array.index()].axes[axis].stored(&mut self.block.program.exprs),
            };
            Side { range, ghosts }
        };
        Patch { array, sides: ranges.iter().enumerate().map(&mut side).collect(), directions }
    }

    /// Adds a sync in the outer `depth` loops of the equation at `model`. Along split axes it claims all that is held.
    fn sync(&mut self, transfer: Transfer, model: usize, depth: usize, domain: &Set) {
        let (model, program) = (&self.grid.program.equations[model], &mut self.block.program);
        let claim = |patch: &Patch| {
            let held = |(axis, side): (usize, &Side)| match (side.ghosts, program[patch.array].axes[axis]) {
                (Some(_), Axis::Range { lo, hi }) => (lo, hi),
                _ => side.range,
            };
            (patch.array, patch.sides.iter().enumerate().map(held).collect_vec())
        };
        let claims = transfer.boxes.iter().map(claim).chain([(self.status, Vec::new())]).collect_vec();
        let regions = [Effect::Reads, Effect::MayWrite].into_iter().cartesian_product(claims);
        let regions = regions.map(|(effect, (array, ranges))| Region { array, effect, ranges, span: model.span });
        let name = format!("transfer{}", self.transfers.len());
        self.equations.push(Equation {
            name: Some("transfer".into()),
            domain: domain.clone(),
            action: Action::Opaque(Opaque { name: name.clone(), is_sync: true, regions: regions.collect(), cost: 1 }),
            ..outside(model, depth)
        });
        self.transfers.insert(name, transfer);
    }
}
