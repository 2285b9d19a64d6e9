//! A roofline (Williams, Waterman and Patterson, 2009): each section stands at its estimated flops per byte of memory
//! traffic, on the roof of an assumed machine. Nothing in it is measured.

use super::{escape, figure, link, remark};
use crate::profile::{section_name, sections};
use crate::{Arguments, Compiled, Options, Source};
use itertools::Itertools;
use num_traits::ToPrimitive;
use pleach_cost::{Cost, Quantity, Sizes};
use pleach_expr::Type;

/// The assumed machine.
const CORES: f64 = 4.0;
const GIGAHERTZ: f64 = 3.0;
const FMA_UNITS: f64 = 2.0;
const GIGABYTES_PER_SECOND: f64 = 40.0;
/// The decades of flops per byte and of GFLOP/s, and their edges in the picture.
const DECADES: [(i32, i32); 2] = [(-2, 3), (-1, 3)];
const EDGES: [(f64, f64); 2] = [(52.0, 466.0), (236.0, 12.0)];
/// The sections with the most flops are shown.
const MOST_SECTIONS: usize = 6;

struct Mark {
    name: String,
    link: String,
    flops: f64,
    intensity: f64,
}

fn place(axis: usize, value: f64) -> f64 {
    let ((low, high), (start, end)) = (DECADES[axis], EDGES[axis]);
    (start + (end - start) * ((value.log10() - f64::from(low)) / f64::from(high - low)).clamp(0.0, 1.0)).round()
}

fn marks(Compiled { program, tree, .. }: &Compiled, cost: &Cost, source: &Source) -> Vec<Mark> {
    let number = |quantity: &Quantity| quantity.greatest_known().as_constant()?.to_f64().filter(|&it| it > 0.0);
    let mark = |path: Vec<usize>| {
        let (node, cost) = (tree.node(&path)?, cost.at(&path)?);
        let (flops, first) = (number(&cost.flops)?, node.leaves().next()?);
        let start = tree.root.leaves().position(|leaf| std::ptr::eq(leaf, first))?;
        let link = link(start..start + node.leaves().count());
        let intensity = flops / number(cost.memory_traffic())?;
        Some(Mark { name: section_name(program, node, source), link, flops, intensity })
    };
    sections(tree).into_iter().filter_map(mark).sorted_by(|a, b| b.flops.total_cmp(&a.flops)).collect()
}

fn axes() -> String {
    let [(left, right), (bottom, top)] = EDGES;
    let ticks = |axis: usize| (DECADES[axis].0..=DECADES[axis].1).map(|power| 10_f64.powi(power));
    let across = ticks(0).map(|value| {
        let x = place(0, value);
        format!(
            "<path class=\"grid\" d=\"M{x} {top}V{bottom}\"/><text class=\"dim mid\" x=\"{x}\" y=\"252\">{value}</text>"
        )
    });
    let up = ticks(1).map(|value| {
        let y = place(1, value);
        format!("<path class=\"grid\" d=\"M{left} {y}H{right}\"/><text class=\"dim end\" x=\"46\" y=\"{y}\" dy=\"4\">{value}</text>")
    });
    across.chain(up).join("")
        + "<text class=\"mid\" x=\"259\" y=\"270\">flops per byte of memory traffic</text>\
           <text class=\"mid\" transform=\"translate(12 124) rotate(-90)\">GFLOP/s</text>"
}

pub(super) fn draw(compiled: &Compiled, options: &Options, source: &Source, given: &Arguments) -> String {
    let Compiled { program, tree, .. } = compiled;
    let sizes = match Sizes::new(program, |name| given.scalar(name)) {
        Ok(sizes) => sizes,
        Err(refusal) => return remark(&format!("There is no roofline at these sizes: {}.", refusal.message)),
    };
    let marks = marks(compiled, &Cost::new(program, tree, &options.machine, &sizes), source);
    if marks.is_empty() {
        return remark("No loop has a known number of floating-point operations at these sizes.");
    }
    let ty = if program.arrays.iter().any(|array| array.ty == Type::F64) { Type::F64 } else { Type::F32 };
    let lanes = options.machine.vector_bytes / ty.size();
    let peak = CORES * GIGAHERTZ * FMA_UNITS * 2.0 * lanes as f64;
    let roof = |intensity: f64| peak.min(intensity * GIGABYTES_PER_SECOND);
    let point = |intensity: f64| format!("{} {}", place(0, intensity), place(1, roof(intensity)));
    let corners = [10_f64.powi(DECADES[0].0), peak / GIGABYTES_PER_SECOND, 10_f64.powi(DECADES[0].1)].map(point);
    let shown = || (1..).zip(marks.iter().take(MOST_SECTIONS));
    let dots = shown().collect_vec().into_iter().rev().map(|(number, Mark { name, link, intensity, .. })| {
        format!(
            "<g class=\"mark\"{link} transform=\"translate({})\"><title>{}</title><circle r=\"8\"/>\
             <text class=\"mid\" y=\"4\">{number}</text></g>",
            point(*intensity),
            escape(name)
        )
    });
    let shapes = format!(
        "{}<path class=\"roof\" d=\"M{}\"/><text class=\"dim end\" x=\"460\" y=\"{}\">{peak} GFLOP/s, assumed</text>\
         <text class=\"dim\" x=\"110\" y=\"{}\">{GIGABYTES_PER_SECOND} GB/s, assumed</text>{}",
        axes(),
        corners.join("L"),
        place(1, peak) + 24.0,
        place(1, 1.0) - 4.0,
        dots.collect::<String>()
    );
    let row = |(number, Mark { name, link, flops, intensity }): (usize, &Mark)| {
        let (name, bound) = (escape(name), roof(*intensity));
        format!("<tr{link}><td>{number}<td>{name}<td>{flops:.2e}<td>{intensity:.2}<td>{bound:.0}")
    };
    let table = format!(
        "<table><tr><th><th>section<th>flops<th>per byte<th>GFLOP/s at most{}</table>",
        shown().map(row).join("")
    );
    let integers = program.params.iter().filter(|it| it.derived.is_none() && !it.ty.is_float());
    let set = integers.filter_map(|it| Some(format!("{} = {}", it.name, given.scalar(&it.name)?))).join(", ");
    let caption = format!(
        "From the cost model{}, not measured. The peaks are assumptions: {CORES} cores at {GIGAHERTZ} GHz, each with \
         {FMA_UNITS} FMA units of {lanes} {ty} lanes.",
        if set.is_empty() { set } else { format!(" at {set}") }
    );
    figure(480.0, 278.0, &shapes, &caption) + &table
}
