//! The declarations and statements of a random kernel, one statement to a line.
//!
//! A kernel has a grid of one to three sizes, which most of its arrays span and most of its nests cover, so that
//! statements feed each other, fuse and vectorize. How often it departs from that is drawn once for each kernel.

use crate::expression::REGIONS;
use Habit::*;
use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The arguments that are sizes of the grid.
pub const SIZES: [&str; 3] = ["n", "m", "p"];
const GRIDS: &[&[&str]] =
    &[&["n"], &["n"], &["n"], &["n", "m"], &["n", "m"], &["n", "m"], &SIZES, &["n", "19"], &["n", "m", "4"]];
const TYPES: &[&str] = &["f32", "f64", "i8", "i16", "i32", "i64", "bool"];
/// The number of time steps.
pub const TIME: &str = "nt";
/// The widest halo.
pub const HALO: i64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    /// A size and a halo.
    Sized(&'static str, i64),
    Auto(&'static str),
    Ring(i64),
    /// Rows of this length, one for each index below `n`.
    Packed(&'static str),
}

impl Axis {
    pub fn size(self) -> &'static str {
        match self {
            Self::Sized(size, _) | Self::Auto(size) => size,
            Self::Ring(_) => TIME,
            Self::Packed(_) => SIZES[0],
        }
    }
}

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub role: &'static str,
    pub ty: &'static str,
    pub axes: Vec<Axis>,
}

/// A loop index, which stays within `0..size` or a point beyond.
#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub size: &'static str,
    pub is_forall: bool,
}

/// What a kernel may have much of, so that rare things also meet each other (Groce et al., "Swarm testing", 2012).
#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    Autos,
    Branches,
    DataBounds,
    Functions,
    Lets,
    Packing,
    Ranges,
    Recurrences,
    Reductions,
    Regions,
    Rings,
    Shifts,
    Streams,
    Subscripts,
    Types,
    Whiles,
}

pub struct Generator {
    pub rng: ChaCha8Rng,
    /// Whether to keep to operations that do not round small integers.
    pub exact: bool,
    /// How likely each unusual choice is.
    oddity: f64,
    habits: Vec<Habit>,
    pub grid: &'static [&'static str],
    pub arrays: Vec<Array>,
    /// The positions of the arrays that have been assigned to, in order.
    pub written: Vec<usize>,
    pub indices: Vec<Index>,
    /// The names in scope, each with whether it is a float.
    pub lets: Vec<(String, bool)>,
    /// The array and subscripts that the current statement stores to.
    pub target: Option<(usize, Vec<String>)>,
    /// An element that the enclosing condition has shown to exist.
    pub guarded: Option<String>,
    lines: Vec<String>,
    counters: Vec<String>,
}

/// The lines of the kernel for a seed. The first opens it and the last closes it.
pub fn kernel(seed: u64, exact: bool) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut oddity, mut grid) = (*[0.01, 0.04, 0.1, 0.25].choose(&mut rng).unwrap(), *GRIDS.choose(&mut rng).unwrap());
    let common = [Autos, Branches, DataBounds, Lets, Packing, Ranges, Reductions, Regions, Rings, Subscripts, Whiles];
    let chances = common.map(|habit| (habit, 0.22)).into_iter().chain([Functions, Streams, Types].map(|it| (it, 0.12)));
    let mut habits = chances.filter(|it| rng.random_bool(it.1)).map(|it| it.0).collect_vec();
    // Values are kept in temps only in plain sweeps.
    if rng.random_bool(0.2) {
        (habits, oddity) = (vec![Shifts], 0.01);
    }
    // The polyhedral scheduler takes only affine nests.
    if rng.random_bool(0.2) {
        habits.retain(|habit| ![DataBounds, Streams, Subscripts, Whiles].contains(habit));
        habits.push(Recurrences);
        grid = GRIDS[3..].choose(&mut rng).unwrap();
    }
    let mut generator = Generator {
        rng,
        exact,
        oddity,
        habits,
        grid,
        arrays: Vec::new(),
        written: Vec::new(),
        indices: Vec::new(),
        lets: Vec::new(),
        target: None,
        guarded: None,
        lines: Vec::new(),
        counters: Vec::new(),
    };
    let declarations = generator.declarations();
    generator.block();
    if generator.habits.contains(&Streams) {
        generator.consume();
    }
    [declarations, generator.counters, generator.lines, vec!["}".into()]].concat()
}

impl Generator {
    pub fn is_odd(&mut self) -> bool {
        self.rng.random_bool(self.oddity)
    }

    pub fn indulges(&mut self, habit: Habit, chance: f64) -> bool {
        self.habits.contains(&habit) && self.rng.random_bool(chance)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).expect("there is a choice").clone()
    }

    pub fn mostly<T: Clone>(&mut self, usual: &[T], odd: &[T]) -> T {
        let choices = if self.is_odd() { odd } else { usual };
        self.pick(choices)
    }

    pub fn has_index(&self, size: &str) -> bool {
        self.indices.iter().any(|index| index.size == size)
    }

    /// Besides the arrays: the float scalars `c` and `h`, and for each size `n` an array `at_n` of indices below it.
    fn declarations(&mut self) -> Vec<String> {
        let ty = self.pick(&["f32", "f32", "f32", "f32", "f32", "f64", "f64", "f64", "f64", "f64", "i32", "i64"]);
        let mut arguments = vec![format!("nt: i64, c: {}, h: f32", if ty == "f64" { ty } else { "f32" })];
        for size in self.grid {
            let types = [(); 2].map(|()| self.mostly(&["i64", "i32"], &["i16"]));
            arguments.extend(SIZES.contains(size).then(|| format!("{size}: {}", types[0])));
            arguments.push(format!("in at_{size}: {}[-{HALO}..{size}+{HALO}]", types[1]));
        }
        let mut temps = vec!["def twice(v) = v + v".to_owned()];
        temps.extend(self.is_odd().then(|| "assume nt >= 0 and nt < 5".to_owned()));
        if self.habits.contains(&Streams) {
            arguments.push("inout tally: i64[ring 5]".into());
            temps.push(format!("stream work: {}", self.pick(&["i32", "i64", "f32", "f64"])));
        }
        for number in 0..self.rng.random_range(3..8) {
            let roles = ["in", "inout", "inout", "inout", "out", "temp", "temp", "temp"];
            let role = match number {
                0 | 1 => roles[number],
                _ if self.indulges(Autos, 0.6) || self.indulges(Recurrences, 0.3) => "temp",
                _ => self.pick(&roles),
            };
            let usual = if self.indulges(Types, 0.6) { TYPES } else { &[ty] };
            let ty = self.mostly(usual, TYPES);
            let array = Array { name: format!("a{number}"), role, ty, axes: self.axes(role, number >= 2) };
            let declaration = self.declaration(&array);
            if role == "temp" { &mut temps } else { &mut arguments }.push(declaration);
            self.arrays.push(array);
        }
        [vec![format!("kernel random({}) {{", arguments.join(", "))], temps].concat()
    }

    fn axes(&mut self, role: &str, may_be_flat: bool) -> Vec<Axis> {
        let is_flat = may_be_flat
            && (self.rng.random_bool(0.25) || self.indulges(Reductions, 0.7) || self.indulges(Recurrences, 0.3));
        let may_be_auto = role == "temp" && !self.indulges(Recurrences, 0.8);
        let is_auto = may_be_auto && (self.rng.random_bool(0.4) || self.indulges(Autos, 1.0));
        let mut axes = Vec::new();
        if self.indulges(Packing, 0.4) {
            return vec![Axis::Packed(self.grid.get(1).unwrap_or(&"3"))];
        }
        for &size in self.grid {
            if !is_flat || self.rng.random_bool(0.4) {
                let sized = Axis::Sized(size, self.mostly(&[HALO], &[0, 1, 2]));
                axes.push(if is_auto && !self.is_odd() { Axis::Auto(size) } else { sized });
            }
        }
        match if self.indulges(Rings, 0.6) { 0 } else { self.rng.random_range(0..10) } {
            0 | 1 => axes.insert(0, Axis::Ring(self.pick(&[1, 2, 3, 3]))),
            2 => axes.insert(0, Axis::Sized(TIME, 2)),
            _ if self.is_odd() => axes.push(Axis::Sized(self.pick(&["3", self.grid[0]]), 1)),
            _ => {}
        }
        if self.is_odd() {
            axes.shuffle(&mut self.rng);
        }
        axes
    }

    fn declaration(&mut self, Array { name, role, ty, axes }: &Array) -> String {
        let spelled = axes.iter().map(|axis| match axis {
            Axis::Sized(size, halo) => (format!("-{halo}..{size}+{halo}"), format!("({size}+{})", 2 * halo + 1)),
            Axis::Packed(row) => (format!("-{row}-{HALO}..(n+3)*({row}+2)"), String::new()),
            Axis::Auto(_) => ("auto".into(), String::new()),
            Axis::Ring(length) => (format!("ring {length}"), length.to_string()),
        });
        let (spelled, padded): (Vec<_>, Vec<_>) = spelled.unzip();
        let mut order = (0..axes.len()).collect_vec();
        if self.rng.random() {
            order.shuffle(&mut self.rng);
        }
        let fastest = self.pick(&["1", "1", "2", "-1"]);
        let stride = |axis| {
            let faster = order.iter().rev().take_while(|&&other| other != axis);
            faster.fold(fastest.to_owned(), |stride, &other| stride + "*" + &padded[other])
        };
        let layout = match self.mostly(&[0], &[1, 2, 2, 3]) {
            _ if *role == "temp" || axes.is_empty() => String::new(),
            1 => format!(" order({})", order.iter().join(", ")),
            2 => format!(" strides({})", (0..axes.len()).map(stride).join(", ")),
            3 => " align(64)".into(),
            _ => String::new(),
        };
        format!("{role} {}{layout}", subscripted(&format!("{name}: {ty}"), &spelled))
    }

    fn block(&mut self) {
        let (lets, is_inside) = (self.lets.len(), self.grid.iter().all(|size| self.has_index(size)));
        for _ in 0..self.pick(if is_inside { &[1, 1, 2, 3, 4] } else { &[1, 1, 2, 2, 3] }) {
            self.statement(is_inside);
        }
        self.lets.truncate(lets);
    }

    fn nested(&mut self, head: String) {
        self.lines.push(head);
        self.block();
        self.lines.push("}".into());
    }

    /// `is_inside` says that the loops around cover the grid.
    fn statement(&mut self, is_inside: bool) {
        let may_nest = self.lines.len() < 24 && self.indices.len() < 4 && self.counters.len() < 4;
        match self.rng.random_range(0..20) {
            _ if may_nest && self.indulges(Branches, 0.2) => self.branch(),
            _ if may_nest && self.indices.is_empty() && self.indulges(Rings, 0.7) => self.loops(&[TIME]),
            _ if may_nest && is_inside && self.indulges(Regions, 0.3) => self.branch(),
            _ if self.indulges(Streams, 0.2) => self.push(),
            _ if may_nest && self.indulges(Streams, 0.05) => self.consume(),
            _ if may_nest && self.indulges(Whiles, 0.15) => self.repeat(),
            _ if self.indulges(Lets, 0.3) => self.name(),
            0..2 if may_nest => self.branch(),
            2..7 if may_nest && self.indices.is_empty() => self.loops(&[TIME]),
            2..18 if may_nest && !is_inside => {
                let mut sizes = self.grid.iter().copied().filter(|size| !self.has_index(size)).collect_vec();
                if self.is_odd() {
                    sizes.shuffle(&mut self.rng);
                }
                let count = self.pick(&[1, sizes.len(), sizes.len()]);
                self.loops(&sizes[..count]);
            }
            _ if may_nest && self.is_odd() => match self.pick(&[self.grid, &["3", TIME, "while"]].concat()) {
                "while" => self.repeat(),
                size => self.loops(&[size]),
            },
            2..6 | 18 => self.name(),
            _ => self.assign(),
        }
    }

    fn loops(&mut self, sizes: &[&'static str]) {
        let is_ordered = sizes == [TIME] || self.indulges(Recurrences, 0.8);
        let usual = if is_ordered { &["for", "for", "sweep"][..] } else { &["forall", "forall", "forall", "for"] };
        let (keyword, depth) = (self.mostly(usual, &["for", "sweep", "forall"]), self.indices.len());
        let ranges = sizes.iter().map(|size| self.range(keyword, size)).join(", ");
        self.nested(format!("{keyword} {ranges} {{"));
        self.indices.truncate(depth);
    }

    fn range(&mut self, keyword: &str, size: &'static str) -> String {
        let odd = [
            "1..S-1",
            "1..S",
            "-1..S+1",
            "0..S step 2",
            "1..S step 3",
            "S//2..S",
            "0..(S+1)//2",
            "0..min(S, 11)",
            "X..S",
            "0..min(X+1, S)",
            "max(0, X-2)..min(S, X+3)",
            "X%2..S step 2",
            "0..select(X > 1, S, S-2)",
        ];
        let from_data = ["D..S", "D..D", "0..D", "1..D step 2", "0..min(I, S)"];
        let template = match self.indulges(Ranges, 0.6) {
            true => self.pick(&odd),
            false if self.indulges(DataBounds, 0.5) => self.pick(&from_data),
            false => self.mostly(&["0..S"], &odd),
        };
        let bounds = self.expand(template, size, 1);
        let reverse = if keyword == "for" { self.pick(&["", "", "", "reverse "]) } else { "" };
        let name = format!("i{}", self.indices.len());
        self.indices.push(Index { name: name.clone(), size, is_forall: keyword == "forall" });
        format!("{name} in {reverse}{bounds}")
    }

    /// The counter moves on the loop's first line, so the loop ends whichever other lines are dropped.
    fn repeat(&mut self) {
        let points = self.indices.iter().filter(|index| index.is_forall);
        let (axes, indices): (Vec<_>, Vec<_>) =
            points.map(|index| (format!("-1..{}+1", index.size), index.name.clone())).unzip();
        let name = format!("w{}", self.counters.len());
        let axes = if self.indulges(Autos, 0.5) { vec!["auto".into(); axes.len()] } else { axes };
        self.counters.push(subscripted(&format!("temp {name}: i64"), &axes));
        let (counter, limit) = (subscripted(&name, &indices), self.any_of(&["2", "min(I, 3)", "3 and C"], 1));
        self.nested(format!("{counter} = 0; while {counter} < {limit} {{ {counter} += 1"));
    }

    fn branch(&mut self) {
        let outer = self.guarded.clone();
        let conditions = if self.indulges(Regions, 0.8) { REGIONS } else { &["C", "C", "C", "G"] };
        let condition = self.any_of(conditions, 1);
        self.nested(format!("if {condition} {{"));
        self.guarded = outer;
        if self.rng.random_bool(0.4) {
            let head = self.any_of(&["else {", "else {", "else if C {"], 1);
            self.nested(head);
        }
    }

    fn push(&mut self) {
        let line = self.any_of(&["push work, I % 7"], 1);
        self.lines.push(line);
    }

    /// The body only adds integers to an array that it does not read, so the order of the elements does not show.
    fn consume(&mut self) {
        let limits = self.pick(&["", "", " workers 2 chunk 1", " chunk n"]);
        let update =
            self.any_of(&["tally[i64(e)] += I", "tally[X] -= i64(e)*I", "tally[0] += select(C, i64(e), 1)"], 1);
        let lines = [&format!("consume e in work{limits} {{"), "if e > 4 {", "push work, e - 2", "}", &update, "}"];
        self.lines.extend(lines.map(String::from));
        self.bind("tally[1] % 5".into(), false);
    }

    fn name(&mut self) {
        let is_float = self.mostly(&[self.arrays[0].is_float()], &[false]);
        let value = self.any_of(if is_float { &["F"] } else { &["I", "I", "C"] }, 2);
        self.bind(value, is_float);
    }

    fn bind(&mut self, value: String, is_float: bool) {
        let name = format!("s{}", self.lines.len());
        self.lines.push(format!("let {name} = {value}"));
        self.lets.push((name, is_float));
    }

    fn assign(&mut self) {
        let most_axes = if self.indulges(Reductions, 0.6) { self.grid.len() - 1 } else { usize::MAX };
        let position = self.array(|_, array| array.role != "in" && array.axes.len() <= most_axes).unwrap_or(1);
        let array = self.arrays[position].clone();
        let subscripts = array.axes.iter().map(|&axis| self.subscript(axis, true)).collect_vec();
        let element = subscripted(&array.name, &subscripts);
        let is_reduction = self.indices.iter().any(|index| index.size != TIME && !element.contains(&index.name));
        self.target = Some((position, subscripts));
        let updates = ["+= V", "+= V", "+= V", "-= V", "min= V", "max= V", "*= select(C, -1, 1)", "*= V", "/= V"];
        let template = match self.pick(&updates) {
            _ if array.ty == "bool" => self.pick(&["= C", "= V"]),
            _ if !self.is_readable(position) || self.rng.random_bool(if is_reduction { 0.15 } else { 0.75 }) => "= V",
            "/= V" if !array.is_float() => "*= V",
            "*= V" | "/= V" if self.exact && array.is_float() => "/= select(C, -1, 1)",
            update => update,
        };
        let depth = self.rng.random_range(0..4);
        let rest = self.any_of(&[&template.replace('V', if array.is_float() { "F" } else { "I" })], depth);
        self.lines.push(format!("{element} {rest}"));
        self.target = None;
        self.written.push(position);
    }

    pub fn is_readable(&self, position: usize) -> bool {
        self.arrays[position].role.starts_with("in") || self.written.contains(&position)
    }
}

impl Array {
    pub fn is_float(&self) -> bool {
        self.ty.starts_with('f')
    }
}

pub fn subscripted(name: &str, subscripts: &[String]) -> String {
    if subscripts.is_empty() { name.to_owned() } else { format!("{name}[{}]", subscripts.join(", ")) }
}
