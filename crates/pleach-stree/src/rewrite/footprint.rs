//! The box of a temp's elements that one iteration of a loop touches.
//!
//! Under loops `(j//32, j)`, the reads `t[j-1]` and `t[j+1]` are `t[c1-1]` and `t[c1+1]`. Putting in the bounds of `c1`
//! gives a window of 34 elements that starts at `32*c0 - 1`. The solver is asked only where those bounds do not tell.

use super::find::LARGEST_NUMBER;
use super::{Result, Schedule, refuse};
use crate::{Iteration, Kind, Mapping, Node, Placement};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Atom, Symbol};
use pleach_scope::{Access, AccessId, Subscript};
use pleach_space::{Bounds, Conjunction, Set};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The most bounds of one subscript, and the most origins of one window, that are tried.
const MOST_TRIED: usize = 8;

/// An access of one leaf, in terms of the loops around it.
pub(super) struct Touch {
    pub access: AccessId,
    /// The values of the loops at which it may happen.
    pub points: Rc<Set>,
    /// None along an axis whose subscript is not affine.
    pub subscripts: Vec<Option<Affine>>,
    /// The variable of its vector loop, or else of its innermost one.
    pub fastest: Symbol,
}

/// Some neighbouring indices along an axis.
#[derive(Clone)]
pub(super) struct Window {
    pub origin: Affine,
    pub length: i128,
}

impl Schedule {
    /// The loops from the root to the end of `path`.
    pub(super) fn loops_to(&self, path: &[usize]) -> Vec<&Iteration> {
        self.tree.along(path).filter_map(Node::iteration).collect()
    }

    /// The accesses to `temp` under the node at `path`, but for those with storage of their own in a loop further in.
    pub(super) fn touches(&self, path: &[usize], temp: ArrayId) -> Result<Vec<Touch>> {
        let (mut around, mut touches) = (self.loops_to(path), Vec::new());
        let (depth, body) = (around.len(), self.tree.node(path).into_iter().flat_map(|node| &node.children));
        body.into_iter().try_for_each(|child| self.note_touches(child, temp, depth, &mut around, &mut touches))?;
        Ok(touches)
    }

    fn note_touches<'a>(
        &self,
        node: &'a Node,
        temp: ArrayId,
        depth: usize,
        around: &mut Vec<&'a Iteration>,
        touches: &mut Vec<Touch>,
    ) -> Result {
        let leaves = match &node.kind {
            Kind::Allocation(own) if around.len() > depth && own.iter().any(|it| it.array == temp) => return Ok(()),
            Kind::Expressions(leaves) => &leaves[..],
            _ => &[],
        };
        for leaf in leaves {
            let accesses = self.program.accesses(leaf.equation).filter(|(_, access)| access.array == temp);
            if accesses.clone().next().is_none() {
                continue;
            }
            let schedule = around.iter().map(|outer| outer.schedule[&leaf.equation].clone()).collect_vec();
            let Some(placement) = Placement::new(&self.program, leaf, &schedule) else {
                let statement = self.statement_of(leaf);
                refuse!("the loops around `{statement}` do not tell its instances apart", "mend them first");
            };
            let in_loops = |subscript: &Subscript| match subscript {
                Subscript::Affine(form) => Some(placement.value(form, &schedule)),
                _ => None,
            };
            let vector = around.iter().position(|outer| matches!(outer.mapping, Mapping::Vector(_)));
            let fastest = Symbol::loop_at(vector.unwrap_or(around.len().saturating_sub(1)));
            let points = Rc::new(placement.points.clone());
            touches.extend(accesses.map(|(access, Access { subscripts, .. })| Touch {
                access,
                points: points.clone(),
                subscripts: subscripts.iter().map(in_loops).collect(),
                fastest,
            }));
        }
        let outer = around.len();
        around.extend(node.iteration());
        node.children.iter().try_for_each(|child| self.note_touches(child, temp, depth, around, touches))?;
        around.truncate(outer);
        Ok(())
    }
}

impl Window {
    /// The shortest that holds the subscripts along `axis` in each iteration of the outer `depth` loops.
    pub fn around(touches: &[Touch], axis: usize, depth: usize) -> Option<Self> {
        let (mut reaches, mut known) = (Vec::new(), FxHashMap::default());
        for touch in touches {
            let form = touch.subscripts[axis].as_ref()?;
            for piece in touch.points.pieces() {
                // The reads of a stencil differ by constants.
                let find = || [-1, 1].map(|side| extremes(piece, &(form - form.offset()), depth, side));
                let ends = known.entry((std::ptr::from_ref(piece), form.terms())).or_insert_with(find);
                reaches.push((
                    piece,
                    form,
                    ends.each_ref().map(|ends| ends.iter().map(|end| end + form.offset()).collect_vec()),
                ));
            }
        }
        let origins = reaches.iter().flat_map(|(_, _, [lows, highs])| {
            lows.iter().filter(|low| highs.iter().any(|high| high.terms() == low.terms())).map(|low| low - low.offset())
        });
        let from = |origin: Affine| {
            let (mut first, mut last) = (i128::MAX, i128::MIN);
            for (piece, form, [lows, highs]) in &reaches {
                let offsets = |ends: &[Affine]| {
                    ends.iter().filter(|end| end.terms() == origin.terms()).map(Affine::offset).collect_vec()
                };
                let plain = offsets(lows).into_iter().max().zip(offsets(highs).into_iter().min());
                let (low, high) =
                    match plain.map_or_else(|| piece.range_of(&(*form - &origin)), |it| (Some(it.0), Some(it.1))) {
                        (Some(low), Some(high)) => (low, high),
                        _ if piece.is_empty() => continue,
                        _ => return None,
                    };
                (first, last) = (first.min(low), last.max(high));
            }
            let length = last.checked_sub(first).filter(|span| (0..LARGEST_NUMBER).contains(span))? + 1;
            Some(Self { origin: origin + first, length })
        };
        origins.unique().take(MOST_TRIED).filter_map(from).min_by_key(|window| window.length)
    }

    /// How far it moves in one step of the loop at `depth`, if that is a constant.
    pub fn pace(&self, depth: usize) -> Option<i128> {
        let variable = Symbol::loop_at(depth);
        (!self.origin.mentions_in_floor(|symbol| symbol == variable)).then(|| self.origin.coefficient(variable))
    }
}

/// Forms in the outer `depth` loops that `form` does not pass in `piece`, downward or upward as `side` is -1 or 1.
fn extremes(piece: &Conjunction, form: &Affine, depth: usize, side: i128) -> Vec<Affine> {
    let is_inner = |symbol| matches!(symbol, Symbol::Loop(level) if level as usize >= depth);
    let (mut found, mut open) = (Vec::new(), vec![form.clone()]);
    for _ in 0..MOST_TRIED * MOST_TRIED {
        let Some(form) = open.pop().filter(|_| found.len() < MOST_TRIED) else { break };
        match form.terms().iter().rfind(|term| term.0.mentions(&is_inner)) {
            None => found.push(form),
            Some(&(Atom::Symbol(inner), factor)) => {
                let Bounds { lower, upper, .. } = piece.bounds(inner);
                let ends = if factor * side > 0 { upper } else { lower };
                let outer = ends.iter().filter(|end| !end.mentions(|symbol| is_inner(symbol) && symbol > inner));
                open.extend(outer.map(|end| &form + (end - inner) * factor).filter(Affine::is_modest));
            }
            Some(_) => {}
        }
    }
    found
}
