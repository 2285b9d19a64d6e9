//! The typed expressions, spans and directions that the checker gives later stages.

use crate::{accepted, around, underlined};
use pleach_expr::{Direction, ExprId, Node, Symbol, Value};
use pleach_kernel::{Kernel, StatementKind};

/// An expression with every conversion and the type of every real constant spelt out.
fn show(kernel: &Kernel, id: ExprId) -> String {
    let operands: Vec<_> = kernel.exprs[id].operands().into_iter().map(|operand| show(kernel, operand)).collect();
    let list = operands.join(", ");
    match &kernel.exprs[id] {
        Node::Bool(value) => value.to_string(),
        Node::Int(value) => value.to_string(),
        Node::Real(value) => format!("{}:{}", value.exact(), kernel.exprs.ty(id)),
        Node::Var(Symbol::Param(scalar)) => kernel.scalars[*scalar as usize].name.clone(),
        Node::Var(local) => format!("{local}:{}", kernel.exprs.ty(id)),
        Node::Load(array, _) => format!("{}[{list}]", kernel.arrays[array.index()].name),
        Node::Unary(op, _) => format!("{}({list})", op.name()),
        Node::Binary(op, ..) => format!("({} {} {})", operands[0], op.name(), operands[1]),
        Node::Select(..) => format!("select({list})"),
        Node::Cast(ty, _) => format!("{ty}({list})"),
    }
}

/// The kernel around `body`, and the value of its last statement.
#[track_caller]
fn last_value(body: &str) -> (Kernel, ExprId) {
    let kernel = accepted(&around(body));
    match kernel.body.last().unwrap().kind {
        StatementKind::Let { value, .. } | StatementKind::Assign { value, .. } => (kernel, value),
        _ => panic!("the last statement has no value"),
    }
}

#[track_caller]
fn assert_values(cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let (kernel, value) = last_value(body);
        assert_eq!(show(&kernel, value), *expected, "for {body}");
    }
}

#[test]
fn operands_meet_in_one_type() {
    assert_values(&[
        ("let v = x + y", "(f64(x) + y)"),
        ("let v = j*x", "(f32(j) * x)"),
        ("let v = n/2", "(f64(n) / 2:f64)"),
        ("let v = n*0.5", "(f64(n) * 1/2:f64)"),
        ("let v = x*(x > 0)", "(x * f32(i64((x > 0:f32))))"),
        ("let v = (n < j) == (x < y)", "(i64((n < j)) == i64((f64(x) < y)))"),
        ("let v = x and not n", "((x != 0:f32) and not((n != 0)))"),
        ("let v = floor(n) + abs(k[0])", "(floor(f64(n)) + f64(abs(k[0])))"),
        ("let v = min(n, 0.5, x)", "((f32(n) min 1/2:f32) min x)"),
        ("let v = i32(x) + 1", "(i32(x) + 1)"),
        ("let v = i8(n) + i16(x)", "(i8(n) + i16(x))"),
        ("let v = bool(x)", "(x != 0:f32)"),
        ("let v = fmod(n, j)", "(f64(n) fmod f64(j))"),
        ("let v = x*round(2.5)*trunc(-1.5)", "((x * 2:f32) * -1:f32)"),
    ]);
}

#[test]
fn literals_are_exact_until_they_meet_a_type() {
    assert_values(&[
        ("let v = x*((1 + 2)/36)", "(x * 1/12:f32)"),
        ("let v = 0.1 + 0.2 - 3e-1", "0:f64"),
        ("let v = 2**-3*sqrt(16)*floor(-0.5)*x", "(-1/2:f32 * x)"),
        ("let v = -7//2 + -1 % 3 + 2**3**2", "510"),
        ("let v = 9223372036854775807 + 1 - -9223372036854775808", "0"),
        ("let v = i64(1)/3", "(1:f64 / 3:f64)"),
        ("let v = x*select(n, 0.5, 2)", "(x * select((n != 0), 1/2:f32, 2:f32))"),
        ("let v = select(n, 1, 2)", "select((n != 0), 1, 2)"),
        ("let c = 0.5; let v = c*x", "(v0:f64 * f64(x))"),
        ("def c() = 0.5; let v = c()*x", "(1/2:f32 * x)"),
    ]);
}

#[test]
fn special_constants_follow_ieee() {
    for (written, expected) in [
        ("1/0", "inf"),
        ("-1/0", "-inf"),
        ("0/0", "NaN"),
        ("-0.0", "-0.0"),
        ("0/-3", "-0.0"),
        ("1/-0.0", "-inf"),
        ("-0.0 + 0.0", "0.0"),
        ("ceil(-0.5)", "-0.0"),
        ("1e39", "inf"),
        ("1e999999999999", "inf"),
        ("-1e-9999", "-0.0"),
        ("1e40/1e39", "10.0"),
        ("2.0**9999999999", "inf"),
        ("max(1, sqrt(-1))", "NaN"),
    ] {
        let (kernel, value) = last_value(&format!("a[0] = {written}"));
        let value = kernel.exprs.evaluate(value, |_| unreachable!()).unwrap();
        assert!(matches!(value, Value::F32(_)) && value.to_string() == expected, "{written} is {value:?}");
    }
}

#[test]
fn literal_powers_are_multiplications() {
    assert_values(&[
        ("let v = x**5", "(((x * x) * (x * x)) * x)"),
        ("let v = x**-2", "(1:f32 / (x * x))"),
        ("let v = x**0", "1:f32"),
        ("let v = j**2", "(j * j)"),
        ("let v = j**-1", "(1:f64 / f64(j))"),
        ("let v = 2**n", "(2:f64 ** f64(n))"),
        ("let v = pow(x, 2)", "(x ** 2:f32)"),
    ]);
}

#[test]
fn assignment_converts() {
    assert_values(&[
        ("a[0] = y", "f32(y)"),
        ("a[0] += y", "y"),
        ("a[0] += 0.1", "1/10:f32"),
        ("b[0] *= x", "f64(x)"),
        ("k[0] min= n", "i32(n)"),
        ("total += n > 0", "i64((n > 0))"),
    ]);
}

#[test]
fn a_def_sees_the_names_where_it_is_defined() {
    assert_values(&[
        ("def f(y) = x*y; let x = 1; let v = f(x)", "(x * f32(v0:i64))"),
        ("def at(f, i) = f[i]; def of(g) = at(g, 1); let v = of(a)", "a[1]"),
        ("def twice(v) = v + v; let v = twice(total)", "(total[] + total[])"),
        ("def f(i) = a[i + 1]; let v = f(n - 3)", "a[(n - 2)]"),
        ("def abs(v) = abs(v) + 1; let v = abs(n)", "(abs(n) + 1)"),
        ("if x { let n = 0.5 }; let v = n", "n"),
    ]);
}

#[test]
fn each_load_has_the_place_where_it_first_stands() {
    let text = around("def first(u, v) = u + b[0]\na[k[0]] = src[1] + first(src[1], src[2])*k[0]");
    let kernel = accepted(&text);
    let places = kernel.body[0].access_spans.iter().map(|&(load, span)| (show(&kernel, load), underlined(&text, span)));
    let expected = [("k[0]", "k[0]"), ("a[k[0]]", "a[k[0]]"), ("src[1]", "src[1]"), ("b[0]", "first(src[1], src[2])")];
    assert_eq!(places.collect::<Vec<_>>(), expected.map(|(load, place)| (load.to_owned(), place)));
}

#[test]
fn a_sweep_runs_so_that_reads_see_its_writes() {
    use Direction::{Ascending, Descending};
    for (body, expected) in [
        ("a[t] = a[t-1]", Ascending),
        ("a[t] = a[t+1] + a[t]", Descending),
        ("a[t] = b[t+1]", Ascending),
        ("a[2*t] = a[2*t+2]", Ascending),
        ("m[t, 0] = m[0, t+1]", Ascending),
        ("let s = t + 2; let r = s - 1; a[t] = a[r]", Descending),
        ("def next(f) = f[t+1]; forall i in 0..n { if next(a) > 0 { a[t] = 0 } }", Descending),
        ("a[t+n] = a[t+n+1]", Descending),
        ("a[t] += 1; a[t-1] = 0", Descending),
        ("opaque f reads a[t..t+2] writes a[t]", Descending),
    ] {
        let kernel = accepted(&around(&format!("sweep t in 0..n {{ {body} }}")));
        assert!(matches!(kernel.body[0].kind, StatementKind::For { direction, .. } if direction == expected), "{body}");
    }
}

#[test]
fn a_unit_stride_is_the_fastest_axis() {
    let kernel = accepted("kernel k(in a: f32[n, n, n] strides(n, 1, n*n), in b: f32[n, n] strides(n, 2), n: i64) {}");
    assert_eq!(kernel.arrays[0].layout.order, [0, 2, 1]);
    assert_eq!(kernel.arrays[1].layout.order, [0, 1]);
}
