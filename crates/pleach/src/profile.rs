//! C that measures itself: the sections of a tree, and their closed forms as expressions for it to evaluate.
//!
//! A section is a node that shares out its work once, or one that no threads share. In
//! `team { for t { threads { … }; single { … } } }` there are two, each run `nt` times; a whole pipeline is one.

use crate::source::{is_time_tiled, subject};
use crate::{Compiled, Error, Options, Source, compile};
use itertools::Itertools;
use pleach_cost::{Cost, Quantity, Sizes};
use pleach_expr::{BinaryOp, ExprId, Exprs, Node as Expr, Symbol, Type};
use pleach_kernel::{Diagnostic, Kernel, Span};
use pleach_lower::c::{self, Externals};
use pleach_lower::ir::Section;
use pleach_scope::{EquationId, Guard, Program, Scope};
use pleach_space::Count;
use pleach_stree::{Kind, Node, Path, ScheduleTree};
use std::cmp::Ordering;

/// Like [`compile`], with C that times each outermost section and reports its rates. `source` gives the sections' lines.
///
/// The C has no entry point for a workspace.
///
/// # Errors
/// Those of [`compile`].
pub fn profiled(kernel: &Kernel, options: &Options, source: &Source) -> Result<Compiled, Error> {
    let mut compiled = compile(kernel, options)?;
    let Compiled { program, tree, .. } = &mut compiled;
    let cost = Cost::new(&without_choices(program), tree, &options.machine, &Sizes::default());
    let mut exprs = program.exprs.clone();
    let section = |path: Path| {
        let (node, cost) = (tree.node(&path).expect("it is in the tree"), cost.at(&path).expect("it has a cost"));
        let bound = match [&cost.flops, &cost.bytes_accessed, &cost.instances] {
            counts if counts.iter().any(|it| it.most.is_none()) => Ordering::Less,
            counts if counts.iter().any(|it| it.exact().is_none()) => Ordering::Greater,
            _ => Ordering::Equal,
        };
        let figures = Figures { exprs: &mut exprs, cache_bytes: options.machine.l3_bytes, bound }.of(node, cost);
        Section { name: section_name(program, node, source), path, figures, bound }
    };
    let profile = sections(tree).into_iter().map(section).collect();
    program.exprs = exprs;
    let settings = pleach_lower::Settings { profile: Some(profile), ..options.lowering() };
    compiled.function = pleach_lower::lower(&Scope::new(program), tree, settings)?;
    let no_memory = Diagnostic::new(Span::default(), "there is not enough memory for the profile", "free some");
    compiled.function.failures.push(no_memory);
    compiled.c = c::print(&compiled.function, &Externals::default());
    Ok(compiled)
}

/// The way to each outermost section that has a loop.
pub(crate) fn sections(tree: &ScheduleTree) -> Vec<Path> {
    fn visit(node: &Node, path: &mut Path, found: &mut Vec<Path>) {
        let is_open = match node.kind {
            Kind::Allocation(_) | Kind::Conditional(_) | Kind::Sync(_) | Kind::Team(_) => true,
            Kind::Iteration(_) => !node.is_threaded() && node.descendants().any(Node::shares_work),
            _ => false,
        };
        if !is_open {
            found.extend(node.descendants().any(|below| below.iteration().is_some()).then(|| path.clone()));
            return;
        }
        for (position, child) in node.children.iter().enumerate() {
            path.push(position);
            visit(child, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    visit(&tree.root, &mut Path::new(), &mut found);
    found
}

/// What reports call a section.
pub(crate) fn section_name(program: &Program, node: &Node, source: &Source) -> String {
    let form = if node.leaves().all(is_time_tiled) { " in time tiles" } else { "" };
    subject(program, &node.equations().map(|id| &program[id]).collect_vec(), source) + form
}

/// The program without the masks that the scalar arguments decide, where a whole section stands under them or not at all.
/// If the section runs, they hold.
fn without_choices(program: &Program) -> Program {
    let has_index = |node: &Expr| matches!(node, Expr::Var(Symbol::Index(_)));
    let is_choice = |guard: &Guard| {
        let is_fixed = program.exprs.is_pure(guard.condition) && !program.exprs.any(guard.condition, has_index);
        guard.set.is_none() && guard.depth == 0 && is_fixed
    };
    let mut certain = program.clone();
    for id in program.equation_ids().filter(|&id| program[id].guards.iter().any(is_choice)) {
        certain.equations[id.index()].guards.retain(|guard| !is_choice(guard));
        certain.refresh(id);
    }
    certain
}

/// Writes closed forms as expressions.
struct Figures<'a> {
    exprs: &'a mut Exprs,
    cache_bytes: usize,
    /// Which bound of the counts to take.
    bound: Ordering,
}

impl Figures<'_> {
    fn of(&mut self, node: &Node, cost: &Cost) -> [ExprId; 4] {
        let unknown = self.exprs.real((-1).into(), Type::F64);
        let traffic = self.known(&cost.bytes_accessed).map(|_| self.traffic(cost));
        [self.known(&cost.flops), self.known(&cost.bytes_accessed), traffic, self.points(node, cost)]
            .map(|figure| figure.unwrap_or(unknown))
    }

    fn fold(&mut self, op: BinaryOp, terms: Vec<ExprId>) -> ExprId {
        self.exprs.fold(op, terms).unwrap_or_else(|| self.exprs.real(0.into(), Type::F64))
    }

    fn count(&mut self, count: &Count) -> ExprId {
        let zero = self.exprs.real(0.into(), Type::F64);
        let terms = count.terms().map(|(condition, term)| {
            let (condition, term) = (condition.to_expr(self.exprs), term.to_expr(self.exprs));
            self.exprs.select(condition, term, zero)
        });
        let terms = terms.collect();
        self.fold(BinaryOp::Add, terms)
    }

    /// The bound, unless it is a lower one that says nothing.
    fn known(&mut self, quantity: &Quantity) -> Option<ExprId> {
        let least = Some(&quantity.least).filter(|&least| *least != Count::default());
        Some(self.count(if self.bound.is_lt() { least } else { quantity.most.as_ref() }?))
    }

    /// The outermost loops whose working sets fit the cache load what they touch. Only the call can tell which those are.
    fn traffic(&mut self, cost: &Cost) -> ExprId {
        let held = self.count(cost.traffic_if_held.greatest_known());
        let is_small = cost.working_set.as_constant().is_some_and(|it| it.to_integer() <= self.cache_bytes.into());
        if is_small || cost.children.is_empty() {
            return held;
        }
        let below = cost.children.iter().map(|child| self.traffic(child)).collect();
        let (below, size) = (self.fold(BinaryOp::Add, below), cost.working_set.to_expr(self.exprs));
        if below == held {
            return held;
        }
        let cache = self.exprs.real((self.cache_bytes as i64).into(), Type::F64);
        let fits = self.exprs.binary(BinaryOp::Le, size, cache);
        self.exprs.select(fits, held, below)
    }

    /// The instances of the statement that has most, so that fused statements count a grid point once.
    fn points(&mut self, node: &Node, cost: &Cost) -> Option<ExprId> {
        fn gather<'a>(node: &Node, cost: &'a Cost, found: &mut Vec<(EquationId, &'a Quantity)>) {
            match &node.kind {
                Kind::Expressions(_) => {
                    found.extend(node.equations().zip(cost.children.iter().map(|it| &it.instances)))
                }
                _ => node.children.iter().zip(&cost.children).for_each(|(child, own)| gather(child, own, found)),
            }
        }
        let mut parts = Vec::new();
        gather(node, cost, &mut parts);
        parts.sort_by_key(|part| part.0);
        let wholes = parts.chunk_by(|a, b| a.0 == b.0).map(|parts| parts.iter().map(|it| it.1.clone()).sum());
        let counts = wholes.filter_map(|whole| self.known(&whole)).unique().collect_vec();
        (!counts.is_empty()).then(|| self.fold(BinaryOp::Max, counts))
    }
}
