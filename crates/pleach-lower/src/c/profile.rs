//! The C of a profile: probes, and the functions that run the kernel under them and report.
//!
//! The run time comes last in the file, so that no macro of its one header meets a name of the user's.

use super::names::string_literal;
use super::{Printer, signature};
use crate::ir::{Probe, Section};
use itertools::Itertools;

/// No row of the report's table is longer, without its section's name. Nor are its head and its notes, taken in threes.
const ROW_BYTES: usize = 200;
/// What a `struct pleach_section` takes at most.
const SECTION_BYTES: usize = 128;

/// The plain kernel, as C.
pub(super) struct Plain<'a> {
    pub name: &'a str,
    pub parameters: &'a [String],
    /// Their names, with commas between.
    pub arguments: &'a str,
    pub body: &'a str,
}

/// What a profile puts into the files. Without one there are only the functions.
#[derive(Default)]
pub(super) struct Parts {
    /// The kernel and its public functions.
    pub functions: String,
    /// At the end of the source.
    pub runtime: String,
    /// In the header.
    pub declarations: String,
}

fn text_bytes(sections: &[Section]) -> usize {
    sections.iter().map(|section| section.name.len() + ROW_BYTES).sum::<usize>() + 3 * ROW_BYTES
}

/// The bytes that are enough for the report on these sections, which starts with its text.
pub fn report_bytes(sections: &[Section]) -> usize {
    text_bytes(sections) + (sections.len() + 2) * SECTION_BYTES
}

/// `template` with each `$name` replaced. The values are not searched again, since they hold the user's text.
pub(super) fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split('$');
    let head = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(head, |text, piece| {
        let found = values.iter().find_map(|(name, value)| Some((value, piece.strip_prefix(name)?)));
        let (value, rest) = found.expect("each name has a value");
        text + value + rest
    })
}

impl Printer<'_> {
    pub(super) fn probe(&mut self, probe: &Probe) {
        let meter = if self.in_team { "pleach_meters + pleach_thread()" } else { "pleach_meters" };
        let line = match probe {
            Probe::Start => format!("pleach_start({meter});"),
            Probe::Stop(section) => format!("pleach_stop({meter}, {section});"),
            Probe::Figures(section, figures) => {
                let figures = figures.iter().map(|&figure| self.expr(figure).text).join(", ");
                format!("pleach_figures(pleach_sections + {section}, {figures});")
            }
        };
        self.line(line);
    }

    /// The last of the function's failures is that the meters found no memory.
    pub(super) fn profile(&mut self, sections: &[Section], plain: &Plain) -> Parts {
        self.runtime.require("threads");
        let Plain { name, parameters, arguments, body } = *plain;
        let report = format!("{name}_report");
        let with = |more: &[&str]| parameters.iter().cloned().chain(more.iter().map(|&it| it.into())).collect_vec();
        let hidden = ["struct pleach_section *pleach_sections", "pleach_meter *pleach_meters"];
        let body = body.replacen('\n', "\n  (void)pleach_sections, (void)pleach_meters;\n", 1);
        let profile = signature(&format!("int {name}_profile"), &with(&[&format!("struct {report} *pleach_out")]));
        let label = |it: &Section| format!("\n      {{{}, {}}},", string_literal(&it.name), it.bound as i8);
        let values = [
            ("report", &*report),
            ("text", &text_bytes(sections).to_string()),
            ("room", &sections.len().max(1).to_string()),
            ("labels", &sections.iter().map(label).join("")),
            ("kernel", &format!("{} {}", signature("static int pleach_probed", &with(&hidden)), body.trim_end())),
            ("parameters", &with(&[""]).join(", ")),
            ("arguments", &if arguments.is_empty() { String::new() } else { format!("{arguments}, ") }),
            ("failure", &self.function.failures.len().to_string()),
            ("profile", &profile),
            ("head", &signature(&format!("int {name}"), parameters)),
        ];
        let types = fill(include_str!("profile.h"), &values);
        let bytes = report_bytes(sections);
        Parts {
            functions: format!("{types}\n{}", fill(include_str!("measure.c"), &values)),
            runtime: fill(include_str!("profile.c"), &values)
                + &format!("\n_Static_assert(sizeof(struct {report}) <= {bytes}, \"a report has a known size\");"),
            declarations: format!(
                "{types}\n/* Runs the kernel and fills the report, which {name} would print to standard error. */\n{profile};\n\n"
            ),
        }
    }
}
