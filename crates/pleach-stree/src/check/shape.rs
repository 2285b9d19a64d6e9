//! Every instance runs once, and every node stands where it has a meaning.

use super::outline::{Frame, Outline};
use super::{Result, Violation};
use crate::{Iteration, Kind, Mapping, Node, Sync};
use pleach_expr::{Direction, ExprId, Symbol};
use pleach_kernel::Role;
use pleach_scope::{Action, EquationId, Program};
use pleach_space::{Extent, GaveUp, Set};

/// The leaves of each equation share out its domain.
pub(super) fn check_domains(outline: &Outline) -> Result {
    let program = outline.program;
    for equation in program.equation_ids() {
        let (domain, leaves) = (&program[equation].domain, outline.sites_of(equation).map(|site| &site.leaf.domain));
        if leaves.clone().eq([domain]) {
            continue;
        }
        let forbid = |instances, how| match find_instance(program, equation, instances)? {
            Some(instance) => Err(Violation::Domain { equation, instance, how }),
            None => Ok(()),
        };
        let mut covered = Set::empty();
        for leaf in leaves {
            forbid(leaf.subtract(domain), "but is not in it")?;
            forbid(Ok(leaf.intersect(&covered)), "twice")?;
            covered = covered.union(leaf);
        }
        forbid(domain.subtract(&covered), "nowhere")?;
    }
    Ok(())
}

/// One of some instances of an equation, in the user's names, if there is any at the sizes that the context allows.
pub(super) fn find_instance(
    program: &Program,
    equation: EquationId,
    instances: std::result::Result<Set, GaveUp>,
) -> Result<Option<String>> {
    let point = instances.and_then(|instances| instances.intersect(&program.context.clone().into()).sample());
    let point = point.map_err(|_| Violation::Unproved(equation, equation))?;
    Ok(point.map(|point| program.show_instance(equation, &point, Symbol::index) + &program.show_sizes(&point)))
}

/// Who runs a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Runner {
    /// The caller's thread, with no other work under way.
    Caller,
    /// All threads of a team alike.
    Team,
    /// The threads of a team, as the only child of a threaded loop.
    Band,
    /// The thread that has a task of a pipeline, under this many of its loops: only the loop of stages may follow.
    Task(usize),
    /// That thread at a stage, for which it has yet to wait.
    Stage,
    /// One thread or lane, beside others.
    Worker,
}

/// Teams, singles, threaded loops, syncs and allocations nest as they must.
pub(super) fn check_nesting(outline: &Outline) -> Result {
    fn visit(program: &Program, node: &Node, runner: Runner) -> Result {
        let inner = enter(program, node, runner)
            .map_err(|what| Violation::Nesting { equation: node.equations().next(), what })?;
        node.children.iter().try_for_each(|child| visit(program, child, inner))
    }
    let is_pipelined = |frame: &&Frame| frame.node.iteration().is_some_and(Iteration::is_pipelined);
    let mut pipelined = outline.frames.iter().filter(is_pipelined).peekable();
    while let Some(outer) = pipelined.next() {
        pipelined.next_if(|inner| outer.node.only_child().is_some_and(|child| std::ptr::eq(child, inner.node)));
        // Its threads' progress starts anew only with their team.
        let is_team = |frame: &Frame| frame.depth == outer.depth && matches!(frame.node.kind, Kind::Team(_));
        let holds = |frame: &Frame| frame.node.descendants().any(|node| std::ptr::eq(node, outer.node));
        if outer.depth > 0 && !outline.frames.iter().any(|frame| is_team(frame) && holds(frame)) {
            return Err(Violation::Nesting {
                equation: outer.node.equations().next(),
                what: "a pipeline is in a loop of its team",
            });
        }
    }
    visit(outline.program, outline.frames[0].node, Runner::Caller)
}

/// Who runs the children of `node`.
fn enter(program: &Program, node: &Node, runner: Runner) -> std::result::Result<Runner, &'static str> {
    let require = |holds: bool, inner, what| if holds { Ok(inner) } else { Err(what) };
    let same = if runner == Runner::Band { Runner::Worker } else { runner };
    let (alone, together) = (runner == Runner::Caller, runner == Runner::Team);
    let is_alike = |id: ExprId| !together || program.exprs.is_pure(id);
    let is_vector = |node: &Node| matches!(node.iteration(), Some(Iteration { mapping: Mapping::Vector(_), .. }));
    const SYNC: &str = "a sync is under a team or in a loop that is not serial";
    const CONSUME: &str = "a `consume` is in a loop that is not serial, or in one that has several workers";
    const PIPELINE: &str = "a pipeline is not one or two loops of tasks, a loop of stages and a wait, directly nested";
    let is_link = |it: &Iteration| {
        node.children.len() == 1
            && it.dynamic.is_none()
            && it.direction == Direction::Ascending
            && it.properties.reductions().is_empty()
    };
    match &node.kind {
        Kind::Iteration(it) if it.is_pipelined() => require(
            is_link(it) && (together || runner == Runner::Task(1)),
            Runner::Task(if together { 1 } else { 2 }),
            PIPELINE,
        ),
        Kind::Iteration(it) if matches!(runner, Runner::Task(_)) => {
            require(is_link(it) && it.mapping == Mapping::Serial, Runner::Stage, PIPELINE)
        }
        Kind::Sync(Sync::Neighbours) => require(runner == Runner::Stage, Runner::Worker, PIPELINE),
        _ if matches!(runner, Runner::Task(_) | Runner::Stage) => Err(PIPELINE),
        Kind::Team(_) => require(alone, Runner::Team, "a team is under a team, in a vector loop or among workers"),
        Kind::Consume(it) => require(alone, if it.concurrent { Runner::Worker } else { same }, CONSUME),
        Kind::Single => require(together, Runner::Worker, "a single is not reached by a whole team"),
        Kind::Sync(Sync::Barrier) => require(together, same, "a barrier is not reached by a whole team"),
        Kind::Sync(Sync::Opaque(_)) => require(alone, same, SYNC),
        Kind::Conditional(guard) => require(is_alike(guard.condition), same, "a whole team tests a mask"),
        Kind::Allocation(buffers) => {
            let is_temp = |array: usize| program.arrays.get(array).is_some_and(|array| array.role == Role::Temp);
            require(buffers.iter().all(|buffer| is_temp(buffer.array.index())), same, "an argument is allocated")?;
            require(!together, same, "a whole team allocates")
        }
        Kind::Expressions(leaves) => {
            let updates = |id: EquationId| matches!(program[id].action, Action::Assign { update: Some(_), .. });
            require(
                leaves.iter().all(|leaf| !leaf.atomic || updates(leaf.equation)),
                same,
                "only updates can be atomic",
            )?;
            require(node.children.is_empty(), same, "expressions have children")?;
            require(alone || !leaves.iter().any(|leaf| program[leaf.equation].is_sync()), same, SYNC)?;
            require(!together || leaves.is_empty(), same, "a whole team runs the same instances")
        }
        Kind::Iteration(iteration) => match (iteration.mapping, iteration.dynamic) {
            (Mapping::Serial, None) => Ok(same),
            (Mapping::Serial, Some(Extent::While)) => require(!together, same, "a whole team runs a `while`"),
            (Mapping::Serial, Some(Extent::Affine { lo, hi, .. } | Extent::Dynamic { lo, hi, .. })) => {
                require(is_alike(lo) && is_alike(hi), same, "a whole team runs a loop whose bounds read an array")
            }
            (_, Some(Extent::While)) => Err("a `while` is not serial"),
            (Mapping::Vector(_), _) if node.descendants().skip(1).any(is_vector) => Err("a vector loop is in another"),
            (Mapping::Vector(_) | Mapping::Unrolled | Mapping::Accumulated | Mapping::Unfolded, _) => {
                require(!together, Runner::Worker, "a whole team runs a vector loop")
            }
            _ if node.descendants().any(|below| matches!(below.kind, Kind::Consume(_))) => Err(CONSUME),
            (Mapping::Threads(_), _) => {
                let inner = if node.children.len() == 1 { Runner::Band } else { Runner::Worker };
                require(together || runner == Runner::Band, inner, "a threaded loop is not reached by a whole team")
            }
        },
    }
}
