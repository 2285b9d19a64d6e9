//! The loop of each `consume` stands under its node, and workers that run it at once meet only as the language allows.
//!
//! The other rules take the loop for a `while`, which keeps it in one piece and each trip in order.

use super::outline::Outline;
use super::uses::Use;
use super::{Result, Violation};
use crate::{Consumer, Kind};
use pleach_scope::{AccessId, Consume, Mode};

pub(super) fn check(outline: &Outline, arrays: &[Vec<Use>]) -> Result {
    let (program, frames) = (outline.program, &outline.frames);
    for (number, frame) in frames.iter().enumerate() {
        let misplaced = |what| Err(Violation::Nesting { equation: frame.node.equations().next(), what });
        if let Kind::Consume(consumer) = &frame.node.kind {
            let consume = frame.node.only_child().and_then(|child| child.consume(program));
            match consume.filter(|consume| consume.take == consumer.take) {
                None => return misplaced("a consume node does not hold just the loop of its `consume`"),
                Some(consume) if consumer.concurrent => check_workers(outline, arrays, number, consumer, &consume)?,
                Some(_) => {}
            }
        } else if frame.node.consume(program).is_some()
            && !matches!(frames[..number].last().map(|above| &above.node.kind), Some(Kind::Consume(_)))
        {
            return misplaced("the loop of a `consume` is not under a consume node");
        }
    }
    Ok(())
}

fn check_workers(
    outline: &Outline,
    arrays: &[Vec<Use>],
    number: usize,
    consumer: &Consumer,
    consume: &Consume,
) -> Result {
    let (program, sites) = (outline.program, &outline.frames[number].sites);
    let is_shared = |used: &&Use| sites.contains(&used.site.number) && used.storage.is_none_or(|it| it.frame <= number);
    let shared: Vec<&Use> = arrays.iter().flatten().filter(is_shared).filter(|used| used.mode.writes()).collect();
    let fault = |used: &&Use| {
        let what = match used.mode {
            Mode::Update(_) if !used.site.leaf.atomic => "is not atomic, although several workers run it",
            Mode::Write if program.is_scalar(used.access.array) => "has one value for all workers of its `consume`",
            _ => return None,
        };
        Some((used.site.id(), what))
    };
    let is_own = |id: AccessId| !shared.iter().any(|used| used.members.contains(&id));
    let is_seen = consumer.private.iter().any(|&array| consume.gathers(array).is_none());
    let seen = is_seen.then_some((consumer.take, "has workers that keep to themselves what is no reduction"));
    match consume.obstacle(is_own).or_else(|| shared.iter().find_map(fault)).or(seen) {
        Some((equation, what)) => Err(Violation::Control { equation, what }),
        None => Ok(()),
    }
}
