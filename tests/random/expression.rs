//! Random expressions, from templates whose capital letters stand for further random parts.
//!
//! | Letter | Part | Letter | Part |
//! |---|---|---|---|
//! | `F`, `I`, `C` | A float, an integer, a condition | `S` | The size in hand |
//! | `G` | A test that an element exists | `X`, `Y` | An index of that size if there is one; any index |
//! | `H` | That element | `D` | Such an index, read from data |
//! | `K` | A small constant | `$` | The template's first part again |

use crate::statement::{Array, Axis, Generator, HALO, Habit, TIME, subscripted};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

const FLOATS: &[&str] = &[
    "(F + F)",
    "(F - F)",
    "(F + F + F)",
    "(F + F - F + F)",
    "F*F",
    "K*F",
    "c*F",
    "(c*F + c*F)",
    "(F*F - $*F)",
    "(0.5*F - 0.5*F + F)",
    "F/h",
    "(-F)",
    "abs(F)",
    "min(F, F)",
    "max(F, F, K)",
    "select(C, F, F)",
    "twice(F)",
];
const ODD_FLOATS: &[&str] = &[
    "f32(F)",
    "f64(F)",
    "f32(I)",
    "I",
    "I*F",
    "(I/2)",
    "(F)**2",
    "floor(F/4)",
    "ceil(F*h)",
    "C*F",
    "F/select(C, h, -4)",
    "select(G, H, F)",
    "select(not G, F, H + F)",
    "select(C, 0.5, -1.0)",
    "trunc(F/4)",
    "round(F*h)",
    "fmod(F, K)",
];
/// Library functions differ in their last bits, which rounding to an integer hides.
const FUNCTIONS: &[&str] = &[
    "round(3*sin(F))",
    "round(3*cos(F))",
    "round(tan(fmod(F, 1)))",
    "round(3*tanh(F))",
    "round(exp(min(F, 3)))",
    "round(log(1 + abs(F)))",
    "round(3*log10(1 + abs(F)))",
    "round(cbrt(floor(F)))",
    "round(3*erf(F) - erfc(F))",
    "round(gamma(1 + abs(fmod(F, 4))))",
    "round(3*asin(fmod(F, 1)) + acos(fmod(F, 1)))",
    "round(2*atan(F))",
    "round(sinh(fmod(F, 3)) + 2*cosh(fmod(F, 3)))",
    "round(asinh(F) + acosh(1 + abs(F)))",
    "round(3*atanh(fmod(F, 1)))",
];
const ROUNDING_FLOATS: &[&str] =
    &["F/F", "0.1*F", "F/3", "sqrt(F)", "(F)**-2", "(F)**5", "(F + 1e30)", "1e-38*F", "tanh(F + c)", "pow(F + c, h)"];
const INTEGERS: &[&str] = &[
    "(I + I)",
    "(I - I)",
    "K*I",
    "I*I",
    "(I//K)",
    "(I%K)",
    "(-I)",
    "abs(I)",
    "min(I, I)",
    "max(I, K)",
    "select(C, I, I)",
];
const ODD_INTEGERS: &[&str] = &[
    "i32(F)",
    "i64(F)",
    "i8(F*50)",
    "i16(F)",
    "i8(I*77)",
    "i16(I*12345)",
    "(bool(F) + I)",
    "i32(I*1103515245)",
    "(I*6364136223846793005 + 1442695040888963407)",
    "(I + 9223372036854775807)",
    "(I)**3",
    "(C + C)",
    "(I//(I))",
    "(I%(Y+1))",
    "select(I != 0, I//($), K)",
    "select(I == 0 or I%($) > 1, I, K)",
    "select(G, i64(H), I)",
];
const FLOAT_CONDITIONS: &[&str] = &["(F > 0)", "(F <= F)", "(F < K)", "(F == F)", "(F != F)"];
const CONDITIONS: &[&str] = &[
    "(I > I)",
    "(F < I)",
    "(X == Y)",
    "(nt > 2)",
    "(X == 0)",
    "(X > K)",
    "(X != K)",
    "(X >= S-2)",
    "(X < Y)",
    "(X%2 == 0)",
    "((X+Y)%2 == 1)",
    "(Y%3 != 1)",
    "(c > 0)",
    "(S > 4)",
];
/// Parts of the grid, which may be empty or coincide.
pub const REGIONS: &[&str] = &[
    "X == 0",
    "X == S-1",
    "X < 2",
    "X >= S",
    "X == -1",
    "X == 0 or X == S-1",
    "X > 0 and X < S-1",
    "X == Y",
    "X%2 == 0",
];
const COMPOUND_CONDITIONS: &[&str] =
    &["(C and C)", "(C or C)", "(not C)", "(G and H > 0)", "(not G or H < F)", "(F or I)"];
const ODD_SUBSCRIPTS: &[&str] = &[
    "X+1",
    "X-2",
    "0",
    "S-1",
    "S-1-X",
    "X//2",
    "X%2",
    "(X+1)%S",
    "(X-1+S)%S",
    "(2*X)%max(S, 1)",
    "min(X+1, S-1)",
    "max(X-2, 0)",
    "abs(X-1)",
    "select(C, X, 0)",
    "min(max(I, 0), S-1)",
    "D",
    "D",
    "D",
];

impl Generator {
    /// One of the templates, filled in to about `depth` levels.
    pub fn any_of(&mut self, templates: &[&str], depth: u32) -> String {
        let (template, size) = (self.pick(templates), self.pick(self.grid));
        let size = self.indices.choose(&mut self.rng).map_or(size, |index| index.size);
        self.expand(template, size, depth)
    }

    pub fn expand(&mut self, template: &str, size: &'static str, depth: u32) -> String {
        let (outer, mut first) = (self.guarded.clone(), None);
        let mut text = String::new();
        for letter in template.chars() {
            let part = match letter {
                'F' => self.number(true, depth),
                'I' => self.number(false, depth),
                'C' if depth > 0 && self.rng.random_bool(0.25) => self.any_of(COMPOUND_CONDITIONS, depth - 1),
                'C' if self.rng.random() => self.any_of(FLOAT_CONDITIONS, 0),
                'C' => self.any_of(CONDITIONS, 0),
                'G' => self.guard(),
                'H' => self.guarded.clone().expect("a guard comes first"),
                'K' => self.pick(&["1", "2", "3", "5", "(-3)"]).into(),
                'S' => size.into(),
                'X' => self.index(|other| other == size),
                'Y' => self.index(|_| true),
                'D' if self.grid.contains(&size) => format!("at_{size}[{}]", self.expand("X", size, 0)),
                'D' => self.expand("min(abs(at_n[0]), S)", size, 0),
                '$' => first.clone().expect("a part comes first"),
                _ => {
                    text.push(letter);
                    continue;
                }
            };
            text += &part;
            first.get_or_insert(part);
        }
        if template != "G" {
            self.guarded = outer;
        }
        text
    }

    fn index(&mut self, suits: impl Fn(&str) -> bool) -> String {
        let indices = self.indices.iter().filter(|index| suits(index.size)).collect_vec();
        indices.choose(&mut self.rng).map_or("0".into(), |index| index.name.clone())
    }

    fn number(&mut self, is_float: bool, depth: u32) -> String {
        if depth > 0 && is_float && self.indulges(Habit::Shifts, 0.7) {
            return self.shifted();
        }
        if depth == 0 || self.rng.random_bool(0.25) {
            return self.leaf(is_float);
        }
        let templates = match is_float {
            true if self.indulges(Habit::Functions, 0.4) => FUNCTIONS,
            true if !self.exact && self.rng.random_bool(0.2) => ROUNDING_FLOATS,
            true => self.mostly(&[FLOATS], &[ODD_FLOATS]),
            false => self.mostly(&[INTEGERS], &[ODD_INTEGERS]),
        };
        self.any_of(templates, depth - 1)
    }

    /// Copies of one value at neighbouring points. It is exact, and costly enough to be hoisted or kept in a temp.
    fn shifted(&mut self) -> String {
        let value =
            self.any_of(&["F*sqrt(sqrt((F)**4))", "sqrt((F - F)**2)/h", "sqrt(sqrt((F)**4)) - sqrt((F)**2)"], 0);
        let points =
            self.indices.iter().filter(|index| index.size != TIME).map(|index| index.name.clone()).collect_vec();
        let mut sum = format!("({value})");
        for index in [&points[..], &points].concat() {
            let shifted = value.replace(&index, &format!("({index}{})", self.pick(&["+1", "-1", "+2"])));
            sum = format!("({sum} {} ({shifted}))", self.pick(&["+", "-"]));
        }
        sum
    }

    fn leaf(&mut self, is_float: bool) -> String {
        let names = self.lets.iter().filter(|name| name.1 == is_float).map(|name| name.0.clone()).collect_vec();
        let element = match (self.rng.random_range(0..10), self.guarded.clone()) {
            (roll, _) if !names.is_empty() && (roll < 3 || self.indulges(Habit::Lets, 0.3)) => Some(self.pick(&names)),
            (3..6, Some(element)) if is_float => Some(element),
            (9, _) => None,
            _ => self.read(is_float),
        };
        element
            .unwrap_or_else(|| self.any_of(if is_float { &["c", "2.0", "h"] } else { &["X", "Y", "S", "K", "D"] }, 0))
    }

    /// The position of an array that suits, most likely one that the loops around can subscript.
    pub fn array(&mut self, suits: impl Fn(&Self, &Array) -> bool) -> Option<usize> {
        let weight = |position: usize| {
            let array = &self.arrays[position];
            let is_spanned = array.axes.iter().all(|axis| axis.size() == TIME || self.has_index(axis.size()));
            let is_fresh = self.written.iter().rev().take(2).contains(&position);
            u32::from(suits(self, array)) * if is_spanned { 8 } else { 1 } * if is_fresh { 2 } else { 1 }
        };
        let weights = (0..self.arrays.len()).map(|position| (position, weight(position))).collect_vec();
        weights.choose_weighted(&mut self.rng, |choice| choice.1).ok().map(|choice| choice.0)
    }

    fn readable(&mut self, suits: impl Fn(&Array) -> bool) -> Option<usize> {
        self.array(|this, array| {
            let position = this.arrays.iter().position(|other| other.name == array.name).expect("it is declared");
            let mut points = this.indices.iter().filter(|index| index.is_forall);
            let conflicts = |(target, subscripts): &(usize, Vec<String>)| {
                *target == position && points.any(|point| !subscripts.contains(&point.name))
            };
            suits(array) && this.is_readable(position) && !this.target.as_ref().is_some_and(conflicts)
        })
    }

    fn read(&mut self, is_float: bool) -> Option<String> {
        let position = self.readable(|array| array.is_float() == is_float)?;
        let subscripts = self.subscripts(position);
        Some(subscripted(&self.arrays[position].name, &subscripts))
    }

    /// The subscripts of a read. In the statement's own target it stays at the point of any `forall` around it, unless
    /// the statement writes the next time step.
    fn subscripts(&mut self, position: usize) -> Vec<String> {
        let own = self.target.clone().filter(|target| target.0 == position).map(|target| target.1).unwrap_or_default();
        let is_step = self.indices.iter().any(|index| index.size == TIME && own.contains(&format!("{}+1", index.name)));
        let is_point = |subscript: &&String| self.indices.iter().any(|i| i.is_forall && i.name == **subscript);
        let axes = self.arrays[position].axes.clone();
        let kept = (0..axes.len()).map(|k| own.get(k).filter(is_point).filter(|_| !is_step).cloned()).collect_vec();
        axes.into_iter().zip(kept).map(|(axis, kept)| kept.unwrap_or_else(|| self.subscript(axis, false))).collect()
    }

    pub fn subscript(&mut self, axis: Axis, is_write: bool) -> String {
        let near = ["X", "X", "X", "X", "X+1", "X-1"];
        let template = match (axis, is_write) {
            (Axis::Packed(row), _) => {
                let template = self.pick(&["X*L+Z", "X*L+Z", "X*L+Z+1", "Z*n+X", "2*X", "2*X+1", "X+Z", "X-Z+L"]);
                &template.replace('L', row).replace('Z', &self.index(|size| size == row))
            }
            (Axis::Auto(_), true) => "X",
            (Axis::Auto(_), false) => self.mostly(&near, &["X+2", "X//2", "S-1-X", "0"]),
            (Axis::Ring(_), _) if self.is_odd() => self.pick(&["Y", "X+2", "2*X", "I", "X%2"]),
            (Axis::Ring(_) | Axis::Sized(TIME, _), true) => self.pick(&["X+1", "X+1", "X+1", "X"]),
            (Axis::Ring(_) | Axis::Sized(TIME, _), false) => self.pick(&["X", "X", "X", "X-1", "X+1"]),
            (Axis::Sized(..), _) if self.indulges(Habit::Subscripts, 0.3) => self.pick(ODD_SUBSCRIPTS),
            (Axis::Sized(_, HALO), false) => self.mostly(&near, ODD_SUBSCRIPTS),
            (Axis::Sized(..), _) => self.mostly(&["X"], ODD_SUBSCRIPTS),
        };
        self.expand(template, axis.size(), 0)
    }

    /// Tests a subscript that may be far outside its axis, and keeps the element.
    fn guard(&mut self) -> String {
        let is_sized = |axis: &Axis| matches!(axis, Axis::Sized(..));
        let Some(position) = self.readable(|array| array.axes.iter().any(is_sized)) else {
            self.guarded = Some("c".into());
            return "(h > 0)".into();
        };
        let (array, mut subscripts) = (self.arrays[position].clone(), self.subscripts(position));
        let axis = self.pick(&array.axes.iter().positions(is_sized).collect_vec());
        let far = self.pick(&["X+9", "X-9", "2*X", "X+Y", "X*Y", "I", "3*D-S", "1000000000*D"]);
        subscripts[axis] = self.expand(far, array.axes[axis].size(), 0);
        self.guarded = Some(subscripted(&array.name, &subscripts));
        format!("({0} >= 0 and {0} < {1})", subscripts[axis], array.axes[axis].size())
    }
}
