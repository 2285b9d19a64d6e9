//! Gives the iterations of a loop storage of their own for a temp: all of it, or just the box that each touches.
//!
//! ```text
//! for i_tile { for j { for i { p[i, j] = f(p[i, j-1]) } } }       at i_tile  =>  p[j][8] in each tile
//! for i { t[i+1, :] = ...; out[i, :] = t[i-1, :] + t[i+1, :] }    at i       =>  three rows, which roll
//! ```
//!
//! Whether every read still finds its value is for the checker to say.

use super::find::MOST_LOOPS;
use super::footprint::{Touch, Window};
use super::{Loop, Result, Schedule, refuse};
use crate::{Buffer, Kind, Mapping, Node, Stored};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, Direction, Symbol};

/// The most slots of a rolling axis.
pub const MOST_SLOTS: i128 = 64;

impl Schedule {
    pub(super) fn privatize(&mut self, at: &Loop, name: &str) -> Result {
        let path = self.find_loop(at)?;
        for temp in self.temps_in(self.tree.node(&path).into_iter().flat_map(Node::equations), name)? {
            self.iteration(&path).properties.privatize(temp);
            self.allocate(&path, Buffer::whole(temp));
        }
        Ok(())
    }

    pub(super) fn contract(&mut self, at: &Loop, name: &str) -> Result {
        let path = self.find_loop(at)?;
        for temp in self.temps_in(self.tree.node(&path).into_iter().flat_map(Node::equations), name)? {
            // Storage for one temp may have put a node above the loop.
            self.contract_at(&self.find_loop(at)?, temp)?;
        }
        Ok(())
    }

    pub(super) fn contract_at(&mut self, path: &[usize], temp: ArrayId) -> Result {
        let (touches, loops) = (self.touches(path, temp)?, self.loops_to(path));
        if touches.iter().any(|touch| self.program[touch.access].element.is_none()) {
            let name = self.program.user_name(temp);
            refuse!("`{name}` is used by the caller's code, which expects all of it", "`privatize` it");
        }
        let (depth, windows) = (loops.len() - 1, self.windows(&touches, temp, loops.len()));
        let rolling = slide(&windows, depth).filter(|&(axis, ..)| {
            loops[depth].mapping == Mapping::Serial && self.program.ring_length(temp, axis).is_none()
        });
        let Some((axis, length, pace)) = rolling else {
            return self.confine(path, temp);
        };

        // Values pass from one iteration to the next, so their storage belongs to the loop around.
        let direction =
            if pace * loops[depth].direction.sign() > 0 { Direction::Ascending } else { Direction::Descending };
        let outer = self.tree.along(path).take(path.len()).positions(|node| node.iteration().is_some()).last();
        let home = &path[..outer.unwrap_or(0)];
        self.release(path, temp);
        let touches = self.touches(home, temp)?;
        let mut buffer = self.buffer(temp, &touches, self.windows(&touches, temp, depth));
        if !matches!(buffer.axes[axis], Stored::Window { length: whole, .. } if whole <= length) {
            buffer.axes[axis] = Stored::Rolling { length, direction };
        }
        self.allocate(home, buffer);
        Ok(())
    }

    /// Gives each iteration of the loop at `path` the box of a temp that it touches, and shares nothing between them.
    pub(super) fn confine(&mut self, path: &[usize], temp: ArrayId) -> Result {
        let touches = self.touches(path, temp)?;
        let windows = self.windows(&touches, temp, self.loops_to(path).len());
        self.iteration(path).properties.privatize(temp);
        self.allocate(path, self.buffer(temp, &touches, windows));
        Ok(())
    }

    /// Along each axis, the window that an iteration of the outer `depth` loops touches, if it has one.
    pub(super) fn windows(&self, touches: &[Touch], temp: ArrayId, depth: usize) -> Vec<Option<Window>> {
        let along = |axis| {
            let fits = |window: &Window| self.program.ring_length(temp, axis).is_none_or(|ring| window.length <= ring);
            Window::around(touches, axis, depth).filter(fits)
        };
        (0..self.program[temp].axes.len()).map(along).collect()
    }

    /// Storage for some windows, in which the axis that the fastest loops move along is contiguous.
    fn buffer(&self, temp: ArrayId, touches: &[Touch], windows: Vec<Option<Window>>) -> Buffer {
        let subscripts = |axis: usize| touches.iter().filter_map(move |it| Some((it, it.subscripts[axis].as_ref()?)));
        let stored = |(axis, window): (usize, Option<Window>)| match window {
            Some(window) if subscripts(axis).all(|(_, form)| *form == window.origin) => Stored::Fixed,
            Some(Window { origin, length }) => Stored::Window { origin, length: length as i64 },
            None => Stored::Whole,
        };
        let speed = |&axis: &usize| {
            let moves = |form: &Affine, variable| form.mentions(|symbol| symbol == variable);
            let fastest = subscripts(axis).filter(|(touch, form)| moves(form, touch.fastest)).count();
            // A subscript that is not affine may be moved by any loop.
            let deepest = |form: &Affine| (0..MOST_LOOPS).rfind(|&depth| moves(form, Symbol::loop_at(depth)));
            let unknown = touches.len() - subscripts(axis).count();
            (fastest + unknown, subscripts(axis).filter_map(|(_, form)| deepest(form)).max())
        };
        let order = self.program[temp].layout.order.iter().copied().sorted_by_cached_key(speed).collect();
        Buffer {
            axes: windows.into_iter().enumerate().map(stored).collect(),
            order: Some(order),
            ..Buffer::whole(temp)
        }
    }

    /// Takes away the storage that a temp has below the node at `path`.
    pub(super) fn release(&mut self, path: &[usize], temp: ArrayId) {
        self.tree.at(path).edit(&mut |node| node.release(|buffer| buffer.array == temp));
    }

    /// Stores a temp under the loop or the root at `path`, in place of any storage that it had there.
    fn allocate(&mut self, path: &[usize], buffer: Buffer) {
        let node = self.tree.at(path);
        match (&mut node.kind, &mut node.children[..]) {
            (Kind::Allocation(buffers), _) | (_, [Node { kind: Kind::Allocation(buffers), .. }]) => {
                buffers.retain(|other| other.array != buffer.array);
                buffers.push(buffer);
            }
            _ => node.interpose(Kind::Allocation(vec![buffer])),
        }
    }
}

/// The axis, the length and the pace of a window that overlaps itself from one iteration of the loop at `depth` to the
/// next, unless another window keeps the iterations apart.
fn slide(windows: &[Option<Window>], depth: usize) -> Option<(usize, i64, i128)> {
    let moving = windows.iter().enumerate().filter_map(|(axis, window)| {
        let window = window.as_ref()?;
        Some((axis, window.length, window.pace(depth).filter(|&pace| pace != 0)?))
    });
    let overlaps = moving.clone().all(|(_, length, pace)| pace.abs() < length);
    let (axis, length, pace) = moving.min_by_key(|&(_, length, _)| length)?;
    (overlaps && length <= MOST_SLOTS).then_some((axis, length as i64, pace))
}
