//! Kernels inside kernels: a call means what calling the callee would, and the optimizer works across it.

mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::builder::{AUTO, Expr, Var, between};
use pleach::lower::ir::{Stmt, all_statements};
use pleach::{Arguments, Executable, Kernel, KernelBuilder, Options, Type, compile, interpret, parse};

/// Checks that `composed` computes what the kernel `written` does, interpreted and as C, and that its text does too.
fn check(composed: &Kernel, written: &str, scalars: &[(&str, i64)]) {
    let written = parse(written).unwrap();
    let inputs = seeded(&written, scalars.iter().fold(Arguments::new(), |all, &(name, value)| all.with(name, value)));
    let (mut expected, mut interpreted, mut compiled) = (inputs.clone(), inputs.clone(), inputs);
    interpret(&written, &mut expected).unwrap();
    let text = pleach::print(composed);
    interpret(&parse(&text).unwrap(), &mut interpreted).unwrap();
    assert_eq!(compare(&written, &expected, &interpreted, Closeness::Bits), Ok(()), "{text}");
    let options = Options { stress: true, ..Options::default() };
    Executable::build(composed, &options, &jit()).unwrap().call(&mut compiled, 2).unwrap();
    assert_eq!(compare(&written, &expected, &compiled, Closeness::Ulps(64.0)), Ok(()), "{text}");
}

const FLUX: &str = "kernel flux(n: i64, m: i64, c: f64, in a: f64[n, m+1], out f: f64[n, m]) {
  forall i in 0..n, j in 0..m { f[i, j] = c*(a[i, j+1] - a[i, j]) @ \"flux.py:3\" }
}";

const APPLY: &str = "kernel apply(n: i64, m: i64, in a: f64[n, m], in f: f64[n, -1..m], out b: f64[n, m]) {
  temp net: f64[auto, auto]
  forall i in 0..n, j in 0..m { net[i, j] = f[i, j] - f[i, j-1]; b[i, j] = a[i, j] + net[i, j] }
}";

#[test]
fn stencils_fuse_across_calls_and_the_arrays_between_them_go() {
    let [flux, apply] = [FLUX, APPLY].map(|text| parse(text).unwrap());
    let mut k = KernelBuilder::new("model");
    let [i, j] = ["i", "j"].map(|name| k.scalar(name, Type::I64));
    let (u, v) = (k.input("u", Type::F64, (i, between(-1, j + 1))), k.output("v", Type::F64, [i, j]));
    let net = k.temp("net", Type::F64, [AUTO; 2]);
    k.call(&flux, (i, j, 0.25, u, net));
    k.call(&apply, [i, j, u, net, v]);
    k.origin("model.py:9");
    let model = k.build().unwrap();
    let written = "kernel model(i: i64, j: i64, in u: f64[i, -1..j+1], out v: f64[i, j]) {
      forall x in 0..i, y in 0..j { v[x, y] = u[x, y] + (0.25*(u[x, y+1] - u[x, y]) - 0.25*(u[x, y] - u[x, y-1])) }
    }";
    check(&model, written, &[("i", 5), ("j", 37)]);

    let compiled = compile(&model, &Options::default()).unwrap();
    assert_eq!(compiled.clusters.len(), 1, "{}", compiled.schedule);
    assert!(!all_statements(&compiled.function.body).any(|statement| matches!(statement, Stmt::Allocate { .. })));
    let program = pleach::scope::Program::new(&model).unwrap();
    let origins: Vec<_> = program.equations.iter().map(|equation| equation.origin.as_deref().unwrap()).collect();
    assert_eq!(origins, ["flux.py:3", "model.py:9", "model.py:9"]);
}

#[test]
fn a_step_runs_on_levels_of_a_ring_through_its_defs() {
    let step = "kernel step(n: i64, c: f32, in old: f32[-1..n+1], out new: f32[-1..n+1]) {
      def at(f, t) = f[t]
      def lap(f, t) = at(f, t-1) - 2*f[t] + at(f, t+1)
      let n = n - 1
      forall t in 0..n+1 { new[t] = old[t] + c*lap(old, t) }
    }";
    let mut k = KernelBuilder::new("heat");
    let ([n, nt], t) = (["n", "nt"].map(|name| k.scalar(name, Type::I64)), Var("t"));
    let u = k.inout("u", Type::F32, [pleach::builder::ring(2), between(-1, n + 1)]);
    k.for_loop([t.over(0, nt)], |k| k.call(&parse(step).unwrap(), (n, 1 / (t + 4), u.at([t]), u.at([t + 1]))));
    let written = "kernel heat(n: i64, nt: i64, inout u: f32[ring 2, -1..n+1]) {
      for t in 0..nt { forall x in 0..n { u[t+1, x] = u[t, x] + f32(1/(t + 4))*(u[t, x-1] - 2*u[t, x] + u[t, x+1]) } }
    }";
    check(&k.build().unwrap(), written, &[("n", 37), ("nt", 5)]);
}

/// A kernel that calls `callee(n, a[r], b[r])` for each row, in a `for` or in a `forall`.
fn on_rows(callee: &str, in_forall: bool) -> Result<Kernel, pleach::Diagnostic> {
    let (callee, mut k, r) = (parse(callee)?, KernelBuilder::new("rows"), Var("r"));
    let n = k.scalar("n", Type::I64);
    let (a, b) = (k.input("a", Type::F64, (3, n)), k.output("b", Type::F64, (3, n)));
    let call = |k: &mut KernelBuilder| k.call(&callee, (n, a.at([r]), b.at([r])));
    if in_forall {
        k.forall([r.over(0, 3)], call)
    } else {
        k.for_loop([r.over(0, 3)], call)
    }
    k.build()
}

#[test]
fn a_temp_starts_as_zeros_in_each_call() {
    let written = "kernel rows(n: i64, in a: f64[3, n], out b: f64[3, n]) {
      forall r in 0..3, i in 0..n { b[r, i] = select(a[r, i] > 1, a[r, i], 0) }
    }";
    let (sure, masked) = ("w[i] = select(a[i] > 1, a[i], 0)", "if a[i] > 1 { w[i] = a[i] }");
    for (axis, writer) in [("n", masked), ("auto", masked), ("n", sure), ("auto", sure)] {
        let body = format!("temp w: f64[{axis}]; forall i in 0..n {{ {writer}; b[i] = w[i] }}");
        let callee = format!("kernel high(n: i64, in a: f64[n], out b: f64[n]) {{ {body} }}");
        let composed = on_rows(&callee, false).unwrap();
        check(&composed, written, &[("n", 19)]);
        assert_eq!(pleach::print(&composed).contains("clear"), writer == masked);
        assert!(on_rows(&callee, true).unwrap_err().message.contains("would share"));
    }
}

#[test]
fn arguments_are_evaluated_once_and_sweeps_keep_their_direction() {
    let callee = "kernel shift(n: i64, s: f64, in a: f64[n], inout b: f64[n], inout first: f64) {
      first = 0
      sweep i in 1..n { b[i] = b[i-1] + s*a[i-1]/n }
      sweep i in 0..n-1 { b[i] += b[i+1] }
    }";
    let head = "kernel host(inout u: f64[2, 5], inout x: f64[2], inout k: i64)";
    let [u, x, k] = ["u", "x", "k"].map(Var);
    let host = parse(&format!("{head} {{ k = 1 }}")).unwrap();
    let composed = host.then(&parse(callee).unwrap(), (5, x.at([1]), u.at([0]), u.at([k]), x.at([k]))).unwrap();
    let body = "k = 1; let s = x[1]; x[1] = 0
      for i in 1..5 { u[1, i] = u[1, i-1] + s*u[0, i-1]/5 }
      for i in reverse 0..4 { u[1, i] += u[1, i+1] }";
    check(&composed, &format!("{head} {{ {body} }}"), &[]);
}

#[test]
fn a_call_that_does_not_fit_is_refused() {
    let callee = "kernel twice(n: i64, in a: f32[n], out b: f32[n]) {
      temp w: f32[n]
      forall i in 0..n { w[i] = abs(a[i]); b[i] = 2*w[i] }
    }";
    let arrays = "in a: f32[n], out b: f32[n], out d: f64[n], out m: f32[n, n], out r: f32[ring 2], in k: i64";
    let call = |body: &str, arguments: &[&str]| {
        let arguments: Vec<Expr> = arguments.iter().map(|name| Var(name).into()).collect();
        let host = parse(&format!("kernel host(n: i64, {arrays}) {{ {body} }}")).unwrap();
        host.then(&parse(callee).unwrap(), arguments).map(drop).map_err(|refusal| refusal.to_string())
    };
    assert_eq!(call("", &["n", "a", "b"]), Ok(()));
    let cases: [(&str, &[&str], &str); 9] = [
        ("", &["n", "a"], "`twice` takes 3 arguments but is given 2; call it as `twice(n, a, b)`"),
        ("", &["n", "n", "b"], "`n` is no array, but `a` of `twice` is one"),
        ("", &["n", "a", "d"], "`d` holds `f64`, but `b` of `twice` holds `f32`"),
        ("", &["n", "a", "m"], "has 2 axes, but `b` of `twice` has 1"),
        ("", &["n", "a", "r"], "differ in a `ring` axis"),
        ("", &["n", "b", "b"], "gets `b` as both `a` and `b`, and writes it"),
        ("", &["n", "b", "a"], "kernel twice: `a` is an `in` array"),
        ("", &["k", "a", "b"], "uses `n` in a temp's axis"),
        ("def abs(x) = x", &["n", "a", "b"], "the `def` `abs` hides a function"),
    ];
    for (body, arguments, expected) in cases {
        let refusal = call(body, arguments).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn defs_that_double_on_a_part_of_an_array_are_refused() {
    let defs: String = (1..60).map(|k| format!("def f{k}(v) = f{0}(v) + f{0}(v)\n", k - 1)).collect();
    let callee = format!("kernel k(n: i64, in a: f64[n], out b: f64[n]) {{ def f0(v) = v[0]\n{defs}b[0] = f59(a) }}");
    assert!(on_rows(&callee, false).unwrap_err().message.contains("expands past the limits"));
}
