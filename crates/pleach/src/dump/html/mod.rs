//! One self-contained page about a compilation: source, tree and C side by side, with three pictures and the explanation.
//!
//! Whatever belongs to leaves of the tree lists their positions in `data-leaves`, and `page.js` links by those. All text
//! from the kernel passes through [`escape`], and none of it reaches a script or a style.

mod graph;
mod panes;
mod roofline;
mod space;

use crate::pipeline::equations;
use crate::{Arguments, Error, Options, Source, compile};
use itertools::Itertools;
use pleach_kernel::Kernel;

/// The page. The roofline is drawn at the scalars in `given`, and needs all the sizes.
///
/// # Errors
/// Those of [`compile`].
pub fn html(kernel: &Kernel, options: &Options, source: &Source, given: &Arguments) -> Result<String, Error> {
    let compiled = compile(kernel, options)?;
    let written = equations(kernel, &Options { reorder_only: true, ..options.clone() })?;
    let explanation = crate::explain::of(&written, &compiled, options, source);
    Ok(format!(
        include_str!("page.html"),
        name = escape(&kernel.name),
        path = escape(source.path),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        source = panes::source(kernel, &compiled, source),
        tree = panes::tree(&compiled),
        c = panes::c(&compiled),
        graph = graph::draw(&written, &compiled, source),
        space = space::draw(&compiled, source),
        roofline = roofline::draw(&compiled, options, source, given),
        explanation = escape(&explanation.in_full()),
    ))
}

/// Text that is safe between tags and in a quoted attribute.
fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), " ")
}

/// The attribute that links an element to some leaves, as runs such as `0-3 7-7`. Nothing if there are none.
fn link(leaves: impl IntoIterator<Item = usize>) -> String {
    let leaves = leaves.into_iter().sorted().dedup().collect_vec();
    let runs = leaves.chunk_by(|a, b| a + 1 == *b).map(|run| format!("{}-{}", run[0], run[run.len() - 1])).join(" ");
    if runs.is_empty() { runs } else { format!(" data-leaves=\"{runs}\"") }
}

/// A picture with its caption, which is plain text.
fn figure(width: f64, height: f64, shapes: &str, caption: &str) -> String {
    let svg = format!("<svg role=\"img\" viewBox=\"0 0 {width} {height}\" style=\"max-width:{}px\">", width * 1.2);
    format!("<div class=\"picture\">{svg}{shapes}</svg></div>{}", remark(caption))
}

fn remark(text: &str) -> String {
    format!("<p>{}</p>", escape(text))
}
