//! What passes between ranks: the syncs in words, and their messages and bytes.

use super::{Notation, Outline};
use crate::ranks::{Flow, Traffic};
use itertools::Itertools;
use pleach_scope::Program;
use pleach_scope::ranks::{Collective, Patch, Ranks, Side, Transfer, direction};

impl Notation<'_> {
    /// A transfer, as in `exchange u[t, x -4 +4, 0..nz]`: a split axis shows its cut and the ghosts on each side.
    pub(super) fn transfer(&self, ranks: &Ranks, transfer: &Transfer) -> String {
        let side = |side: &Side| match side.ghosts {
            Some((cut, [below, above])) => {
                let widths = [("-", below), ("+", above)].into_iter().filter(|it| it.1 > 0);
                format!("{}{}", ranks.cuts[cut].name, widths.map(|(sign, width)| format!(" {sign}{width}")).format(""))
            }
            None => self.slice(side.range),
        };
        let patch = |patch: &Patch| {
            let is_corner = |number| direction(number).iter().filter(|&&step| step != 0).count() > 1;
            let has_corners = (0..27).any(|number| patch.directions >> number & 1 == 1 && is_corner(number));
            let sides = patch.sides.iter().map(side).collect_vec();
            self.subscripted(patch.array, &sides) + if has_corners { " with corners" } else { "" }
        };
        let along =
            |cuts: u8| ranks.cuts.iter().enumerate().filter(|it| cuts >> it.0 & 1 == 1).map(|it| &it.1.name).join(", ");
        let boxes = transfer.boxes.iter().map(patch).join(", ");
        match transfer.collective {
            Collective::Start => format!("sync start exchange {boxes}"),
            Collective::Finish => format!("sync finish exchange {boxes}"),
            Collective::Exchange => format!("sync exchange {boxes}"),
            Collective::Reset(_, cuts) => format!("sync keep {boxes} on the first rank along {}", along(cuts)),
            Collective::Combine(op, cuts) => {
                let how = op.map_or("owner".into(), |op| format!("{op:?}").to_lowercase());
                format!("sync combine {boxes} by {how} along {}", along(cuts))
            }
        }
    }
}

/// The messages and bytes of each sync, of a step, and of a whole call.
pub fn traffic(program: &Program, grid: &[u16], all: &[Traffic]) -> Outline {
    let cuts = program.ranks.iter().flat_map(|ranks| &ranks.cuts);
    let shape = cuts.zip(grid).map(|(cut, count)| format!("{count} along {}", cut.name)).join(", ");
    let size = grid.iter().map(|&count| usize::from(count)).product();
    let sync = |it: &Traffic| {
        let (names, equation) = (Notation::of(program, it.equation), &program[it.equation]);
        let words = program.ranks.as_ref().zip(program.transfer(equation)).map(|(ranks, it)| names.transfer(ranks, it));
        let runs = it.runs.map_or("as often as data decide".into(), |runs| runs.to_string());
        let each = figures("run", "each run", it.sent.iter().map(|flow| [flow.messages as f64, flow.bytes as f64]));
        Outline::new("transfer", words.unwrap_or_default()).told("runs", "runs", Some(runs)).with([each])
    };
    let sums = |weight: &dyn Fn(&Traffic) -> Option<f64>| {
        let weights: Vec<f64> = all.iter().map(weight).collect::<Option<_>>()?;
        let sum = |rank: usize, part: fn(&Flow) -> u128| {
            all.iter().zip(&weights).map(|(it, times)| part(&it.sent[rank]) as f64 * times).sum()
        };
        Some((0..size).map(|rank| [sum(rank, |it| it.messages), sum(rank, |it| it.bytes)]).collect_vec())
    };
    let step = sums(&|it| Some(it.steps.map_or(0.0, |steps| 1.0 / steps as f64) * it.runs? as f64));
    let totals = [("step", "per step", step), ("call", "per call", sums(&|it| Some(it.runs? as f64)))];
    let totals = totals.into_iter().filter_map(|(kind, label, sums)| Some(figures(kind, label, sums?.into_iter())));
    Outline::new("traffic", format!("messages between {size} ranks: {shape}"))
        .field("grid", grid)
        .with(all.iter().map(sync))
        .with(totals)
}

/// What all ranks send, and the one that sends the most bytes.
fn figures(kind: &'static str, label: &str, ranks: impl Iterator<Item = [f64; 2]>) -> Outline {
    let ranks = ranks.collect_vec();
    let [messages, bytes] = [0, 1].map(|part| ranks.iter().map(|it| it[part]).sum::<f64>() + 0.0);
    let [most_messages, most_bytes] = ranks.iter().copied().max_by(|a, b| a[1].total_cmp(&b[1])).unwrap_or_default();
    let round = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
    let told = |messages, bytes| format!("{} messages, {} bytes", round(messages), round(bytes));
    Outline::new(kind, format!("{label}: {}", told(messages, bytes)))
        .note([format!("the busiest rank sends {}", told(most_messages, most_bytes))])
        .field("messages", messages)
        .field("bytes", bytes)
        .field("busiest", serde_json::json!({ "messages": most_messages, "bytes": most_bytes }))
        .field("by_rank", ranks)
}
