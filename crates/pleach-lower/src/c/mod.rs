//! The C printer: a self-contained source file, its header, and an entry point for callers that load it at run time.

mod autovector;
mod expr;
mod lanes;
mod names;
mod profile;
mod ranks;
mod runtime;
mod section;
mod statement;
mod stream;
mod workspace;

pub use profile::report_bytes;

use crate::ir::{Function, Parameter, Stmt, all_statements};
use expr::{Binding, Code, Size};
use indexmap::IndexMap;
use itertools::Itertools;
use names::{Names, string_literal};
use pleach_expr::ArrayId;
use pleach_kernel::Diagnostic;
use runtime::{Runtime, scalar_type};
use rustc_hash::FxHashSet;

/// Lines with parameters are broken past this width.
const WIDTH: usize = 116;

/// A kernel as C.
#[derive(Clone, Debug)]
pub struct CFile {
    /// The name of the C function: the kernel's, unless C or its library has a use for that.
    pub name: String,
    /// The source file.
    pub source: String,
    /// The header.
    pub header: String,
    /// Text to append to the source that defines `int pleach_call(void **arguments, int threads)`. It takes a pointer to
    /// each scalar and to each array's first element, and 0 threads for OpenMP's own count. With a profile, one more
    /// pointer gives room for the report, of [`report_bytes`].
    pub entry: String,
    /// The result code `k` means `failures[k - 1]`.
    pub failures: Vec<Diagnostic>,
    /// The functions of opaque statements and syncs that the source declares and does not define.
    pub undefined: Vec<String>,
}

/// The C for opaque statements and syncs. Each is a function that takes the kernel's scalar arguments, the indices of the
/// loops around it, and a pointer to each array that it touches, all under their names in the kernel.
#[derive(Clone, Debug, Default)]
pub struct Externals {
    /// Text for the top of the file, such as `#include` lines.
    pub prelude: String,
    /// The body of the function for each id. An id without one is only declared, for the caller to link.
    pub bodies: IndexMap<String, String>,
}

struct Printer<'a> {
    function: &'a Function,
    names: Names,
    runtime: Runtime,
    /// The C name of each variable, with what is known of its value, and of each buffer.
    variables: Vec<Code>,
    buffers: Vec<String>,
    /// The C name of each opaque id.
    externals: IndexMap<String, String>,
    /// What some statement reads.
    read: FxHashSet<Parameter>,
    frame: statement::Frame,
    /// Whether a team runs the code being printed, the sections that it calls included.
    in_team: bool,
    /// The buffers that the workers being printed share, if there are such workers.
    shared: Option<Vec<ArrayId>>,
    /// The finished functions of the sections.
    sections: Vec<String>,
}

/// Prints a function as C11 for GCC and Clang.
pub fn print(function: &Function, externals: &Externals) -> CFile {
    let mut printer = Printer {
        function,
        names: Names::new(),
        runtime: Runtime::new(),
        variables: vec![Code::new(String::new(), Binding::Atom, 1); function.variables.len()],
        buffers: vec![String::new(); function.buffers.len()],
        externals: IndexMap::new(),
        read: section::mentioned(function, &function.body, false),
        frame: statement::Frame::default(),
        in_team: false,
        shared: None,
        sections: Vec::new(),
    };
    let mark = printer.names.enter();
    let name = printer.names.declare_function(&function.name);
    let error_name = printer.names.declare_function(&format!("{}_error", function.name));
    printer.names.leave(mark);
    let [size_name, with_name] = workspace::SUFFIXES.map(|suffix| format!("{name}{suffix}"));
    let declared = match function.blocks {
        Some(_) => String::new(),
        None => printer.declare_externals(externals, &[&name, &error_name, &size_name, &with_name]),
    };
    // No parameter may hide what the function of a rank calls.
    for suffix in ranks::SUFFIXES.iter().filter(|_| function.blocks.is_some()) {
        printer.names.declare(&format!("{name}{suffix}"));
    }

    for &parameter in &function.parameters {
        match parameter {
            Parameter::Scalar(variable) => printer.name_variable(variable, Size::ANY),
            Parameter::Buffer(buffer) => printer.name_buffer(buffer),
        }
    }
    let parameters = function.parameters.iter().map(|&parameter| printer.declaration(parameter, "")).collect_vec();
    let arguments = function.parameters.iter().map(|&parameter| printer.name_of(parameter)).join(", ");
    let mut body = printer.function_body(&function.body, printer.unused(&function.parameters), Vec::new());
    let workspace = function.workspace.as_ref().map(|it| printer.workspace(it, &name, &mut body)).unwrap_or_default();
    printer.runtime.require("fp");
    let plain = profile::Plain { name: &name, parameters: &parameters, arguments: &arguments, body: &body };
    let profile = function.profile.as_ref().map(|sections| printer.profile(sections, &plain));

    let kernel = format!("{} {body}", signature("static int pleach_kernel", &parameters));
    let ranks = function.blocks.as_ref().map(|blocks| printer.ranks(blocks, &name, &kernel));
    let (head, types, between_ranks, ranks) = match ranks {
        Some(ranks::RankParts { head, types, runtime, parts }) => (head, types, runtime, Some(parts)),
        None => (signature(&format!("int {name}"), &parameters), String::new(), String::new(), None),
    };
    let (compiler, error_head) =
        (if ranks.is_some() { "mpicc" } else { "cc" }, format!("const char *{error_name}(int code)"));
    let cases = function.failures.iter().enumerate().map(|(position, failure)| {
        format!("    case {}: return {};\n", position + 1, string_literal(&failure.to_string()))
    });
    let profile = profile.or(ranks).unwrap_or_else(|| profile::Parts {
        functions: format!(
            "{kernel}\n{head} {{\n  const unsigned pleach_fp = pleach_get_fp();\n  \
             const int status = pleach_kernel({arguments});\n  pleach_set_fp(pleach_fp);\n  return status;\n}}"
        ),
        ..Default::default()
    });
    let parts = [
        format!(
            "/* {name}: generated by Pleach. Build with: {compiler} -O3 -march=native -fopenmp -shared -fPIC FILE -lm */"
        ),
        preamble(function),
        externals.prelude.clone(),
        printer.runtime.text(),
        types.clone(),
        between_ranks,
        declared,
        printer.sections.join("\n"),
        workspace.kernel,
        workspace.functions,
        profile.functions,
        format!(
            "{error_head} {{\n  switch (code) {{\n    case 0: return \"no error\";\n{}    default: return \"unknown result code\";\n  }}\n}}",
            cases.collect::<String>()
        ),
        profile.runtime,
    ];
    let source = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).join("\n\n") + "\n";
    let header = format!(
        include_str!("header.h"),
        name = name,
        types = types,
        head = head,
        error_head = error_head,
        error_name = error_name,
        workspace = workspace.declarations,
        profile = profile.declarations
    );
    let undefined = printer.externals.into_iter().filter(|(id, _)| !externals.bodies.contains_key(id));
    let undefined = undefined.map(|(_, name)| name).collect();
    let entry = entry(function, &name);
    CFile { name, source, header, entry, failures: function.failures.clone(), undefined }
}

fn preamble(function: &Function) -> String {
    let contract = if function.strict_fp { "off" } else { "fast" };
    let gcc = if function.strict_fp { "#else\n#pragma GCC optimize(\"fp-contract=off\")\n" } else { "" };
    format!(
        "#include <stdint.h>\n\n#ifdef __clang__\n#pragma clang fp contract({contract})\n\
         #pragma clang diagnostic ignored \"-Wself-assign\"\n{gcc}#endif\n\
         #pragma GCC diagnostic ignored \"-Wpsabi\"\n#pragma GCC diagnostic ignored \"-Wtautological-compare\"\n\
         #pragma GCC diagnostic ignored \"-Wtype-limits\""
    )
}

fn entry(function: &Function, name: &str) -> String {
    let argument = |(position, parameter): (usize, &Parameter)| match *parameter {
        Parameter::Scalar(id) => {
            format!("*({} *)arguments[{position}]", scalar_type(function.variables[id.index()].ty))
        }
        Parameter::Buffer(_) => format!("arguments[{position}]"),
    };
    if let Some(blocks) = &function.blocks {
        let request =
            ranks::entry(function, blocks, name, &function.parameters.iter().enumerate().map(argument).collect_vec());
        return request + &format!(include_str!("entry.c"), callee = "pleach_request", arguments = "arguments");
    }
    let report = function.profile.as_ref().map(|_| format!("arguments[{}]", function.parameters.len()));
    let callee = if report.is_some() { "pleach_measure" } else { "pleach_kernel" };
    let arguments = function.parameters.iter().enumerate().map(argument).chain(report).join(", ");
    format!(include_str!("entry.c"), callee = callee, arguments = arguments)
}

/// `head(parameters)`, broken into lines.
fn signature(head: &str, parameters: &[String]) -> String {
    let mut text = format!("{head}(");
    let mut width = text.len();
    for (position, parameter) in parameters.iter().enumerate() {
        let separator = match position {
            0 => "",
            _ if width + parameter.len() > WIDTH => ",\n    ",
            _ => ", ",
        };
        width = if separator.contains('\n') { 4 } else { width + separator.len() } + parameter.len();
        text.extend([separator, parameter]);
    }
    text + if parameters.is_empty() { "void)" } else { ")" }
}

impl Printer<'_> {
    /// The lines that keep compilers quiet about parameters that nothing reads.
    fn unused(&self, parameters: &[Parameter]) -> Vec<String> {
        let unused = parameters.iter().filter(|parameter| !self.read.contains(*parameter));
        unused.map(|&parameter| format!("(void){};", self.name_of(parameter))).collect()
    }

    /// Declares or defines the function of each opaque id, under a name that none of `taken` has.
    fn declare_externals(&mut self, externals: &Externals, taken: &[&String]) -> String {
        let mut text = Vec::new();
        for statement in all_statements(&self.function.body) {
            let Stmt::Call { name: id, scalars, buffers } = statement else { continue };
            if self.externals.contains_key(id) {
                continue;
            }
            let name = std::iter::repeat_with(|| self.names.declare_function(id)).find(|name| !taken.contains(&name));
            let name = name.expect("some name is free");
            let mut own = Names::new();
            let scalars = scalars.iter().map(|(name, ty, _)| (format!("{} ", scalar_type(*ty)), name));
            let buffers = buffers.iter().map(|buffer| &self.function.buffers[buffer.index()]).map(|buffer| {
                (format!("{}{} *", if buffer.read_only { "const " } else { "" }, scalar_type(buffer.ty)), &buffer.name)
            });
            let (parameters, unused): (Vec<_>, Vec<_>) = scalars
                .chain(buffers)
                .map(|(ty, wish)| (ty, own.declare(wish)))
                .map(|(ty, name)| (ty + &name, format!("(void){name};")))
                .unzip();
            text.push(match externals.bodies.get(id) {
                Some(body) => format!(
                    "{} {{\n  {}\n  {body}\n}}",
                    signature(&format!("static void {name}"), &parameters),
                    unused.join(" ")
                ),
                None => signature(&format!("void {name}"), &parameters) + ";",
            });
            self.externals.insert(id.clone(), name);
        }
        text.join("\n\n")
    }
}
