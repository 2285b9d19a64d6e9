//! Large programs of several shapes, each with about as many statements as is asked for.

use itertools::Itertools;

/// The text of a program of some size.
pub type Shape = fn(usize) -> String;

/// The shapes by name.
pub const SHAPES: [(&str, Shape); 9] = [
    ("chain", chain),
    ("fields", fields),
    ("species", species),
    ("nests", nests),
    ("updates", updates),
    ("masks", masks),
    ("scratch", scratch),
    ("body", body),
    ("sum", sum),
];

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).join("\n")
}

/// Temps that each feed the next, by turns through a stencil and point by point.
fn chain(count: usize) -> String {
    let temps = lines(count, |k| format!("temp t{k}: f64[auto, auto]"));
    let links = lines(count - 1, |k| match k % 2 {
        0 => format!("t{}[i, j] = 0.5*t{k}[i, j] + 0.25*(t{k}[i-1, j] + t{k}[i, j+1])", k + 1),
        _ => format!("t{}[i, j] = 0.9*t{k}[i, j] + a[i, j]/{k}", k + 1),
    });
    format!(
        "kernel chain(n: i64, m: i64, in a: f64[-{count}..n, 0..m+{count}], out b: f64[n, m]) {{\n{temps}
         forall i in 0..n, j in 0..m {{\nt0[i, j] = 2*a[i, j]\n{links}\nb[i, j] = t{}[i, j]\n}}\n}}",
        count - 1
    )
}

/// A time loop over fields that each read two others. `field` spells one at a time level, up to its place on the grid.
fn coupled(count: usize, arrays: &str, field: impl Fn(usize, &str) -> String) -> String {
    let equations = lines(count, |k| {
        let [new, own, next, last] =
            [(k, "t+1"), (k, "t"), (k + 1, "t"), (k + count - 1, "t")].map(|(k, time)| field(k % count, time));
        format!(
            "{new}, x, y] = {own}, x, y] + c*({next}, x+1, y] - {next}, x-1, y] + {last}, x, y+1] - {last}, x, y-1])"
        )
    });
    format!(
        "kernel coupled(n: i64, m: i64, nt: i64, c: f32,\n{arrays}) {{
         for t in 0..nt {{\nforall x in 0..n, y in 0..m {{\n{equations}\n}}\n}}\n}}"
    )
}

/// Coupled fields, each an array.
fn fields(count: usize) -> String {
    let arrays = (0..count).map(|k| format!("inout u{k}: f32[ring 2, -1..n+1, -1..m+1]")).join(",\n");
    coupled(count, &arrays, |k, time| format!("u{k}[{time}"))
}

/// Coupled fields, all in one array.
fn species(count: usize) -> String {
    coupled(count, &format!("inout u: f32[ring 2, {count}, -1..n+1, -1..m+1]"), |k, time| format!("u[{time}, {k}"))
}

/// Small affine nests on eight matrices and vectors: products, outer products, triangular solves and transposes.
fn nests(count: usize) -> String {
    let arrays = (0..8).map(|k| format!("inout v{k}: f64[n], inout a{k}: f64[n, n]")).join(",\n");
    let nests = lines(count, |k| match (k % 4, k / 4 % 8, (k / 4 + 1) % 8) {
        (0, p, q) => format!("for i in 0..n, j in 0..n {{ v{q}[i] += c*a{p}[i, j]*v{p}[j] }}"),
        (1, p, q) => format!("for i in 0..n, j in 0..n {{ a{p}[i, j] += c*v{p}[i]*v{q}[j] }}"),
        (2, p, _) => format!("for i in 0..n, j in 0..i {{ v{p}[i] -= c*a{p}[i, j]*v{p}[j] }}"),
        (_, p, q) => format!("for i in 0..n, j in 0..n {{ a{q}[i, j] += c*a{p}[j, i] }}"),
    });
    format!("kernel nests(n: i64, c: f64,\n{arrays}) {{\n{nests}\n}}")
}

/// Statements on the same two vectors, so that each depends on all before it.
fn on_vectors(statements: &str) -> String {
    format!("kernel vectors(n: i64, c: f64, inout a: f64[n], inout b: f64[n]) {{\n{statements}\n}}")
}

/// Sweeps that update two vectors by turns.
fn updates(count: usize) -> String {
    on_vectors(&lines(count, |k| {
        let (own, other) = if k % 2 == 0 { ("a", "b") } else { ("b", "a") };
        format!("forall i in 1..n {{ {own}[i] = c*{own}[i] + 0.5*{other}[i-{}] }}", k % 3 % 2)
    }))
}

/// Updates under conditions on data.
fn masks(count: usize) -> String {
    let updates = lines(count, |k| format!("if a[i] > {k}/{count} {{ b[i] = c*b[i] + a[i] }}"));
    on_vectors(&format!("forall i in 0..n {{\n{updates}\n}}"))
}

/// Sweeps that use one temp again and again.
fn scratch(count: usize) -> String {
    let rounds = lines(count / 2, |k| {
        format!("forall i in 0..n {{ w[i] = a[i] + c*b[i] }}\nforall i in 1..n {{ b[i] = (w[i] + w[i-1])/{} }}", k + 2)
    });
    on_vectors(&format!("temp w: f64[n]\n{rounds}"))
}

/// One sequential loop.
fn body(count: usize) -> String {
    let statements = lines(count, |k| format!("b[i] = c*b[i]*a[i] + 0.5*b[i-{}]", k % 3 + 1));
    on_vectors(&format!("for i in 3..n {{\n{statements}\n}}"))
}

/// One expression, with five terms for each statement that another shape has.
fn sum(count: usize) -> String {
    let (terms, sum) = (5 * count, (0..5 * count).map(|k| format!("{}.5*a[i+{k}]", k % 97)).join(" +\n"));
    format!("kernel sum(n: i64, in a: f64[n+{terms}], out b: f64[n]) {{\nforall i in 0..n {{ b[i] = {sum} }}\n}}")
}
