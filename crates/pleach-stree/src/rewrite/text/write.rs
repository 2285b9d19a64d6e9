//! From steps to text.

use crate::{Item, Rewrite, Schedule, Sharing, Statement, Temps, Threshold, TimeTile};
use itertools::Itertools;
use pleach_expr::{Affine, Direction, Symbol};
use pleach_space::{Constraint, Relation};

impl Schedule {
    /// The lines of the step that has just been made.
    pub(in crate::rewrite) fn show(&self, step: &Rewrite) -> String {
        match step {
            Rewrite::Simplify(Temps { invariants, shared }) => {
                let limits = [("invariants", invariants), ("shared", shared)].into_iter();
                format!(
                    "simplify{}",
                    limits.filter_map(|(word, most)| Some(format!(" {word} {}", (*most)?))).format("")
                )
            }
            Rewrite::Cluster => "cluster".into(),
            Rewrite::TileTime(tiles) => tiles.iter().map(time_tile).join("\n"),
            Rewrite::Nest(items) => {
                let mut lines = vec!["nest {".to_owned()];
                self.show_items(items, &mut Vec::new(), &mut lines);
                lines.join("\n") + "\n}"
            }
            Rewrite::Split { statement, condition, part } => {
                let names = self.names(statement);
                let tests =
                    condition.constraints().iter().map(|constraint| comparison(constraint, &names)).join(" and ");
                format!("split {statement}: {part} if {}", if tests.is_empty() { "0 == 0" } else { &tests })
            }
            Rewrite::Fuse(first, second) => format!("fuse {first}, {second}"),
            Rewrite::Distribute(at) => format!("distribute {at}"),
            Rewrite::Thin(at, rows) => format!("thin {at} {rows}"),
            Rewrite::Interchange(around, names) => format!("interchange {around}: {}", names.join(", ")),
            Rewrite::Reverse(at) => format!("reverse {at}"),
            Rewrite::Skew { at, by, factor: 1 } => format!("skew {at} by {by}"),
            Rewrite::Skew { at, by, factor } => format!("skew {at} by {factor}*{by}"),
            Rewrite::Shift(at, by) => format!("shift {at} by {}", by.show(&self.names(&at.around))),
            Rewrite::Tile(around, sizes) => {
                format!("tile {around}: {}", sizes.iter().map(|(name, size)| format!("{name} {size}")).format(", "))
            }
            Rewrite::Wavefront(around, names) => format!("wavefront {around}: {}", names.join(", ")),
            Rewrite::UnrollAndJam(at, size) => format!("unroll-and-jam {at} {size}"),
            Rewrite::Unroll(at) => format!("unroll {at}"),
            Rewrite::Unfold(at) => format!("unfold {at}"),
            Rewrite::Vectorize(at, bytes) => format!("vectorize {at} {bytes}"),
            Rewrite::Parallelize(at, Sharing::Blocks) => format!("parallelize {at}"),
            Rewrite::Parallelize(at, Sharing::Cyclic) => format!("parallelize {at} cyclic"),
            Rewrite::Parallelize(at, Sharing::Pipeline) => format!("parallelize {at} pipeline"),
            Rewrite::Accumulate(at) => format!("accumulate {at}"),
            Rewrite::Pack { at, array, read: 0 } => format!("pack {array} at {at}"),
            Rewrite::Pack { at, array, read } => format!("pack {array}#{} at {at}", read + 1),
            Rewrite::Privatize { at, temp } => format!("privatize {temp} at {at}"),
            Rewrite::Expand { at, temp } => format!("expand {temp} at {at}"),
            Rewrite::Contract { at, temp } => format!("contract {temp} at {at}"),
            Rewrite::ComputeAt { at, temp } => format!("compute {temp} at {at}"),
            Rewrite::Inline { temp } => format!("inline {temp}"),
        }
    }

    /// The names of the sizes and of a statement's indices.
    fn names(&self, statement: &Statement) -> impl Fn(Symbol) -> String {
        let indices = self.index_names(statement).expect("the step has found it");
        move |symbol| match symbol {
            Symbol::Index(depth) => indices[depth as usize].clone(),
            Symbol::Param(number) => self.program.params[number as usize].name.clone(),
            other => unreachable!("the step has refused {other}"),
        }
    }

    fn show_items<'a>(&self, items: &'a [Item], around: &mut Vec<&'a str>, lines: &mut Vec<String>) {
        let margin = "  ".repeat(around.len() + 1);
        for item in items {
            match item {
                Item::Loop { name, direction, body } => {
                    let reverse = if *direction == Direction::Descending { " reverse" } else { "" };
                    lines.push(format!("{margin}for {name}{reverse} {{"));
                    around.push(name);
                    self.show_items(body, around, lines);
                    around.pop();
                    lines.push(format!("{margin}}}"));
                }
                Item::Statement(statement, forms) => {
                    let names = self.names(statement);
                    let is_implied = |name: &str, form: &Affine| matches!(form.as_shifted_symbol(), Some((index @ Symbol::Index(_), 0)) if names(index) == name);
                    let values = around.iter().zip(forms).filter(|(name, form)| !is_implied(name, form));
                    let values = values.map(|(name, form)| format!("{name} = {}", form.show(&names))).join(", ");
                    lines.push(format!("{margin}{statement}{}{values}", if values.is_empty() { "" } else { ": " }));
                }
            }
        }
    }
}

fn time_tile(TimeTile { at, sizes, threshold }: &TimeTile) -> String {
    let when = |Threshold { point_bytes, cache_bytes }| format!(" if {point_bytes}*points >= {cache_bytes}");
    format!("tile-time {at} {}{}", sizes.iter().format(", "), threshold.map(when).unwrap_or_default())
}

/// A constraint in words that read back as this very constraint, which those with `%` need not.
fn comparison(constraint: &Constraint, names: &impl Fn(Symbol) -> String) -> String {
    let form = constraint.form();
    if form.as_constant().is_none() && !form.mentions_in_floor(|_| true) {
        return constraint.show(names);
    }
    format!("{} {} 0", form.show(names), if constraint.relation() == Relation::Zero { "==" } else { ">=" })
}
