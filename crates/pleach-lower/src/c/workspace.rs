//! The C of a workspace: the size query, and the entry point that deals the caller's bytes out to the buffers.

use super::{Printer, section, signature};
use crate::ir::{AddressRange, Parameter, Workspace};
use itertools::Itertools;
use pleach_expr::ArrayId;

/// What the names of the two functions add to the kernel's.
pub(super) const SUFFIXES: [&str; 2] = ["_workspace_size", "_with_workspace"];

/// What a workspace puts into the files.
#[derive(Default)]
pub(super) struct Parts {
    /// The function that holds the kernel's statements.
    pub kernel: String,
    /// The two public functions.
    pub functions: String,
    /// In the header.
    pub declarations: String,
}

impl Printer<'_> {
    /// The call that gives a buffer its memory.
    pub(super) fn allocation(&mut self, buffer: ArrayId, block: &str, bytes: &str, zeroed: bool) -> String {
        let arguments = format!("&{block}, {bytes}, {}, {}", u8::from(zeroed), buffer.0);
        let Some(workspace) = &self.function.workspace else {
            self.runtime.require("allocate");
            return format!("pleach_allocate({arguments})");
        };
        if !self.frame.has_room {
            self.expect_apart(workspace.overlaps);
            self.frame.has_room = true;
        }
        self.runtime.require("carve");
        format!("pleach_carve(&pleach_room, {arguments})")
    }

    fn expect_apart(&mut self, failure: usize) {
        self.runtime.require("overlap");
        let function = self.function;
        let row =
            |it: &AddressRange| format!(",\n    {{{}, {}, 0}}", self.expr(it.start).text, self.expr(it.bytes).text);
        let (rows, count) = (function.footprints.iter().map(row).join(""), function.footprints.len() + 1);
        let rows = format!("\n    {{(int64_t)(uintptr_t)pleach_room, pleach_bytes, {failure}}}{rows}");
        self.line(format!("if ((status = pleach_overlap({count}, (const int64_t[][3]){{{rows}}}))) goto done;"));
    }

    /// Takes the kernel's `body`, and leaves one in its place that runs without a workspace.
    pub(super) fn workspace(&mut self, workspace: &Workspace, name: &str, body: &mut String) -> Parts {
        let function = self.function;
        let scalars = function.parameters.iter().copied().filter(|it| matches!(it, Parameter::Scalar(_))).collect_vec();
        let mut lists = |parameters: &[Parameter], more: &[&str]| {
            let declared = parameters.iter().map(|&parameter| self.declaration(parameter, "")).collect_vec();
            let names = parameters.iter().map(|&parameter| format!("{}, ", self.name_of(parameter))).join("");
            (declared.into_iter().chain(more.iter().map(|&it| it.into())).collect_vec(), names)
        };
        let (parameters, arguments) = lists(&function.parameters, &["void *pleach_room", "int64_t pleach_bytes"]);
        let (sizes, size_arguments) = lists(&scalars, &["int64_t *pleach_bytes"]);

        self.buffers[workspace.result.index()] = "pleach_bytes".into();
        self.read = section::mentioned(function, &workspace.query, false);
        let query = self.function_body(&workspace.query, self.unused(&scalars), Vec::new());
        let own = std::mem::replace(body, format!("{{\n  return pleach_body({arguments}0, 0);\n}}\n"));
        let own = own.replacen('\n', "\n  (void)pleach_room, (void)pleach_bytes;\n", 1);
        let [size, with] = SUFFIXES.map(|suffix| format!("{name}{suffix}"));
        let heads = [signature(&format!("int {size}"), &sizes), signature(&format!("int {with}"), &parameters)];
        Parts {
            kernel: format!("{} {own}", signature("static int pleach_body", &parameters)),
            functions: format!(
                include_str!("workspace.c"),
                query = format_args!("{} {query}", heads[0]),
                head = heads[1],
                size = size,
                sizes = size_arguments,
                arguments = arguments,
                too_small = workspace.too_small
            ),
            declarations: format!(
                "/* Tells the bytes of scratch for these scalars and OpenMP's present number of threads. */\n{};\n\n\
                 /* Like {name}, but takes all its scratch from these bytes, which need no alignment and no contents. */\n{};\n\n",
                heads[0], heads[1]
            ),
        }
    }
}
