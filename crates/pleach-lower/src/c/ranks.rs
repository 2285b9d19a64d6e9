//! The C of a rank: the run time between ranks, the function that tells a block, and the one that runs on a communicator.

use super::names::Names;
use super::profile::{Parts, fill};
use super::{Printer, section, signature};
use crate::ir::{Blocks, Function, Parameter};
use itertools::Itertools;
use pleach_expr::{ArrayId, ExprId, Type};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// What the names of the helper and of its type add to the kernel's.
pub(super) const SUFFIXES: [&str; 2] = ["_block", "_blocks"];

/// What a rank's files have besides.
pub(super) struct RankParts {
    /// The head of the public function.
    pub head: String,
    /// The types, for both files.
    pub types: String,
    /// The run time, which stands before the sections.
    pub runtime: String,
    /// The functions.
    pub parts: Parts,
}

/// The parameters of the kernel itself, and those that the run time passes.
pub(super) fn parameters<'a>(function: &'a Function, blocks: &Blocks) -> (&'a [Parameter], &'a [Parameter]) {
    function.parameters.split_at(function.parameters.len() - 2 * blocks.cuts.len() - 1)
}

/// The call in the entry point, whose last pointer is to integers: whether to run, the counts of the process grid that
/// are given, and room for the block. `arguments` are those of the kernel.
pub(super) fn entry(function: &Function, blocks: &Blocks, name: &str, arguments: &[String]) -> String {
    let own = parameters(function, blocks).0;
    let scalars = own.iter().zip(arguments).filter(|it| matches!(it.0, Parameter::Scalar(_)));
    let values = [
        ("name", name),
        ("scalars", &scalars.map(|it| format!("{}, ", it.1)).join("")),
        ("arguments", &arguments[..own.len()].iter().map(|it| format!("{it}, ")).join("")),
        ("request", &format!("arguments[{}]", own.len())),
    ];
    fill(include_str!("request.c"), &values)
}

impl Printer<'_> {
    pub(super) fn transfer(&mut self, name: &str, scalars: &[(String, Type, ExprId)], status: ArrayId) {
        let mut values = scalars.iter().map(|scalar| self.expr(scalar.2).text);
        let (state, words) = (values.next().expect("the state comes first"), values.join(", "));
        let call = format!("pleach_mpi_{name}((pleach_ranks *)(uintptr_t){state}, (const int64_t[]){{{words}}})");
        self.line(format!("*{} = {call};", self.buffers[status.index()]));
    }

    /// `kernel` is the function that holds the kernel's statements.
    pub(super) fn ranks(&mut self, blocks: &Blocks, name: &str, kernel: &str) -> RankParts {
        let function = self.function;
        let (own, hidden) = parameters(function, blocks);
        let scalars = own.iter().copied().filter(|it| matches!(it, Parameter::Scalar(_))).collect_vec();
        let mut head = |name: String, parameters: &[Parameter], more: &[&str]| {
            let declared = parameters.iter().map(|&parameter| self.declaration(parameter, ""));
            signature(&name, &declared.chain(more.iter().map(|&it| it.into())).collect_vec())
        };
        let (all_scalars, answer) = ([&scalars, hidden].concat(), format!("{name}_blocks *pleach_blocks"));
        let query_head = head("static int pleach_query".into(), &all_scalars, &["int64_t *pleach_answer"]);
        let more = ["int pleach_size", "int pleach_rank", "const int *pleach_grid", &answer];
        let block_head = head(format!("int {name}_block"), &scalars, &more);
        let head = head(format!("int {name}"), own, &["MPI_Comm pleach_comm", "const int *pleach_grid"]);

        self.buffers[blocks.result.index()] = "pleach_answer".into();
        self.read = section::mentioned(function, &blocks.query, false);
        let query = self.function_body(&blocks.query, self.unused(&all_scalars), Vec::new());

        let mut names = Names::new();
        let arrays =
            blocks.arrays.iter().map(|(array, axes)| format!("  pleach_range {}[{axes}];\n", names.declare(array)));
        let (arrays, grid) = (arrays.collect::<String>(), names.declare("grid"));
        let listed = |parameters: &[Parameter]| parameters.iter().map(|&it| format!("{}, ", self.name_of(it))).join("");
        let is_integer =
            |it: &&Parameter| matches!(it, Parameter::Scalar(id) if !function.variables[id.index()].ty.is_float());
        let mix = |mark, &it: &Parameter| format!("({mark}) * 1000003 + (uint64_t){}", self.name_of(it));
        let values = [
            ("name", name),
            ("block_head", &block_head),
            ("head", &head),
            ("scalars", &listed(&scalars)),
            ("arguments", &listed(own)),
            (
                "places",
                &(0..blocks.cuts.len())
                    .map(|cut| format!("pleach_cuts[{cut}].parts, pleach_cuts[{cut}].part, "))
                    .join(""),
            ),
            (
                "mark",
                &scalars.iter().filter(is_integer).fold(format!("{}u", FxBuildHasher.hash_one(kernel) as u32), mix),
            ),
            ("grid", &grid),
            ("members", &format!("  pleach_cut {grid}[{}];\n{arrays}", blocks.cuts.len())),
            ("cuts", &blocks.cuts.iter().map(|cut| Names::new().declare(cut)).join(", ")),
            ("count", &blocks.cuts.len().to_string()),
            ("failure", &blocks.first_failure.to_string()),
        ];
        let parts = Parts {
            functions: format!("{kernel}\n{query_head} {query}\n{}", fill(include_str!("blocks.c"), &values)),
            runtime: String::new(),
            declarations: format!(
                "/* Tells the block of one rank among `pleach_size`, and calls no MPI. `pleach_grid` is null, or has the ranks along\n   \
                 each axis of the process grid, with 0 for any. Each array argument is the box that its rank holds. */\n{block_head};\n\n"
            ),
        };
        let [types, runtime] =
            [include_str!("ranks.h"), include_str!("ranks.c")].map(|text| fill(text, &values) + "\n");
        RankParts { head, types, runtime, parts }
    }
}
