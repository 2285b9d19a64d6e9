//! Packing: before a loop, a thread copies what a read touches into a buffer, in the order in which the loops read it.
//!
//! Under `j//8 > k > i > j`, the read `b[k, j]` goes to `b_pack[j//8][k][j%8]`: the buffer has an axis for each loop on
//! which the read depends (Goto and van de Geijn, "Anatomy of high-performance matrix multiplication", 2008). A pack
//! changes no value, so it is left out where the elements are no convex set or have no bound that sizes decide.

use super::copies::{Detour, in_loops};
use super::storage::{Dimension, LINE};
use super::{Generated, Generator, Placed};
use crate::ir::{Fetch, Stmt, Trips};
use crate::trace::Made;
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, BinaryOp, ExprId, Node as Expr, Symbol};
use pleach_scope::AccessId;
use pleach_space::{Conjunction, Set};
use pleach_stree::scan::{Window, is_inside};
use pleach_stree::{Iteration, Mapping, Node};
use std::rc::Rc;

/// The copy of an innermost window up to this length is written out.
const LONGEST_RUN: i128 = 64;

/// Panels whose distance is a multiple of this many bytes fall into the same cache sets.
const CACHE_PERIOD: i128 = 1024;

/// A read, seen from the loops on which it depends. They are renumbered to follow those around the pack.
struct Read<'n> {
    array: ArrayId,
    loops: Vec<&'n Iteration>,
    points: Conjunction,
    subscripts: Vec<Affine>,
}

/// A substitution that gives the loops at the depths `order` the depths from `depth` on.
fn renumber(order: &[usize], depth: usize) -> impl Fn(Symbol) -> Option<Affine> {
    move |symbol| {
        order.iter().position(|&old| Symbol::loop_at(old) == symbol).map(|new| Symbol::loop_at(depth + new).into())
    }
}

impl Generator<'_> {
    /// Makes the packs of a loop, which hold for the code that `write` makes.
    pub(super) fn with_packs(&mut self, node: &Node, write: impl FnOnce(&mut Self) -> Generated) -> Generated {
        let packs = node.iteration().map_or(&[][..], |iteration| &iteration.packs);
        if packs.is_empty() || self.lanes.is_some() {
            return write(self);
        }
        let detours = self.detours.clone();
        for (leaf, loops) in node.nests() {
            let Some(leaf) = self.placed.get(&std::ptr::from_ref(leaf)).cloned() else { continue };
            for &read in packs.iter().unique().filter(|read| read.equation == leaf.equation) {
                self.pack(&leaf, &loops, read)?;
            }
        }
        write(self)?;
        self.detours = detours;
        Ok(())
    }

    fn pack(&mut self, leaf: &Placed, loops: &[&Iteration], id: AccessId) -> Generated {
        let (program, depth) = (self.program, self.loops.len());
        let (access, declared) = (&program[id], &program[program[id].array]);
        let subscripts = in_loops(leaf, access);
        let is_read = |symbol| subscripts.iter().any(|form| form.mentions(|other| other == symbol));
        let value =
            |level: usize| loops[level - depth].schedule[&leaf.equation].substitute(&|s| leaf.placement.index(s));
        let matters = |&level: &usize| {
            let value = value(level);
            value.mentions(is_inside(depth)) && !value.mentions(|symbol| is_inside(depth)(symbol) && !is_read(symbol))
        };
        let kept = (depth..leaf.loops).filter(|level| is_read(Symbol::loop_at(*level)) || matters(level)).collect_vec();
        let is_dropped =
            |symbol| is_inside(depth)(symbol) && !kept.iter().any(|&level| Symbol::loop_at(level) == symbol);
        let is_stored = program[leaf.equation].accesses.iter().any(|a| a.mode.writes() && a.element == access.element);
        let points = leaf.placement.points.project_out(is_dropped).unwrap_or_default();
        let (Some(&innermost), [points]) = (kept.last(), points.pieces()) else { return Ok(()) };
        if is_stored || self.known.excludes(points) || (0..subscripts.len()).any(|axis| program.needs_check(id, axis)) {
            return Ok(());
        }
        let lanes = match loops[innermost - depth].mapping {
            Mapping::Vector(bytes) => (bytes / declared.ty.size()).max(1),
            _ => 1,
        };
        let Some(detour) = self.layout(access.array, points, &kept, lanes) else { return Ok(()) };

        // If the innermost loop runs along rows, the copy reads each row whole.
        let fastest = declared.layout.order.last().map(|&axis| &subscripts[axis]);
        let is_innermost = |symbol| symbol == Symbol::loop_at(innermost);
        let along_rows = fastest.is_some_and(|form| form.mentions(is_innermost));
        let order = kept
            .iter()
            .copied()
            .sorted_by_key(|&level| level == innermost || along_rows && value(level).mentions(is_innermost));
        let order = order.collect_vec();
        let new = renumber(&order, depth);
        let renumbered = |forms: &[Affine]| forms.iter().map(|form| form.substitute(&new)).collect_vec();
        let read = Read {
            array: access.array,
            loops: order.iter().map(|level| loops[level - depth]).collect(),
            points: points.substitute(&new),
            subscripts: renumbered(&subscripts),
        };
        let to = Detour {
            subscripts: detour.subscripts.as_deref().map(renumbered),
            shape: detour.shape.clone(),
            padded: Vec::new(),
            ..detour
        };
        self.copy(&read, &to, lanes)?;
        self.function.trace.made.insert((leaf.number, depth, Made::Pack(access.array)));
        self.detours.insert((leaf.key, access.element.expect("a packed read has an element")), Rc::new(detour));
        Ok(())
    }

    /// A buffer with an axis for each of the loops at the depths `kept`. The last is a multiple of `lanes` long.
    fn layout(&mut self, array: ArrayId, points: &Conjunction, kept: &[usize], lanes: usize) -> Option<Detour> {
        let (declared, mut subscripts, mut lengths, mut padded) =
            (&self.program[array], Vec::new(), Vec::new(), Vec::new());
        for &level in kept {
            let variable = Symbol::loop_at(level);
            let window =
                Window::new(points, level).or_else(|| Window::new(&points.shadow(is_inside(level + 1)), level));
            let (first, length) = match window.filter(|window| window.length < 1 << 20) {
                Some(mut window) => {
                    if Some(&level) == kept.last() {
                        window.length += (-window.length).rem_euclid(lanes as i128);
                    }
                    padded.push(window.clone());
                    (window.first, self.int(window.length as i64))
                }
                None => {
                    let alone = points.shadow(|symbol| !symbol.is_param() && symbol != variable).bounds(variable);
                    let first = alone.lower.first().filter(|_| !alone.upper.is_empty())?.clone();
                    let lengths = alone.upper.iter().map(|last| last - &first + 1).collect();
                    let (length, zero) = (self.bound(&[lengths], BinaryOp::Max), self.int(0));
                    (first, self.binary(BinaryOp::Max, length, zero))
                }
            };
            subscripts.push(Affine::from(variable) - first);
            lengths.push(length);
        }
        let product = |lengths: &[ExprId]| {
            let times =
                |product: i128, &length| product.checked_mul(self.function.exprs.affine(length)?.as_constant()?);
            lengths.iter().try_fold(declared.ty.size() as i128, times)
        };
        if product(&lengths).is_none_or(|bytes| bytes > 1 << 40) && padded.len() == kept.len() {
            return None;
        }
        if let (Some(panel), Some(row), [_, _, _, ..]) =
            (product(&lengths[1..]), lengths.get(2..).and_then(product), kept)
            && panel % CACHE_PERIOD == 0
        {
            lengths[1] = self.offset(lengths[1], (i128::from(LINE) / row).max(1) as i64);
        }
        let first = Some(self.int(0));
        let axis = |(axis, length)| Dimension { axis, first, length, stride: None };
        let shape: Rc<[_]> = lengths.into_iter().enumerate().map(axis).collect();
        Some(Detour { buffer: self.pack_buffer(array, &shape), shape, subscripts: Some(subscripts), padded })
    }

    fn copy(&mut self, read: &Read, to: &Detour, lanes: usize) -> Generated {
        let (points, (outer, last)) = (Set::from(read.points.clone()), read.loops.split_at(read.loops.len() - 1));
        self.scan(&points, outer, Trips::Any, &mut |this| {
            let window = Window::new(&read.points, this.loops.len()).filter(|window| window.length <= LONGEST_RUN);
            let full = window.as_ref().and_then(|window| window.throughout(&read.points));
            let each = |this: &mut Self, trips| {
                this.scan(&points, last, trips, &mut |this| {
                    this.restrict(&points, |this| {
                        let (target, value) = this.ends(read, to);
                        this.block.push(Stmt::Store { target, value });
                        Ok(())
                    })
                })
            };
            match window.zip(full) {
                Some((window, full)) => {
                    this.either(&full, |this| this.run(read, to, &window, lanes), |this| each(this, Trips::Few))
                }
                None => each(this, Trips::Any),
            }
        })
    }

    /// Where the element at the values of the loops goes, and the element.
    fn ends(&mut self, read: &Read, to: &Detour) -> (ExprId, ExprId) {
        let subscripts = read.subscripts.iter().map(|form| self.affine(form)).collect_vec();
        (self.in_copy(read.array, to, &[], Fetch::One), self.element(read.array, &subscripts, Fetch::One))
    }

    /// Copies a whole window of the innermost loop, in vectors where its elements are neighbours.
    fn run(&mut self, read: &Read, to: &Detour, window: &Window, lanes: usize) -> Generated {
        let (variable, ty) = (self.placeholder(), self.program[read.array].ty);
        self.loops.push(variable);
        let (target, value) = self.ends(read, to);
        self.loops.pop();
        let step = match self.function.exprs[value].clone() {
            Expr::Load(_, operands) => self.slope(operands[0], variable),
            _ => None,
        };
        let widest = if ty.size() >= 4 && step == Some(self.int(1)) { lanes.max(16 / ty.size()) } else { 1 };
        let mut place = 0;
        while place < window.length {
            let count = 1 << widest.min((window.length - place) as usize).ilog2();
            let at = [(variable, self.affine(&(&window.first + place)))];
            let [target, value] = [target, value].map(|end| {
                let end = self.instance(end, &at);
                self.widened(end, count)
            });
            self.block.push(Stmt::Store { target, value });
            place += count as i128;
        }
        Ok(())
    }
}
