//! Runs the equations of random kernels point by point, and compares them with the interpreter.

use crate::{Sized, at, kernel};
use itertools::{Itertools, iproduct};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Node, Value};
use pleach_interp::{Arguments, Tensor, interpret};
use pleach_kernel::Axis;
use pleach_scope::{Action, EquationId, Program, Scope};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

const KERNELS: u64 = 60;

struct Writer(ChaCha8Rng);

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    fn element(&mut self, arrays: &[&'static str]) -> String {
        let [i, j] = [(); 2].map(|()| self.pick(&["", "", "", "", "+1", "-1"]));
        match self.0.random_range(0..12) {
            0 => format!("d[i{i} + j{j}]"),
            _ => format!("{}[i{i}, j{j}]", self.pick(arrays)),
        }
    }

    fn condition(&mut self, arrays: &[&'static str]) -> String {
        let affine =
            ["i < 0", "i >= 0", "j == m", "i == n-1 or j < 0", "i < 0 and j < 0", "j % 2 == 0", "s == 0", "i < j"];
        match self.0.random_range(0..8) {
            0 => format!("{} % 2 == 0", self.element(arrays)),
            1 => format!("{} and {} > 5", self.pick(&affine), self.element(&["a"])),
            _ => self.pick(&affine).to_owned(),
        }
    }

    fn statement(&mut self, depth: usize) -> String {
        let (target, others) = *[("t", ["a", "u"]), ("u", ["a", "t"]), ("o", ["t", "u"])].choose(&mut self.0).unwrap();
        let (x, y) = (self.element(&others), self.element(&others));
        match self.0.random_range(0..if depth == 0 { 8 } else { 4 }) {
            0 => format!("{target}[i, j] += {x}"),
            1 => format!("{target}[i, j] = {x} - 2*{y}"),
            2 => format!("{target}[i, j] = select({}, {x}, {y})", self.condition(&others)),
            3 => format!("{target}[i, j] = {x}"),
            4 => format!("if n >= 0 {{ let x = {}; {target}[i, j] = x + {y} }}", self.element(&[target])),
            5 => {
                format!("if {} {{ {} }} else {{ {} }}", self.condition(&[target]), self.statement(1), self.statement(1))
            }
            _ => format!("if {} {{ {} }}", self.condition(&[target]), self.statement(1)),
        }
    }

    /// The arrays and the body.
    fn kernel(&mut self) -> (String, String) {
        let halo = self.0.random_range(1..5);
        let arrays = format!(
            "in a: i64[-{halo}..n+{halo}, -{halo}..m+{halo}], in d: i64[-{halo}..n+m+{halo}], inout o: i64[n, m]"
        );
        let statements = (0..self.0.random_range(1..5)).map(|_| self.statement(0)).join("\n");
        let start = format!("forall i in 0..n, j in 0..m {{ t[i, j] = {}; u[i, j] = i - j }}", self.element(&["a"]));
        let steps = self.pick(&["0..1", "0..1", "0..m", "reverse 0..n"]);
        let (x, y) = (self.element(&["t"]), self.element(&["u"]));
        let body = format!(
            "temp t: i64[auto, auto]; temp u: i64[auto, auto]\n{start}
            for s in {steps} {{ forall i in 0..n, j in 0..m {{\n{statements}\no[i, j] += {x} + 3*{y} }} }}"
        );
        (arrays, body)
    }
}

/// An access that was out of bounds, by its element and axis.
type Outside = (ExprId, usize);

struct Machine<'p> {
    sized: Sized<'p>,
    memory: FxHashMap<(ArrayId, Vec<i64>), Value>,
}

impl Machine<'_> {
    fn range(&self, axis: &Axis) -> std::ops::Range<i64> {
        if let &Axis::Range { lo, hi } = axis { self.sized.integer(lo)..self.sized.integer(hi) } else { -99..99 }
    }

    fn place(&self, element: ExprId, point: &[i64]) -> Result<(ArrayId, Vec<i64>), Outside> {
        let Node::Load(array, subscripts) = &self.sized.program.exprs[element] else { panic!("an element is a load") };
        let along = subscripts.iter().zip(&self.sized.program[*array].axes).enumerate();
        let indices = along.map(|(axis, (&subscript, range))| match self.evaluate(subscript, point)? {
            Value::Int(index) if self.range(range).contains(&index) => Ok(index),
            _ => Err((element, axis)),
        });
        Ok((*array, indices.try_collect()?))
    }

    fn evaluate(&self, id: ExprId, point: &[i64]) -> Result<Value, Outside> {
        let (program, value) = (self.sized.program, |id| self.evaluate(id, point));
        Ok(match program.exprs[id] {
            Node::Var(symbol) => Value::Int(self.sized.value(symbol, point)),
            Node::Load(array, _) => self.memory.get(&self.place(id, point)?).copied().unwrap_or_else(|| {
                assert!(!program.is_scalar(array), "`{}` is not computed at {point:?}", program[array].name);
                Value::Int(0)
            }),
            Node::Unary(op, a) => value(a)?.unary(op),
            Node::Binary(op, a, b) => match (op, value(a)?) {
                (BinaryOp::And, decided @ Value::Bool(false)) | (BinaryOp::Or, decided @ Value::Bool(true)) => decided,
                (_, a) => a.binary(op, value(b)?).unwrap(),
            },
            Node::Select(c, a, b) => value(if value(c)? == Value::Bool(true) { a } else { b })?,
            _ => program.exprs.constant(id).unwrap(),
        })
    }

    fn step(&mut self, id: EquationId, point: &[i64]) -> Result<(), Outside> {
        let equation = &self.sized.program[id];
        for guard in &equation.guards {
            if self.evaluate(guard.condition, point)? == Value::Bool(false) {
                assert!(guard.set.is_none(), "an affine guard fails inside the domain");
                return Ok(());
            }
        }
        let Action::Assign { target, update, value } = equation.action else { panic!("all statements assign") };
        let mut value = self.evaluate(value, point)?;
        if let Some(op) = update {
            value = self.evaluate(target, point)?.binary(op, value).unwrap();
        }
        self.memory.insert(self.place(target, point)?, value);
        Ok(())
    }

    /// Whether the program gets through its entry checks and its run.
    fn run(&mut self) -> bool {
        let program = self.sized.program;
        let mut instances = Vec::new();
        for id in program.equation_ids() {
            let near = |depth| if depth == 0 && program[id].depth() == 3 { 0..3 } else { -10..13 };
            let points = (0..program[id].depth()).map(near).multi_cartesian_product();
            instances
                .extend(points.filter(|point| self.sized.holds(&program[id].domain, point)).map(|point| (id, point)));
        }
        // The only shared loop is the outermost of three.
        instances.sort_by_key(|(id, point)| {
            (point.len() == 3).then(|| i128::from(point[0]) * program[*id].space.intervals[0].direction.sign())
        });
        !self.sized.is_refused()
            && instances.iter().all(|(id, point)| {
                let Err((element, axis)) = self.step(*id, point) else { return true };
                let mut failed = program.accesses(*id).filter(|(_, access)| access.element == Some(element));
                assert!(failed.all(|(access, _)| program.needs_check(access, axis)), "an unchecked access fails");
                false
            })
    }

    /// Fills an argument with arbitrary values.
    fn fill(&mut self, array: ArrayId) -> Tensor {
        let ranges = self.sized.program[array].axes.iter().map(|axis| self.range(axis)).collect_vec();
        let places = ranges.iter().cloned().multi_cartesian_product();
        let values = places.zip(0..).map(|(place, k)| {
            self.memory.insert((array, place), Value::Int(k * k % 13));
            k * k % 13
        });
        Tensor::new(ranges.iter().map(|range| range.clone().count()).collect_vec(), values.collect_vec()).unwrap()
    }
}

#[test]
fn random_kernels_mean_what_the_interpreter_says() {
    let mut compared = 0;
    for seed in 0..KERNELS {
        let (arrays, body) = Writer(ChaCha8Rng::seed_from_u64(seed)).kernel();
        let kernel = kernel(&arrays, &body);
        let program = Program::new(&kernel).and_then(|program| Scope::new(&program).validate().map(|()| program));
        let program = match program {
            Ok(program) => program,
            Err(refusal) => {
                let is_expected = ["out of bounds", "grows"].iter().any(|cause| refusal.message.contains(cause));
                assert!(is_expected, "seed {seed}: {refusal}\n{body}");
                continue;
            }
        };
        for (n, m) in [(0, 2), (1, 1), (3, 2)] {
            let mut machine = Machine { sized: at(&program, n, m), memory: FxHashMap::default() };
            let mut arguments = Arguments::new().with("n", n).with("m", m);
            for (array, name) in ["a", "d", "o"].into_iter().enumerate() {
                arguments.set(name, machine.fill(ArrayId::new(array)));
            }
            let (expected, succeeds) = (interpret(&kernel, &mut arguments), machine.run());
            let case = format!("seed {seed} at {n}, {m}: {expected:?}\n{arrays}\n{body}");
            if expected.is_ok() {
                let outputs = iproduct!(0..n, 0..m).map(|(i, j)| machine.memory[&(ArrayId(2), vec![i, j])]);
                assert!(succeeds && outputs.eq(arguments.tensor("o").unwrap().values()), "{case}");
                compared += 1;
            } else {
                // The interpreter lets no masked writer hide an earlier one, so it may widen further.
                assert!(!succeeds || program.equations.iter().any(|equation| !equation.is_certain()), "{case}");
            }
        }
    }
    assert!(compared > KERNELS, "only {compared} runs were compared");
}
