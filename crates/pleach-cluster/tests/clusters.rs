//! Fusion, fission, loop properties, carried scalars and factoring.

use itertools::Itertools;
use pleach_cluster::{Cluster, Freedom, Parallelism, carry_scalars, clusterize, reduce_flops};
use pleach_expr::{BinaryOp, ExprId, Node, Symbol, Value};
use pleach_scope::{Action, Program, Scope};

fn program(body: &str) -> Program {
    let arguments = "n: i64, p: f64, q: f64, in u: f64[-3..n+3], in at: i64[n], inout s: f64, inout k: i64[n],
        inout a: f64[-3..n+3], inout b: f64[-3..n+3], inout c: f64[-3..n+3], inout m: f64[2, -3..n+3, -3..n+3]";
    let mut program =
        Program::new(&pleach_syntax::parse(&format!("kernel f({arguments}) {{\n{body}\n}}")).unwrap()).unwrap();
    carry_scalars(&mut program);
    program
}

/// Each cluster as the stamps of its loops and the arrays that it assigns.
#[track_caller]
fn groups(body: &str, expected: &str) {
    let program = program(body);
    let show = |cluster: &Cluster| {
        let loops = cluster.space.intervals.iter().map(|interval| format!("{}{}", interval.name, interval.stamp.0));
        let targets = cluster.equations.iter().flat_map(|&id| program[id].accesses.last());
        format!("{}({})", loops.format(" "), targets.map(|target| &program[target.array].name).format(" "))
    };
    assert_eq!(clusterize(&Scope::new(&program), Freedom::default()).iter().map(show).join(", "), expected);
}

#[test]
fn pointwise_statements_fuse() {
    groups("forall x in 0..n { a[x] = u[x+1]; b[x] = a[x] }; for y in 0..n { c[y] = b[y] }", "x0(a b c)");
    groups("forall x in 0..n { a[x] = 1 }; forall x in 1..n { b[x] = 1 }", "x0(a), x1(b)");
}

#[test]
fn statements_move_up_to_fuse() {
    groups("forall x in 0..n { a[x] = u[x]; c[x] = a[x+1]; b[x] = 2*u[x] }", "x0(a b), x1(c)");
}

#[test]
fn a_statement_waits_for_the_nest_whose_loops_it_can_all_share() {
    let body = "forall x in 0..n, y in 0..n {
        w[x, y] = u[x]; m[0, x, y] = w[x+1, y]; m[1, x, y] = w[x, y+1]
    }";
    groups(&format!("temp w: f64[n+1, n+1]; {body}"), "x0 y1(w), x2 y3(m m)");
}

#[test]
fn fusion_does_not_cost_parallelism() {
    groups("forall x in 0..n { a[x] = u[x]; b[x] = a[x-1] }", "x0(a), x1(b)");
}

#[test]
fn fission_frees_parallelism_unless_a_cycle_forbids_it() {
    groups("for i in 0..n { a[i] = a[i-1]; b[i] = a[i] }", "i0(a), i1(b)");
    groups("for i in 0..n { b[i] = a[i-1]; a[i] = u[i] }", "i0(a), i1(b)");
    groups("for i in 0..n { b[i] = a[i-1]; a[i] = b[i] }", "i0(b a)");
}

#[test]
fn write_after_read_blocks_fusion() {
    groups("for i in 0..n { b[i] = b[i-1] + a[i-1] }; for i in 0..n { a[i] = a[i-1] }", "i0(b), i1(a)");
    groups("for i in 0..n { b[i] = b[i-1] + a[i+1] }; for i in 0..n { a[i] = a[i-1] }", "i0(b a)");
}

#[test]
fn a_widened_producer_keeps_its_domain_and_blocks_fusion() {
    let body = "temp w: f64[auto]; forall x in 0..n { w[x] = a[x]; a[x] = w[x-1] + w[x+1] }";
    groups(body, "x0(w), x1(a)");
    let program = program(body);
    let runs_at =
        |equation: usize, x| program.equations[equation].domain.contains(&|s| if s.is_param() { 5 } else { x });
    assert_eq!(
        [runs_at(0, -1), runs_at(0, 5), runs_at(1, -1), runs_at(1, 0), runs_at(1, 4)],
        [true, true, false, true, true]
    );
}

#[test]
fn reads_hide_in_subscripts_guards_bounds_and_updates() {
    let first = "forall x in 0..n { k[x] = at[x] }";
    for (second, expected) in [
        ("m[0, x, k[n-1-x]] = 1", "x0(k), x1(m)"),
        ("if k[n-1-x] > 0 { a[x] = 1 }", "x0(k), x1(a)"),
        ("for j in 0..k[n-1-x] { a[x] += 1 }", "x0(k), x1 j2(a)"),
        ("k[n-1-x] += 1", "x0(k), x1(k)"),
    ] {
        groups(&format!("{first}; forall x in 0..n {{ {second} }}"), expected);
    }
}

#[test]
fn identical_increments_are_two_statements() {
    groups("for i in 0..n { a[i] += 1; a[i] += 1 }", "i0(a a)");
}

#[test]
fn a_dependence_on_itself_ties_a_statement_to_nothing_else() {
    groups("for i in 0..n { b[i] = u[i]; a[i] = a[i-1]; c[i] = u[i] }", "i0(b c), i1(a)");
}

#[test]
fn loops_have_the_weakest_property_that_holds() {
    use Parallelism::*;
    let strict = Freedom { reassociate: false, privatize: false, ..Freedom::default() };
    for (statements, free, held) in [
        ("a[i] = a[i] + u[i-1]", Parallel, Parallel),
        ("w = u[i]; a[i] = w*w", ParallelIfPrivate, Sequential),
        ("s += u[i]", Reduction, Sequential),
        ("k[0] max= at[i]", Reduction, Reduction),
        ("s += u[i]; a[i] = s", Sequential, Sequential),
        ("s += u[i]; s *= 2", Sequential, Sequential),
        ("a[i] = a[i+1]", Sequential, Sequential),
        ("a[at[i]] = u[i]", Sequential, Sequential),
        ("if u[i] > 0 { w = u[i] }; a[i] = w", Sequential, Sequential),
    ] {
        let program = program(&format!("temp w: f64; for i in 0..n {{ {statements} }}"));
        let found = |freedom| clusterize(&Scope::new(&program), freedom)[0].properties[0].parallelism();
        assert_eq!((found(Freedom::default()), found(strict)), (free, held), "{statements}");
    }
}

#[test]
fn scalars_are_carried_transitively() {
    let body = "forall x in 0..n { let v = u[x]; let w = v*v; a[x] = w; b[x] = w + a[x+1] }";
    groups(body, "x0(a), x1(b)");
    let program = program(body);
    assert!(program.equations.iter().all(|equation| program[equation.accesses[0].array].name == "u"));
}

#[test]
fn scalars_are_not_evaluated_again_after_their_inputs_changed() {
    groups("for i in 0..n { let v = a[i]; a[i] = 0; b[i] = v }", "i0(v a b)");
    groups("for i in 0..n { let v = a[i]; let w = v + 1; a[i] = 0; b[i] = w }", "i0(v a b)");
    groups("for i in 0..n { let v = a[i]; a[i] = v + 1 }", "i0(a)");
    groups("let v = a[0]; for i in 0..n { a[i] = v + 1 }", "(v), i0(a)");
    groups("forall x in 0..n { let v = a[x-1]; a[x] = v }", "x0(v), x1(a)");
    groups("for i in 0..n { if a[i] > 0 { a[i] = 0; b[i] = 1 } }", "i0(mask), i0(a b)");
}

/// The program of `s = value`, and its right side before and after factoring.
fn factored(value: &str) -> (Program, [ExprId; 2]) {
    let right_side = |program: &Program| match program.equations[0].action {
        Action::Assign { value, .. } => value,
        _ => panic!("no assignment"),
    };
    let mut program = program(&format!("s = {value}"));
    let before = right_side(&program);
    reduce_flops(&mut program);
    let after = right_side(&program);
    (program, [before, after])
}

/// The value with `p` at 0.5, `q` at 3 and every element of an array at `element` times one more than its subscript.
fn value(program: &mut Program, root: ExprId, element: f64) -> f64 {
    let root = program.exprs.rewrite(root, &mut Default::default(), |exprs, id| match &exprs[id] {
        Node::Load(_, subscripts) => {
            let position = exprs.affine(subscripts[0]).unwrap().offset() as u32;
            exprs.var(Symbol::Local(position), pleach_expr::Type::F64)
        }
        _ => id,
    });
    let variable = |symbol| match symbol {
        Symbol::Local(position) => Value::F64(element * f64::from(position + 1)),
        _ => Value::F64(if symbol == Symbol::Param(1) { 0.5 } else { 3.0 }),
    };
    let Ok(Value::F64(value)) = program.exprs.evaluate(root, variable) else { panic!("no float") };
    value
}

/// Expects so many additions, multiplications and divisions of values that vary, and the value to stay.
#[track_caller]
fn flops(text: &str, expected: [usize; 3]) {
    use BinaryOp::{Add, Div, Mul, Sub};
    let (mut program, roots) = factored(text);
    let varies = |id: &ExprId| program.exprs.any(*id, |node| matches!(node, Node::Load(..)));
    let nodes = program.exprs.post_order([roots[1]]).into_iter().filter(varies).collect_vec();
    let count = |ops: &[BinaryOp]| {
        nodes.iter().filter(|&&id| matches!(&program.exprs[id], Node::Binary(op, ..) if ops.contains(op))).count()
    };
    assert_eq!([count(&[Add, Sub]), count(&[Mul]), count(&[Div])], expected);
    let [before, after] = roots.map(|root| value(&mut program, root, 0.7));
    assert!((before - after).abs() < 1e-12, "{before} and {after}");
}

#[test]
fn factoring_lowers_the_flop_count_and_keeps_the_value() {
    flops("4/3*u[0]/p**2 + 4/3*u[2]/p**2 - 5/2*u[1]/p**2 - q*a[1]*u[0] - q*a[1]*b[2]", [4, 4, 0]);
}

#[test]
fn nested_coefficients_gather() {
    flops("0.5*(0.5*u[0] + 0.5*u[1]) + 0.5*(0.5*u[2] + 0.5*u[3])", [3, 1, 0]);
}

#[test]
fn a_fixed_factor_joins_the_coefficients_of_a_sum() {
    flops("(u[0]/p + (q*u[1] - u[2]/q)*(0.5*a[0] + 0.5*a[1]))*b[3]*p", [3, 5, 0]);
    // Here a term has no coefficient to take it in.
    flops("(u[0] + q*u[1])*p", [1, 2, 0]);
}

#[test]
fn divisions_by_one_value_share_a_reciprocal() {
    flops("max(u[0]/a[2], u[1]/a[2]) + sin(u[3]/b[1])", [1, 2, 2]);
}

#[test]
fn products_that_two_sums_share_are_added_once() {
    let terms = "p*a[0]*u[0] - p*a[1]*u[1] + p*a[2]*u[2]";
    flops(&format!("(b[0] + {terms})*(b[1] - ({terms}))"), [4, 5, 0]);
}

#[test]
fn factoring_never_cancels() {
    let nested = ["(u[0] + u[0])*p - u[0]", "max(u[0]/u[1], u[1]/u[1])"];
    let flat =
        ["u[0] - u[0]", "0*u[0] + 1", "u[0]/u[0]", "2*u[0] - u[0]", "p*u[0] + q - p*u[0]", "u[0]*u[1] - u[1]*u[0]"];
    for text in flat.into_iter().chain(nested) {
        let (mut program, [_, after]) = factored(text);
        assert!(value(&mut program, after, f64::INFINITY).is_nan(), "{text}");
    }
}
