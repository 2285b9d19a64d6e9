//! A corner of an iteration space along two indices, with its tiles and the values that flow between its points.
//!
//! The statements around one leaf are run on paper at small sizes, with their other indices held still. An arrow leads from
//! the last write of an element to its read. Tiles keep their slopes, but are drawn no larger than the corner can show.

use super::{escape, figure, remark};
use crate::dump::Notation;
use crate::explain::{tile_words, tiles};
use crate::source::{listed, subject};
use crate::{Compiled, Source};
use indexmap::{IndexMap, IndexSet};
use itertools::{Itertools, iproduct};
use pleach_cost::Sizes;
use pleach_expr::{Affine, Symbol, Value};
use pleach_scope::{AccessId, EquationId, Program};
use pleach_space::{Constraint, Point};
use std::collections::HashMap;

/// The rows and columns of the corner, and the side of a cell.
const CORNER: [i128; 2] = [8, 12];
const CELL: i128 = 34;
const MARGIN: i128 = 44;
/// The largest tile that is drawn, or twice this if it is steeply skewed.
const TILE: i128 = 4;
/// The sizes to try.
const SIZES: [i64; 4] = [14, 16, 64, 512];
/// The leaves and the outer indices that are tried, and the statements that are run.
const MOST_LEAVES: usize = 4;
const MOST_AXES: usize = 4;
const MOST_STATEMENTS: usize = 24;
/// With more arrows than this for each point, only those into one point show.
const MOST_ARROWS: usize = 3;

/// A row and a column, as values of two indices.
type Cell = [i128; 2];

/// Two indices of one equation, with values for all else.
struct Plane<'a> {
    program: &'a Program,
    equation: EquationId,
    /// The depths of the rows, if there are any, and of the columns.
    axes: [Option<usize>; 2],
    /// The sizes, and an instance.
    anchor: &'a Point,
}

struct Picture {
    equation: EquationId,
    axes: [Option<usize>; 2],
    /// Each point, with the number of its tile.
    points: IndexMap<Cell, usize>,
    /// The points that each takes values from.
    sources: IndexMap<Cell, IndexSet<Cell>>,
    /// The tiles that cut the plane, in words.
    tiles: Vec<String>,
}

impl Plane<'_> {
    fn at(&self, cell: Cell) -> impl Fn(Symbol) -> i128 {
        move |symbol| match self.axes.iter().position(|axis| axis.map(Symbol::index) == Some(symbol)) {
            Some(axis) => cell[axis],
            None => self.anchor.get(&symbol).copied().unwrap_or(0),
        }
    }

    fn corner(&self) -> Vec<Cell> {
        let near = |axis: Option<usize>| {
            let centre = axis.and_then(|depth| self.anchor.get(&Symbol::index(depth))).copied().unwrap_or(0);
            axis.map_or(0..=0, |_| centre - CORNER[1]..=centre + CORNER[1])
        };
        let cells = iproduct!(near(self.axes[0]), near(self.axes[1])).map(<[_; 2]>::from);
        let cells = cells.filter(|&cell| self.program[self.equation].domain.contains(&self.at(cell))).collect_vec();
        let least = least(&cells);
        cells.into_iter().filter(|cell| (0..2).all(|axis| cell[axis] - least[axis] < CORNER[axis])).collect()
    }

    /// What sorts the instances of an equation into source order.
    fn time(&self, id: EquationId, cells: &[Cell]) -> Vec<(Vec<i128>, EquationId, Cell)> {
        let (program, space) = (self.program, &self.program[id].space);
        let opener = |depth| program.equations.iter().position(|it| it.space.shared_depth(space) > depth);
        let openers = (0..space.depth()).filter_map(opener).collect_vec();
        let instance = |&cell: &Cell| {
            let loops = openers.iter().zip(&space.intervals).enumerate();
            let places = loops.flat_map(|(depth, (&opener, interval))| {
                [opener as i128, self.at(cell)(Symbol::index(depth)) * interval.direction.sign()]
            });
            (places.chain([id.index() as i128]).collect(), id, cell)
        };
        cells.iter().filter(|&&cell| program[id].domain.contains(&self.at(cell))).map(instance).collect()
    }

    fn sources(&self, cells: &[Cell]) -> IndexMap<Cell, IndexSet<Cell>> {
        let (program, own) = (self.program, &self.program[self.equation]);
        let are_named_alike = |id: &EquationId| {
            let name = |id: EquationId, depth: usize| Some(&program[id].space.intervals.get(depth)?.name);
            self.axes.iter().flatten().all(|&depth| name(*id, depth) == name(self.equation, depth))
        };
        let body = if own.depth() > 0 { program.loop_body(self.equation, 0) } else { Vec::new() };
        let near = body.into_iter().filter(are_named_alike).sorted_by_key(|id| id.0.abs_diff(self.equation.0));
        let instances = near.take(MOST_STATEMENTS).flat_map(|id| self.time(id, cells)).sorted();
        let (mut writers, mut sources) = (HashMap::new(), IndexMap::<Cell, IndexSet<Cell>>::new());
        for (_, id, cell) in instances {
            let element = |access: AccessId| {
                let array = program[access].array;
                let slot = |(axis, form): (usize, &Affine)| {
                    let value = form.evaluate(&self.at(cell))?;
                    Some(program.ring_length(array, axis).map_or(value, |length| value.rem_euclid(length)))
                };
                let happens = program[access].condition.as_ref().is_none_or(|set| set.contains(&self.at(cell)));
                let forms = program.affine_subscripts(access).filter(|_| happens)?;
                Some((array, forms.into_iter().enumerate().map(slot).collect::<Option<Vec<_>>>()?))
            };
            for (element, mode) in program.accesses(id).filter_map(|(id, it)| Some((element(id)?, it.mode))) {
                if let Some(&writer) = writers.get(&element).filter(|&&writer| mode.reads() && writer != cell) {
                    sources.entry(cell).or_default().insert(writer);
                }
                writers.extend(mode.writes().then_some((element, cell)));
            }
        }
        sources
    }

    /// `forms` are the values of the loops around the equation.
    fn picture(&self, forms: &[Affine]) -> Picture {
        let is_axis = |symbol| self.axes.iter().flatten().any(|&depth| Symbol::index(depth) == symbol);
        let cuts = forms.iter().flat_map(tiles).filter(|tile| !tile.0.mentions(|it| !it.is_param() && !is_axis(it)));
        let cuts = cuts.sorted_by_key(|tile| tile.1).unique_by(|tile| tile.0.terms()).collect_vec();
        let (cells, mut numbers) = (self.corner(), IndexSet::new());
        let point = |&cell: &Cell| {
            let place = |(form, size): &&(Affine, i128)| {
                form.floor_div((TILE * form.largest_coefficient().clamp(1, 2)).min(*size)).evaluate(&self.at(cell))
            };
            (cell, numbers.insert_full(cuts.iter().map(place).collect_vec()).0)
        };
        let names = Notation::of(self.program, self.equation);
        Picture {
            equation: self.equation,
            axes: self.axes,
            points: cells.iter().map(point).collect(),
            sources: self.sources(&cells),
            tiles: cuts.iter().map(|tile| tile_words(names, tile)).collect(),
        }
    }
}

fn least<'a>(cells: impl IntoIterator<Item = &'a Cell> + Copy) -> Cell {
    [0, 1].map(|axis| cells.into_iter().map(|cell| cell[axis]).min().unwrap_or(0))
}

/// Small sizes at which an equation runs, and one of its instances from the middle if there is one.
fn anchor(program: &Program, equation: EquationId) -> Option<Point> {
    SIZES.into_iter().find_map(|size| {
        let sizes = Sizes::new(program, |_| Some(Value::Int(size))).ok()?;
        let domain = program[equation].domain.substitute(&|symbol| sizes.form(symbol));
        let inner = (0..program[equation].depth()).map(|depth| Constraint::at_most(4, Symbol::index(depth)));
        let middle =
            inner.fold(domain.clone(), |set, bound| Some(set.with(bound)).filter(|it| !it.is_empty()).unwrap_or(set));
        let params = (0..program.params.len() as u32).map(Symbol::Param);
        let mut point = middle.sample().ok()??;
        point.extend(params.filter_map(|param| Some((param, sizes.get(param)?))));
        Some(point)
    })
}

/// The picture that shows most, among the planes of the busiest leaves.
pub(super) fn draw(Compiled { program, tree, .. }: &Compiled, source: &Source) -> String {
    let program = &without_choices(program);
    let leaves = tree.schedules().into_iter().filter(|(leaf, _)| program[leaf.equation].depth() > 0);
    let leaves = leaves.sorted_by_key(|(leaf, forms)| {
        let equation = &program[leaf.equation];
        let is_affine = equation.accesses.iter().flat_map(|it| &it.subscripts).all(|it| it.is_exact());
        std::cmp::Reverse((is_affine, equation.name.is_some(), equation.depth(), forms.len(), equation.accesses.len()))
    });
    let mut pictures = Vec::new();
    for (leaf, forms) in leaves.take(MOST_LEAVES) {
        let Some(anchor) = &anchor(program, leaf.equation) else { continue };
        let depths = (0..program[leaf.equation].depth().min(MOST_AXES)).map(Some);
        let planes = depths.tuple_combinations().chain([(None, Some(0))]).map(<[_; 2]>::from);
        pictures.extend(planes.map(|axes| Plane { program, equation: leaf.equation, axes, anchor }.picture(&forms)));
    }
    let interest = |it: &&Picture| {
        let steps = it.sources.iter().flat_map(|(to, from)| from.iter().map(|from| [to[0] - from[0], to[1] - from[1]]));
        (it.points.len() > CORNER[1] as usize, steps.unique().count().min(2), it.tiles.len())
    };
    match pictures.iter().rev().filter(|it| !it.points.is_empty()).max_by_key(interest) {
        Some(picture) => picture.render(program, source),
        None => remark("No statement runs in a loop at small sizes."),
    }
}

/// The program whose domains do not depend on the sizes that only choose a form of a time loop.
fn without_choices(program: &Program) -> Program {
    let mut program = program.clone();
    for equation in &mut program.equations {
        let pieces = equation.domain.pieces().iter();
        equation.domain = pieces.map(|piece| piece.filtered(|form| form.mentions(|it| !it.is_param()))).collect();
    }
    program
}

impl Picture {
    fn render(&self, program: &Program, source: &Source) -> String {
        let cells = self.points.keys().copied().collect_vec();
        let origin = least(&cells);
        let place = |cell: Cell| [1, 0].map(|axis| MARGIN + (cell[axis] - origin[axis]) * CELL + CELL / 2);
        let [width, height] = [0, 1].map(|axis| cells.iter().map(|&it| place(it)[axis]).max().unwrap_or(0) + CELL);
        let name = |axis: usize| self.axes[axis].map(|depth| &program[self.equation].space.intervals[depth].name);
        let label = |x, y, text: &str| format!("<text class=\"dim mid\" x=\"{x}\" y=\"{y}\">{}</text>", escape(text));
        let mut shapes = Vec::new();
        for (axis, name) in (0..2).filter_map(|axis| Some((axis, name(axis)?))) {
            let at = |along, across, text: &str| {
                if axis == 0 { label(across, along + 4, text) } else { label(along, across + 4, text) }
            };
            let values = cells.iter().unique_by(|cell| cell[axis]);
            shapes.extend(values.map(|&cell| at(place(cell)[1 - axis], MARGIN - 12, &cell[axis].to_string())));
            shapes.push(at(([height, width][axis] + MARGIN - CELL / 2) / 2, 10, name).replacen("dim", "code", 1));
        }
        for (&cell, tile) in self.points.iter().filter(|_| !self.tiles.is_empty()) {
            let [x, y] = place(cell).map(|centre| centre - CELL / 2);
            let hue = tile * 137 % 360;
            shapes.push(format!(
                "<rect class=\"tile\" x=\"{x}\" y=\"{y}\" width=\"{CELL}\" height=\"{CELL}\" fill=\"hsl({hue} 70% 55%)\"/>"
            ));
            for (before, stroke) in [([cell[0] - 1, cell[1]], 'h'), ([cell[0], cell[1] - 1], 'v')] {
                let is_edge = self.points.get(&before).is_some_and(|other| other != tile);
                shapes.extend(is_edge.then(|| format!("<path class=\"edge\" d=\"M{x} {y}{stroke}{CELL}\"/>")));
            }
        }
        let centre = [0, 1].map(|axis| origin[axis] + CORNER[axis] / 2);
        let focus = self.sources.keys().min_by_key(|cell| (cell[0] - centre[0]).abs() + (cell[1] - centre[1]).abs());
        for &cell in &cells {
            let [x, y] = place(cell);
            let arrows = self.sources.get(&cell).into_iter().flatten().map(|&from| arrow(place(from), [x, y]));
            shapes.push(format!(
                "<g class=\"point{}\">{}<circle cx=\"{x}\" cy=\"{y}\" r=\"3.5\"/></g>",
                if focus == Some(&cell) { " focus" } else { "" },
                arrows.collect::<String>()
            ));
        }
        let is_crowded = self.sources.values().any(|sources| sources.len() > MOST_ARROWS);
        let shapes =
            format!("<g class=\"space {}\">{}</g>", if is_crowded { "crowded" } else { "sparse" }, shapes.concat());
        let arrows = match self.sources.len() {
            0 => "No value flows between these points through an affine subscript.",
            _ => "Arrows bring a point the values that it reads; point at another for its own.",
        };
        let tiles = match listed(&self.tiles, 4) {
            tiles if tiles.is_empty() => "No tiles cut this plane.".into(),
            tiles => format!("Colours are the tiles of {tiles}, drawn smaller."),
        };
        let subject = subject(program, &[&program[self.equation]], source);
        figure(
            width as f64,
            height as f64,
            &shapes,
            &format!("A corner of the loops around {subject}. {arrows} {tiles}"),
        )
    }
}

/// An arrow between two centres that stops short of both dots, and bends if it would pass over others.
fn arrow(from: [i128; 2], to: [i128; 2]) -> String {
    let [[x0, y0], [x1, y1]] = [from, to].map(|point| point.map(|value| value as f64));
    let (dx, dy, length) = (x1 - x0, y1 - y0, (x1 - x0).hypot(y1 - y0));
    let (gap, bend) = (6.0 / length, if length > 1.5 * CELL as f64 { 0.18 } else { 0.0 });
    let (start, end) = ((x0 + dx * gap, y0 + dy * gap), (x1 - dx * gap, y1 - dy * gap));
    let middle = ((x0 + x1) / 2.0 + dy * bend, (y0 + y1) / 2.0 - dx * bend);
    let [start, middle, end] = [start, middle, end].map(|(x, y)| format!("{x:.0} {y:.0}"));
    format!("<path class=\"arc flow\" d=\"M{start}Q{middle} {end}\"/>")
}
