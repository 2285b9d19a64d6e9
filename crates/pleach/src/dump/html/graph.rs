//! The dependence graph, as an arc diagram: the statements stand in source order, so no two boxes or an arc and a box meet.
//!
//! Arcs on the right stay within one iteration of all common loops. Those on the left are carried by a loop.

use super::{escape, figure, link, remark};
use crate::dump::{Notation, shortened};
use crate::source::listed;
use crate::{Compiled, Source};
use itertools::Itertools;
use pleach_scope::{DependenceKind, EquationId, Level, Program, Scope};

/// The statements that are drawn, and the conflicts of two that are looked at for each loop.
const MOST_STATEMENTS: usize = 60;
const MOST_CONFLICTS: usize = 16;
const WIDTH: f64 = 480.0;
/// The width of a box, and the distance between two.
const BOX: f64 = 200.0;
const ROW: f64 = 38.0;

/// All the dependences from one statement to another, on one side.
struct Arc {
    ends: [usize; 2],
    is_carried: bool,
    /// The kind that matters most.
    kind: DependenceKind,
    words: String,
}

fn arcs(scope: &Scope, a: EquationId, b: EquationId) -> impl Iterator<Item = Arc> {
    let program = scope.program();
    let at = |level: Level| {
        let conflicts = scope.conflicts(a, b, program.order(a, b, level)).take(MOST_CONFLICTS);
        conflicts.filter_map(move |(x, y)| {
            let kind = DependenceKind::between(program[x].mode, program[y].mode).next()?;
            let by =
                if let Level::Carried(depth) = level { Some(&program[a].space.intervals[depth].name) } else { None };
            let words = format!("{kind} on {}", program.user_name(program[x].array));
            Some((by.is_some(), kind, by.map_or(words.clone(), |name| format!("{words} by {name}"))))
        })
    };
    let found = program.levels(a, b).flat_map(at).collect_vec();
    [false, true].into_iter().filter_map(move |is_carried| {
        let own = || found.iter().filter(|it| it.0 == is_carried);
        let kind = own().map(|it| it.1).find_or_first(|&kind| kind == DependenceKind::Flow)?;
        Some(Arc { ends: [a.index(), b.index()], is_carried, kind, words: listed(own().map(|it| &it.2), 8) })
    })
}

/// The graph of the equations as they were `written`.
pub(super) fn draw(written: &Program, compiled: &Compiled, source: &Source) -> String {
    let (scope, count) = (&Scope::new(written), written.equations.len().min(MOST_STATEMENTS));
    if count == 0 {
        return remark("The kernel has no statements.");
    }
    let statements = compiled.tree.root.equations().map(|id| compiled.program[id].statement).collect_vec();
    let leaves = |row: usize| statements.iter().positions(move |&it| it == written.equations[row].statement);
    let middle = |row: usize| ROW * (row as f64 + 0.5) + 24.0;
    let ids = || written.equation_ids().take(count);
    let pairs = ids().flat_map(|a| scope.neighbours(a).into_iter().map(move |b| (a, b)));
    let arc = |Arc { ends: [from, to], is_carried, kind, words }| {
        let side = if is_carried { -1.0 } else { 1.0 };
        let reach =
            30.0 + 140.0 * (from.abs_diff(to) as f64 / count.max(6) as f64).sqrt() - if from > to { 14.0 } else { 0.0 };
        let (edge, apart) = ((WIDTH + side * (BOX + 2.0)) / 2.0, if from < to { 5.0 } else { -7.0 });
        let (far, start, end) = (edge + side * reach, middle(from) + apart, middle(to) - apart);
        format!(
            "<path class=\"arc {kind}\" data-ends=\"{from} {to}\" d=\"M{edge} {start}C{far:.0} {start} {far:.0} {end} {edge} {end}\">\
             <title>{}</title></path>",
            escape(&words)
        )
    };
    let arcs = pairs.filter(|(_, b)| b.index() < count).flat_map(|(a, b)| arcs(scope, a, b)).map(arc).collect_vec();
    let statement = |id: EquationId| {
        let written_to = scope.writes_of(id).first().map(|&write| Notation::of(written, id).access(write));
        let name = written_to.unwrap_or_else(|| written.statement_name(id).into());
        let line = source.line(written[id].span).map_or(String::new(), |line| line.to_string());
        let (row, left) = (id.index(), (WIDTH - BOX) / 2.0);
        format!(
            "<g class=\"box\" data-row=\"{row}\"{} transform=\"translate({left} {})\"><title>{}</title>\
             <rect y=\"-13\" width=\"{BOX}\" height=\"26\" rx=\"5\"/><text class=\"dim end\" x=\"26\" y=\"4\">{line}</text>\
             <text class=\"code\" x=\"34\" y=\"4\">{}</text></g>",
            link(leaves(row)),
            middle(row),
            escape(&name),
            escape(&shortened(name.clone(), 21))
        )
    };
    let heads = format!(
        "<text class=\"dim end\" x=\"{}\" y=\"14\">carried by a loop</text><text class=\"dim\" x=\"{}\" y=\"14\">within an iteration</text>",
        (WIDTH - BOX) / 2.0 - 6.0,
        (WIDTH + BOX) / 2.0 + 6.0
    );
    let caption = match written.equations.len() {
        all if all > count => format!("The first {count} of {all} statements as written, with their lines."),
        _ if arcs.is_empty() => "The statements as written, with their lines. They have no dependences.".into(),
        _ => "The statements as written, with their lines. Point at an arc for its arrays and loops.".into(),
    };
    let crowd = if arcs.len() > 3 * count { "crowded" } else { "sparse" };
    let shapes = format!("{heads}<g class=\"{crowd}\">{}</g>{}", arcs.concat(), ids().map(statement).join(""));
    figure(WIDTH, middle(count) - ROW / 2.0, &shapes, &caption)
}
