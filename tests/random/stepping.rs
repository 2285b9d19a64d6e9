//! Random time-stepping kernels, most of which can be tiled in time, one statement to a line.
//!
//! Fields are swept with lopsided stencils whose weights sum to about 1, so that values and their rounding stay small over
//! many steps. Edges, snapshots and sparse points stand between the sweeps, and now and then something that forbids tiles.
//! In the periodic family, most axes wrap around or stop at their edges, and sparse points also touch cells beside theirs.

use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The argument that counts the sparse points.
pub const POINTS: &str = "np";
const GRIDS: [&[&str]; 5] = [&["n", "m"], &["n", "m"], &["n", "m", "p"], &["n", "m", "p"], &["n", "2", "m", "p"]];
const INDICES: [&str; 4] = ["x", "y", "z", "w"];
const HALO: i64 = 4;
const WRAPS: [&str; 10] = [
    "(@) % #",
    "(@) % #",
    "select(@ < 0, @ + #, select(@ >= #, @ - #, @))",
    "(@ + #) % #",
    "((@ - 1) % # + 1) % #",
    "select(@ < 0, max(@ + #, 0), select(@ >= #, min(@ - #, #), @))",
    "min(max(@, 0), # - 1)",
    "abs(@)",
    "@",
    "@",
];

/// How a field keeps its time levels.
#[derive(Clone, Copy, PartialEq)]
enum Levels {
    Ring(i64),
    History,
    InPlace,
}

/// Writes some statements of a step about one field.
type Part = fn(&mut Generator, usize);

struct Generator {
    rng: ChaCha8Rng,
    /// Whether the C must round as the interpreter does, so that a condition may look at computed values.
    strict: bool,
    ty: &'static str,
    grid: &'static [&'static str],
    /// For each axis, how a subscript `@` is brought back into `0..#`. If that is a plain `@`, halos may be copied.
    wraps: Vec<Option<&'static str>>,
    fields: Vec<Levels>,
    /// The first time, and the direction of the current loop.
    start: &'static str,
    forward: i64,
    arguments: Vec<String>,
    temps: Vec<String>,
    lines: Vec<String>,
}

/// The lines of the kernel for a seed. The first opens it and the last closes it.
pub fn kernel(seed: u64, strict: bool, periodic: bool) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let ty = *["f32", "f32", "f64", "f64", "f64", "i16", "i32", "i64"].choose(&mut rng).unwrap();
    let (grid, start) = (*GRIDS.choose(&mut rng).unwrap(), *["0", "0", "1", "-5", "c"].choose(&mut rng).unwrap());
    let wraps = grid.iter().map(|_| (periodic && rng.random_bool(0.7)).then(|| *WRAPS.choose(&mut rng).unwrap()));
    let wraps = wraps.collect();
    let (fields, arguments, temps, lines) = Default::default();
    let mut generator = Generator { rng, strict, ty, grid, wraps, fields, start, forward: 1, arguments, temps, lines };
    generator.declare();
    for _ in 0..generator.pick(&[1, 1, 1, 1, 1, 1, 1, 2]) {
        let guard = generator.rarely(0.12, &["c > 0", "mask[0] >= 0", "n > 2"]);
        generator.under(guard, Generator::time_loop);
    }
    let header = format!("kernel stepping({}) {{", generator.arguments.join(", "));
    [vec![header], generator.temps, generator.lines, vec!["}".into()]].concat()
}

fn shifted(base: &str, by: i64) -> String {
    if by == 0 { base.into() } else { format!("{base}{by:+}") }
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    fn rarely(&mut self, chance: f64, choices: &[&str]) -> Option<String> {
        self.rng.random_bool(chance).then(|| self.pick(choices).into())
    }

    fn block(&mut self, head: String, body: impl FnOnce(&mut Self)) {
        self.lines.push(head + " {");
        body(self);
        self.lines.push("}".into());
    }

    fn under(&mut self, condition: Option<String>, body: impl FnOnce(&mut Self)) {
        match condition {
            Some(condition) => self.block(format!("if {condition}"), body),
            None => body(self),
        }
    }

    fn is_float(&self) -> bool {
        self.ty.starts_with('f')
    }

    fn axes(&self) -> String {
        self.grid.iter().map(|size| format!("-{HALO}..{size}+{HALO}")).join(", ")
    }

    fn times(&self) -> String {
        format!("{0}-2..{0}+nt+2", self.start)
    }

    fn declare(&mut self) {
        let (ty, axes, cell) = (self.ty, self.axes(), self.pick(&["i16", "i32", "i64"]));
        for size in self.grid {
            self.arguments.extend(size.parse::<i64>().is_err().then(|| format!("{size}: i64")));
            self.arguments.push(format!("in at_{size}: {cell}[2, {POINTS}]"));
        }
        self.arguments.push(format!("nt: i64, c: i64, {POINTS}: i64, in mask: i32[{POINTS}+1]"));
        self.arguments.push(format!("in a: {ty}[{axes}], in b: {ty}[{axes}], in s: {ty}[{}, {POINTS}]", self.times()));
        self.arguments.push(format!("in wet: bool[{axes}]"));
        self.arguments.sort_by_key(|argument| argument.starts_with("in "));
        for field in 0..self.pick(&[1, 1, 2, 2, 3]) {
            let kinds = [Levels::Ring(2), Levels::Ring(3), Levels::History, Levels::InPlace, Levels::InPlace];
            let levels = self.pick(&kinds[..if field == 0 { 4 } else { 5 }]);
            let time = match levels {
                Levels::Ring(length) => format!("ring {length}, "),
                Levels::History => self.times() + ", ",
                Levels::InPlace => String::new(),
            };
            self.arguments.push(format!("inout u{field}: {ty}[{time}{axes}]"));
            self.fields.push(levels);
        }
    }

    /// Declares one more result.
    fn output(&mut self, axes: &str) -> String {
        let name = format!("r{}", self.arguments.len());
        self.arguments.push(format!("inout {name}: {}[{axes}]", self.ty));
        name
    }

    fn time_loop(&mut self) {
        self.forward = self.pick(&[1, 1, -1]);
        let direction = if self.forward < 0 { "reverse " } else { "" };
        let mut parts = (0..self.fields.len()).map(|field| (Self::sweep as Part, field)).collect_vec();
        let kinds = self.pick(&[0..23, 0..23, 10..18]);
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let part = match self.rng.random_range(kinds.clone()) {
                0..2 => Self::sweep,
                2..6 => Self::edge,
                6..8 => Self::snapshot,
                8..10 => Self::gradient,
                10..18 => Self::sparse,
                18..21 => Self::unusual_nest,
                _ => Self::obstacle,
            };
            parts.push((part, self.field()));
        }
        if self.wraps.contains(&Some("@")) {
            parts.push((Self::halos, self.field()));
        }
        if self.rng.random() {
            parts.shuffle(&mut self.rng);
        }
        self.block(format!("for t in {direction}{0}..{0}+nt", self.start), |this| {
            for (part, field) in parts {
                let guard = this.rarely(0.12, &["t % 4 == 3", "t > 2", "t % (c+3) == 0", "c != 1", "mask[0] < 2"]);
                this.under(guard, |this| part(this, field));
            }
        });
    }

    fn field(&mut self) -> usize {
        self.rng.random_range(0..self.fields.len())
    }

    /// An element of a field, some steps ahead.
    fn element(&self, field: usize, ahead: i64, place: &[String]) -> String {
        let time = (self.fields[field] != Levels::InPlace).then(|| shifted("t", ahead * self.forward));
        format!("u{field}[{}]", time.iter().chain(place).format(", "))
    }

    fn here(&self) -> Vec<String> {
        INDICES[..self.grid.len()].iter().map(|&index| index.into()).collect()
    }

    fn near(&mut self, radius: i64) -> Vec<String> {
        let mut by = || if self.rng.random_bool(0.6) { self.rng.random_range(-radius..=radius) } else { 0 };
        INDICES[..self.grid.len()].iter().map(|index| shifted(index, by())).collect()
    }

    fn ranges(&mut self) -> Vec<String> {
        let (grid, is_whole) = (self.grid, self.rng.random_bool(0.7));
        let parts = [
            "0..#",
            "0..#",
            "1..#-1",
            "-1..#+1",
            "0..#//2",
            "#//2..#",
            "0..min(#, 3)",
            "0..# step 2",
            "0..min(#, t)",
            "max(t, 0)..#",
        ];
        let range = |(size, index)| {
            let range = if is_whole { parts[0] } else { self.pick(&parts) };
            format!("{index} in {}", range.replace('#', size))
        };
        grid.iter().copied().zip(INDICES).map(range).collect()
    }

    fn forall(&mut self, body: impl FnOnce(&mut Self)) {
        let head = format!("forall {}", self.ranges().join(", "));
        let regions = ["x > 1", "x <= y", "(x + y + t) % 2 == 0", "a[0, ..] > 1", "wet[0, ..]", "x < t"];
        let region = self.rarely(0.12, &regions);
        let region = region.map(|region| region.replace("0, ..", &self.here().join(", ")));
        self.block(head, |this| this.under(region, body));
    }

    /// A read that a `forall` which writes `target` may make.
    fn read(&mut self, target: usize, radius: i64) -> String {
        let (field, ahead) = (self.field(), self.pick(&[0, 0, 0, 1, -1]));
        let is_written = match self.fields[field] {
            Levels::Ring(length) => (ahead - 1) % length == 0,
            Levels::History => ahead == 1,
            Levels::InPlace => true,
        };
        let place = self.near(if field == target && is_written { 0 } else { radius });
        self.element(field, ahead, &self.wrapped(place))
    }

    fn wrapped(&self, place: Vec<String>) -> Vec<String> {
        let along = |(at, wrap, size): (String, &Option<&str>, &&str)| match wrap {
            Some(wrap) if at.len() > 1 => wrap.replace('@', &at).replace('#', size),
            _ => at,
        };
        itertools::izip!(place, &self.wraps, self.grid).map(along).collect()
    }

    /// Fills the halos of the periodic axes from their far ends.
    fn halos(&mut self, field: usize) {
        for axis in self.wraps.iter().positions(|wrap| *wrap == Some("@")).collect_vec() {
            let (size, width, mut ranges) = (self.grid[axis], self.pick(&[1, 1, 2, 3]), self.ranges());
            ranges[axis] = format!("h in 0..{width}");
            let ends = self.pick(&[[("-1-h", "#-1-h"), ("#+h", "h")], [("h-$", "#-$+h"), ("#+h", "h")]]);
            let lines = ends.map(|ends| {
                let [to, from] = <[_; 2]>::from(ends).map(|end| {
                    let mut place = self.here();
                    place[axis] = end.replace('#', size).replace('$', &width.to_string());
                    self.element(field, 1, &place)
                });
                format!("{to} = {from}")
            });
            self.block(format!("for {}", ranges.join(", ")), |this| this.lines.extend(lines));
        }
    }

    fn mean(&self, terms: &[String]) -> String {
        let sum = terms.join(" + ");
        if self.is_float() { format!("({sum})/{}", terms.len()) } else { sum }
    }

    fn stencil(&mut self, target: usize, radius: i64) -> String {
        let terms = (0..self.pick(&[2, 3, 4])).map(|_| self.read(target, radius)).collect_vec();
        self.mean(&terms)
    }

    /// A factor near 1 that is worth computing once, with `@` for its place.
    fn invariant(&mut self) -> &'static str {
        match self.is_float() {
            true => {
                self.pick(&["sqrt(a[@])/sqrt(b[@])", "sin(a[@])*sqrt(b[@])", "exp(-a[@])*cos(b[@])*4", "a[@]/b[@]"])
            }
            false => "a[@]",
        }
    }

    fn sweep(&mut self, field: usize) {
        let (here, radius) = (self.here(), self.pick(&[1, 1, 2, 3]));
        self.forall(|this| {
            let mut terms = vec![this.stencil(field, radius)];
            match this.rng.random_range(0..10) {
                0 | 1 => terms.push(this.through_temp(field)),
                2 | 3 => terms.push(this.nested_derivative(field)),
                4 | 5 => terms[0] += &format!("*{}", this.invariant().replace('@', &this.near(1).join(", "))),
                6 => {
                    let name = format!("l{}", this.lines.len());
                    this.lines.push(format!("let {name} = {}", terms[0]));
                    terms = vec![name.clone(), this.read(field, radius), name];
                }
                _ => {}
            }
            this.lines.push(format!("{} = {}", this.element(field, 1, &here), this.mean(&terms)));
        });
    }

    fn through_temp(&mut self, target: usize) -> String {
        let name = format!("g{}", self.temps.len());
        self.temps.push(format!("temp {name}: {}[{}]", self.ty, self.grid.iter().map(|_| "auto").join(", ")));
        let value = self.stencil(target, 1);
        let element = format!("{name}[{}]", self.here().join(", "));
        self.lines.push(format!("{element} = {value}"));
        if let Some(region) = self.rarely(0.3, &["x == 0", "x >= n-1", "y < 1 or x == n", "t % 2 == 0"]) {
            let line = format!("{element} = {}", self.read(target, 1));
            self.under(Some(region), |this| this.lines.push(line));
        }
        let reads = [(); 2].map(|()| format!("{name}[{}]", self.near(2).join(", ")));
        self.mean(&reads)
    }

    /// One costly flux at several shifts.
    fn nested_derivative(&mut self, target: usize) -> String {
        let field = self.field();
        let (factor, axis) = (self.invariant(), self.rng.random_range(0..self.grid.len()));
        let (inner, reach) = (self.rng.random_range(0..self.grid.len()), self.pick(&[-1..2, -2..2, 0..3]));
        let flux = |by: i64| {
            let place = |step: i64| {
                let shift = |k| by * i64::from(k == axis) + step * i64::from(k == inner);
                (0..self.grid.len()).map(|k| shifted(INDICES[k], shift(k))).collect_vec()
            };
            let is_fixed = field == target && self.fields[field] == Levels::InPlace;
            let at = |step| {
                if is_fixed { format!("b[{}]", place(step).join(", ")) } else { self.element(field, 0, &place(step)) }
            };
            let slope = format!("abs({} - {}) + abs({} - {})", at(1), at(-1), at(2), at(0));
            let slope = if self.is_float() { format!("sqrt(1 + {slope})") } else { slope };
            format!("min({slope}, 2)*{}", factor.replace('@', &place(0).join(", ")))
        };
        self.mean(&reach.map(flux).collect_vec())
    }

    /// Sets one face of the grid, or less, from what lies beside it.
    fn edge(&mut self, field: usize) {
        let (mut ranges, mut to, mut from) = (self.ranges(), self.here(), self.here());
        let axis = self.rng.random_range(0..self.grid.len());
        for axis in (0..self.grid.len()).rev().filter(|&k| k == axis || self.rng.random_bool(0.25)).collect_vec() {
            let (face, at) = self.pick(&[("0", -1), ("0", 0), ("0", 2), (self.grid[axis], 0), (self.grid[axis], -1)]);
            (to[axis], from[axis]) = (shifted(face, at), shifted(face, at + self.pick(&[-2, -1, 1, 2])));
            ranges.remove(axis);
        }
        let (source, ahead) = (self.field(), self.pick(&[0, 1, 1]));
        let line = format!("{} = {}", self.element(field, 1, &to), self.element(source, ahead, &from));
        match ranges.is_empty() {
            true => self.lines.push(line),
            false => self.block(format!("forall {}", ranges.join(", ")), |this| this.lines.push(line)),
        }
    }

    fn snapshot(&mut self, field: usize) {
        let (period, ahead) = (self.pick(&["4", "4", "2", "(c+3)"]), self.pick(&[0, 1]));
        let (name, here) = (self.output(&format!("-5..nt+4, {}", self.axes())), self.here());
        let line = format!("{name}[t//{period}, {}] = {}", here.join(", "), self.element(field, ahead, &here));
        let guard = Some(format!("t % {period} == 0"));
        match self.rng.random() {
            true => self.under(guard, |this| this.forall(|this| this.lines.push(line))),
            false => self.forall(|this| this.under(guard, |this| this.lines.push(line))),
        }
    }

    fn gradient(&mut self, field: usize) {
        let (name, update) = (self.output(&self.axes()), self.pick(&["+=", "+=", "-=", "max="]));
        let line =
            format!("{name}[{}] {update} {}*{}", self.here().join(", "), self.read(field, 1), self.read(field, 0));
        self.forall(|this| this.lines.push(line));
    }

    /// The cell of the point `q`, moved by the indices of `corners`.
    fn cell(&mut self, corners: usize) -> Vec<String> {
        let (grid, set) = (self.grid, self.pick(&[0, 0, 1]));
        let along = |(axis, size): (usize, &&str)| {
            let odd = self.rarely(
                0.1,
                &[
                    "0",
                    "1",
                    "2",
                    "#-1",
                    "q % 3",
                    "q//4",
                    "at_#[0, q]//2",
                    "at_#[1, 0]",
                    "i64(at_#[0, q]/2)",
                    "at_#[0, q] + 1//mask[q]",
                    "min(at_#[1, q], #)",
                ],
            );
            let cell = odd.map_or(format!("at_{size}[{set}, q]"), |odd| odd.replace('#', size));
            if axis < corners { format!("{cell}+k{axis}") } else { cell }
        };
        grid.iter().enumerate().map(along).collect()
    }

    /// Injection and interpolation, alone or in one loop.
    fn sparse(&mut self, field: usize) {
        let corners = self.pick(&[0, 0, 1, 2, self.grid.len()]);
        let points = self.pick(&["0..np", "0..np", "0..np", "1..np", "0..np step 2", "0..np//2", "reverse 0..np"]);
        let ranges =
            (0..corners).map(|axis| format!(", k{axis} in {}", self.pick(&["0..2", "0..2", "-1..2"]))).join("");
        let mut cell = self.cell(corners);
        let inside = format!("{0} >= 0 and {0} < n", cell[0]);
        let mask = self.rarely(0.35, &["mask[q] > -2", &inside, &inside, "q % 3 != 1", "q < n", "s[t, q] > 1"]);
        self.block(format!("for q in {points}{ranges}"), |this| {
            this.under(mask, |this| {
                for _ in 0..this.pick(&[1, 1, 2]) {
                    let line = this.at_cell(field, &cell);
                    this.lines.push(line);
                    if this.rng.random_bool(0.3) {
                        cell = this.cell(corners);
                    }
                }
            })
        });
    }

    fn at_cell(&mut self, field: usize, cell: &[String]) -> String {
        let (field, ahead) = (if self.rng.random() { field } else { self.field() }, self.pick(&[1, 1, 0]));
        let mut beside = cell.to_vec();
        if self.wraps.iter().any(Option::is_some) && self.rng.random_bool(0.3) {
            let axis = self.rng.random_range(0..cell.len());
            beside[axis] = shifted(&cell[axis], self.pick(&[-1, 1]));
        }
        let mut element = self.element(field, ahead, &beside);
        if self.rng.random_bool(0.55) {
            let weight = self
                .pick(&["", "", "", "*a[@]", "*(q % 2 + 1)", "*select(q < 2, a[@], 1)"])
                .replace('@', &cell.join(", "));
            return format!("{element} {} s[t, q]{weight}", self.pick(&["+=", "+=", "+=", "-=", "=", "max="]));
        }
        if beside != cell {
            element = format!("{element} + {}", self.element(field, ahead, cell));
        }
        let name = self.output(&format!("{}, {POINTS}+2", self.times()));
        let (slot, update) =
            (self.pick(&["t, q", "t, q", "t, q", "0, q", "t, 1"]), self.pick(&["+=", "+=", "-=", "="]));
        format!("{name}[{}] {update} {element}", slot.replace("0,", &format!("{},", self.start)))
    }

    /// A nest that is no plain sweep, but may still be tiled with them.
    fn unusual_nest(&mut self, field: usize) {
        let (mut ranges, mut to, mut from) = (self.ranges(), self.here(), self.here());
        let (axis, last) = (self.rng.random_range(0..to.len()), to.len() - 1);
        let (index, size) = (INDICES[axis], self.grid[axis]);
        match self.rng.random_range(0..6) {
            0 => (ranges[last], from[last]) = (ranges[last].replace(" in ", " in reverse "), shifted(&to[last], 1)),
            1 => ranges[axis] = format!("{index} in reverse 0..{size}"),
            2 => ranges[axis] = format!("{index} in mask[0]..min({size}, mask[np] + 3)"),
            3 => ranges.insert(axis, "k in 0..2".into()),
            4 => {
                ranges[axis] = format!("{index} in 0..{size}//2");
                (to[axis], from[axis]) = (format!("2*{index}"), format!("2*{index} + 1"));
            }
            _ => ranges.swap(0, last),
        }
        let terms = [self.element(field, 1, &from), self.element(field, 0, &to)];
        let line = format!("{} = {}", self.element(field, 1, &to), self.mean(&terms));
        self.block(format!("for {}", ranges.join(", ")), |this| this.lines.push(line));
    }

    /// What forbids tiles, or comes close.
    fn obstacle(&mut self, field: usize) {
        let (here, near, ranges) = (self.here(), self.near(1), self.ranges().join(", "));
        let (target, mut moved) = (self.element(field, 1, &here), here.clone());
        let axis = self.rng.random_range(0..here.len());
        let (head, source) = match self.rng.random_range(0..if self.strict { 7 } else { 5 }) {
            0 => {
                moved[axis] = format!("({} + 1) % max({}, 1)", here[axis], self.grid[axis]);
                (format!("for {ranges}"), self.element(field, 0, &moved))
            }
            1 => {
                moved[axis] = format!("{} - 1 - {}", self.grid[axis], here[axis]);
                (format!("for {ranges}"), self.element(field, 0, &moved))
            }
            2 => (format!("for {ranges}"), self.mean(&[self.element(field, 1, &near), target.clone()])),
            3 => {
                let line = format!("{}[t] += {target}", self.output(&self.times()));
                return self.forall(|this| this.lines.push(line));
            }
            4 if self.rng.random_bool(0.3) => {
                let (stream, sums) = (format!("s{}", self.temps.len()), self.output(&self.times()));
                self.temps.push(format!("stream {stream}: i32"));
                self.forall(|this| this.lines.push(format!("push {stream}, (x + t) % 2")));
                return self
                    .block(format!("consume e in {stream}"), |this| this.lines.push(format!("{sums}[t] max= e")));
            }
            4 => {
                let mut cell = self.cell(0);
                cell[axis] += " + t % 2";
                let line = format!("{} += s[t, q]", self.element(field, 1, &cell));
                return self.block("for q in 0..np".into(), |this| this.lines.push(line));
            }
            // A mask that the loop changes, around all of a nest or a part.
            kind => {
                let (outer, inner) = ranges.split_once(", y").expect("a grid has two axes");
                moved.fill("0".into());
                moved[0] = if kind == 5 { "0" } else { "x" }.into();
                let (mask, value) = (format!("{} > 1", self.element(field, 1, &moved)), self.stencil(field, 1));
                let line = format!("{target} = {value}");
                return self.block(format!("for {outer}"), |this| {
                    this.under(Some(mask), |this| this.block(format!("for y{inner}"), |this| this.lines.push(line)))
                });
            }
        };
        self.block(head, |this| this.lines.push(format!("{target} = {source}")));
    }
}
