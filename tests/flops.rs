//! Hoisted invariants and values shared between points: what is kept in temps, and that the C still computes the same.

#[expect(dead_code, reason = "bits are compared elsewhere")]
mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::pipeline::automatic;
use pleach::{Arguments, Executable, Kernel, Options, Value, interpret};
use pleach_expr::{BinaryOp, Node, UnaryOp};
use pleach_scope::{Action, Program};

fn simplified(kernel: &pleach::Kernel, options: Options) -> pleach::scope::Program {
    automatic(kernel, &Options { tile_time: false, reschedule: false, ..options }).unwrap().into_parts().0
}

const SIZES: [[i64; 3]; 5] = [[7, 21, 3], [1, 1, 2], [0, 5, 2], [2, 0, 2], [3, 4, 0]];

fn kernel(body: &str) -> Kernel {
    let grid = "-4..n+4, -4..m+4";
    let text = format!(
        "kernel f(n: i64, m: i64, nt: i64, h: f64, in a: f64[{grid}], in b: f64[{grid}], in c: f64[{grid}],
            in row: f64[-4..m+4], in column: f64[-4..n+4], in tight: f64[n, m], inout w: f64[{grid}],
            inout u: f64[ring 2, {grid}], inout v: f64[ring 2, {grid}]) {{
          def d(f, t, x, y) = 9/8*(f[t, x+1, y] - f[t, x, y])/h - 1/24*(f[t, x+2, y] - f[t, x-1, y])/h
          def e(f, t, x, y) = 9/8*(f[t, x, y+1] - f[t, x, y])/h - 1/24*(f[t, x, y+2] - f[t, x, y-1])/h
          def g(f, t, x, y) = d(f, t, x, y)*a[x, y] + e(f, t, x, y)*b[x, y]
          def k(x, y) = exp(-w[x, y])
          {body}
        }}"
    );
    pleach::parse(&text).unwrap()
}

/// `body` at each point of each time step.
fn stepped(body: &str) -> String {
    format!("for t in 0..nt {{ forall x in 0..n, y in 0..m {{ {body} }} }}")
}

/// Expects the added temps, each as the first letter of its name and its rank, and runs the C against the interpreter.
#[track_caller]
fn check(body: &str, temps: &str) -> Program {
    let kernel = kernel(body);
    let program = simplified(&kernel, Options::default());
    let added = program.arrays.iter().filter(|it| it.name.starts_with("invariant") || it.name.starts_with("shared"));
    assert_eq!(added.map(|it| format!("{}{}", &it.name[..1], it.axes.len())).collect::<Vec<_>>().join(" "), temps);
    for (id, access) in program.equation_ids().flat_map(|equation| program.accesses(equation)) {
        assert!((0..access.subscripts.len()).all(|axis| !program.needs_check(id, axis)));
    }
    let executable = Executable::build(&kernel, &Options { stress: true, ..Options::default() }, &jit()).unwrap();
    for sizes in SIZES {
        let scalars = Arguments::default().with("h", Value::F64(7.0));
        let scalars = ["n", "m", "nt"].into_iter().zip(sizes).fold(scalars, |all, (name, size)| all.with(name, size));
        let mut expected = seeded(&kernel, scalars);
        let mut actual = expected.clone();
        interpret(&kernel, &mut expected).unwrap();
        executable.call(&mut actual, 2).unwrap();
        compare(&kernel, &expected, &actual, Closeness::Ulps(256.0)).unwrap();
    }
    program
}

/// How many nodes that `test` picks each time step evaluates at a point.
fn count(program: &Program, test: impl Fn(&Node) -> bool) -> usize {
    let in_time = program.equations.iter().filter(|equation| equation.space.intervals[0].name == "t");
    let values = in_time.filter_map(|it| if let Action::Assign { value, .. } = it.action { Some(value) } else { None });
    program.exprs.post_order(values).into_iter().filter(|&id| test(&program.exprs[id])).count()
}

fn is_call(node: &Node) -> bool {
    matches!(node, Node::Unary(op, _) if *op != UnaryOp::Neg) || matches!(node, Node::Binary(BinaryOp::Pow, ..))
}

#[test]
fn shifted_invariants_share_one_temp() {
    let program = check(&stepped("u[t+1, x, y] = u[t, x, y]*cos(a[x-2, y]) + v[t, x, y]*cos(a[x, y+1])"), "i2");
    assert_eq!(count(&program, is_call), 0);
}

#[test]
fn invariant_factors_gather_in_any_order() {
    let body = "u[t+1, x, y] = 2*cos(a[x, y])*u[t, x, y]*sin(b[x, y])/h + sin(b[x-1, y])*v[t, x, y]*3*cos(a[x-1, y])";
    assert_eq!(count(&check(&stepped(body), "i2"), is_call), 0);
}

#[test]
fn hoisting_weighs_operations_against_streams() {
    check(&stepped("u[t+1, x, y] = u[t, x, y]*(1 + 2*a[x, y])/b[x, y]/4 + b[x, y] + a[x, y]"), "");
    check(&stepped("u[t+1, x, y] = u[t, x, y]*a[x, y]*b[x, y]*c[x, y]"), "i2");
    check(&stepped("u[t+1, x, y] = u[t, x, y]*row[y]*column[x]"), "");
    // One square root serves both products, which are not worth a temp each.
    let body = "let r = sqrt(a[x, y]); u[t+1, x, y] = r*b[x, y]*u[t, x, y] + b[x, y]
        v[t+1, x, y] = r*c[x, y]*v[t, x, y] + c[x, y]";
    check(&stepped(body), "i2");
}

#[test]
fn a_temp_has_only_the_axes_that_its_value_varies_along() {
    check(&stepped("u[t+1, x, y] = u[t, x, y]*exp(-row[y+1]) + v[t, x, y]*sin(y*h)"), "i1 i1");
}

#[test]
fn what_the_loop_changes_stays_inside() {
    check(&stepped("u[t+1, x, y] = u[t, x, y]*sin(w[x, y]) + cos(a[x, y]*t); w[x, y] = u[t+1, x, y]"), "");
}

#[test]
fn conditional_reads_stay_under_their_conditions() {
    check(&stepped("u[t+1, x, y] = u[t, x, y]*select(x > 0, sin(tight[x-1, y]), 1)"), "");
    check(&stepped("if u[t, x, y] > 1 { u[t+1, x, y] = u[t, x, y]*sin(a[x, y]) }"), "");
    check(&stepped("if x > 0 { u[t+1, x, y] = u[t, x, y]*sin(tight[x-1, y]) }"), "i2");
}

#[test]
fn sweeps_over_different_boxes_share_an_invariant() {
    let body = "for t in reverse 0..nt {
        forall x in 1..n-1, y in 0..m { u[t+1, x, y] = u[t, x, y]*sin(tight[x, y]) }
        forall x in 0..n, y in 1..m-1 { v[t+1, x, y] = v[t, x, y]*sin(tight[x, y]) }
    }";
    check(body, "i2");
}

#[test]
fn nothing_is_read_when_no_step_or_point_runs() {
    // With `n` at 1 the box is empty, and the widened one would reach past `tight`.
    let body = "for t in 0..nt { for x in 1..n, y in 0..m { u[t+1, x, y] = u[t, x, y]*sin(tight[x-1, y]) - sin(tight[x, y]) } }";
    let program = check(body, "i2");
    for sizes in [[1, 4, 3], [4, 4, 0]] {
        let domain = program.equations[0].domain.substitute(&|symbol| match symbol {
            pleach_expr::Symbol::Param(number) => Some(sizes[number as usize].into()),
            _ => None,
        });
        assert!(domain.is_empty());
    }
}

#[test]
fn an_inner_derivative_is_computed_once() {
    let body = "u[t+1, x, y] = g(u, t, x-1, y) - g(u, t, x, y) + g(u, t, x, y-1) - g(u, t, x, y+1)
        v[t+1, x, y] = v[t, x, y] + g(u, t, x+1, y)";
    let program = check(&stepped(body), "s2");
    // Seven of `u` and one each of `a` and `b` for the temp, five of the temp, and one of `v`.
    assert_eq!(count(&program, |node| matches!(node, Node::Load(..))), 15);
}

#[test]
fn cheap_values_are_computed_again() {
    check(&stepped("u[t+1, x, y] = (u[t, x, y] + u[t, x+1, y])*(u[t, x-1, y] + u[t, x, y])"), "");
}

#[test]
fn shared_values_nest_and_need_no_time_loop() {
    let body = "def l(x, y) = log(1 + k(x-1, y) + k(x+1, y))
        forall x in 0..n, y in 0..m { u[0, x, y] = l(x, y-1) + l(x, y+1) + l(x+1, y) }";
    let program = check(body, "s2 s2");
    let calls = |equation: &pleach_scope::Equation| match equation.action {
        Action::Assign { value, .. } => {
            program.exprs.post_order([value]).iter().filter(|&&id| is_call(&program.exprs[id])).count()
        }
        _ => 0,
    };
    assert_eq!(program.equations.iter().map(calls).collect::<Vec<_>>(), [1, 1, 0]);
}

#[test]
fn a_shared_value_is_not_read_across_a_write() {
    let body = "u[t+1, x, y] = k(x-1, y) + k(x+1, y); w[x, y] = u[t+1, x, y]; v[t+1, x, y] = k(x-1, y) - k(x+1, y)";
    check(&stepped(body), "s2 s2");
    check("for t in 0..nt { for x in 0..n, y in 0..m { w[x, y] = k(x-1, y) + k(x+1, y) + k(x, y+1) } }", "");
}

#[test]
fn a_shared_value_stays_under_the_guards_of_its_users() {
    let body = "for t in 0..nt {
        if t % 2 == 0 { forall x in 0..n, y in 0..m { u[t+1, x, y] = k(x, y-1) + k(x, y+1) } }
        forall x in 0..n, y in 0..m { w[x, y] = u[t+1, x, y] }
    }";
    check(body, "s2");
}

#[test]
fn exact_and_plain_modes_add_no_temps() {
    let kernel = kernel(&stepped("u[t+1, x, y] = sin(a[x, y])*(exp(u[t, x-1, y]) + exp(u[t, x+1, y]))"));
    let added = |options| simplified(&kernel, options).arrays.len() - kernel.arrays.len();
    assert_eq!(added(Options::default()), 2);
    assert_eq!(added(Options { strict_fp: true, ..Options::default() }), 0);
    assert_eq!(added(Options { optimize: false, ..Options::default() }), 0);
    assert_eq!(added(Options { reorder_only: true, ..Options::default() }), 0);
}

#[test]
fn temps_are_limited_by_the_arrays_at_hand() {
    let terms = (1..40).map(|k| format!("u[t, x, y]*sin({k}*a[x, y]) + exp({k}*u[t, x-1, y])*exp({k}*u[t, x+1, y])"));
    let kernel = kernel(&stepped(&format!("u[t+1, x, y] = {}", terms.collect::<Vec<_>>().join(" + "))));
    let added = simplified(&kernel, Options::default()).arrays.len() - kernel.arrays.len();
    assert!((1..=6).contains(&added), "{added} temps");
}

#[test]
fn a_cell_and_its_fraction_agree() {
    // 49*(1/49) is just below 1, so a reciprocal in the value alone would put the point at the far side of its cell.
    let text = "kernel k(h: f64, in at: f64, out w: f64[2]) { let x = at/h; w[i64(floor(x))] = x - floor(x) }";
    let kernel = pleach::parse(text).unwrap();
    let at = pleach::Tensor::new([], vec![49.0]).unwrap();
    let mut arguments = Arguments::new().with("h", 49.0).with("at", at);
    arguments.add_outputs(&kernel).unwrap();
    Executable::build(&kernel, &Options::default(), &jit()).unwrap().call(&mut arguments, 1).unwrap();
    assert!(arguments.tensor("w").unwrap().elements::<f64>().unwrap().iter().all(|fraction| fraction.abs() < 1e-9));
}

#[test]
fn a_shared_value_rolls_outside_time_loops() {
    let body = "forall x in 0..n, y in 0..m { u[1, x, y] = k(x-1, y) + k(x+1, y) - 4*k(x, y) + k(x, y-1) + k(x, y+1) }";
    let compiled = pleach::compile(&kernel(body), &Options::default()).unwrap();
    assert!(compiled.schedule.contains("\ncontract shared"), "{}", compiled.schedule);
    let replayed = Options { schedule: Some(compiled.schedule), ..Options::default() };
    assert_eq!(pleach::compile(&kernel(body), &replayed).unwrap().c.source, compiled.c.source);
    check(body, "s2");
}

#[test]
fn a_derivative_loses_one_weight_unless_that_would_round_whole_numbers() {
    let products = |sum: &str| {
        let program = check(&stepped(&format!("u[t+1, x, y] = h*({sum})")), "");
        let weighs = |a, b| matches!(program.exprs[a], Node::Real(_)) && matches!(program.exprs[b], Node::Load(..));
        count(&program, |node| matches!(*node, Node::Binary(BinaryOp::Mul, a, b) if weighs(a, b)))
    };
    assert_eq!(products("4/3*u[t, x, y] - 1/12*u[t, x+1, y]"), 1);
    assert_eq!(products("4*u[t, x, y] + 2*u[t, x+1, y]"), 1);
    assert_eq!(products("3*u[t, x, y] + 2*u[t, x+1, y]"), 2);
}
