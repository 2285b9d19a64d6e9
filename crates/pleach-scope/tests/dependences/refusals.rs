//! What `Scope::validate` refuses, and what it must let pass.

use crate::compile;

const ARRAYS: &str =
    "inout a: f64[-1..2*n+2], inout u: f64[n, m], inout q: f64[ring 4], in ix: i64[n+1], out o: f64[n]";

#[track_caller]
fn passes(body: &str) {
    crate::program(ARRAYS, body);
}

#[track_caller]
fn refused(body: &str, parts: &[&str]) {
    let message = compile(ARRAYS, body).err().unwrap_or_else(|| panic!("accepted: {body}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_self_read_names_the_array_two_points_and_the_remedy() {
    refused(
        "forall i in 1..3 { a[i] += a[i-1] }",
        &["`a`", "read at (i = 2)", "written at (i = 1)", "`for` or `sweep`"],
    );
    refused("forall i in 0..n { a[i] = a[i+1] }", &["`a`"]);
    refused("forall i in 0..n { q[i] = 2*q[i] }", &["`q`"]);
    refused("forall i in 0..n { a[0] += a[0] }", &["`a`"]);
}

#[test]
fn steps_and_remainders_separate_points() {
    passes("forall i in 1..n step 2 { a[i] += a[i-1] }");
    passes("forall i in 0..4 { q[i] = 2*q[i] }");
    passes("forall i in 0..n { a[i+n] = a[i] }");
    passes("for c in 0..2 { forall i in 1..n-1, j in 1 + (i+c) % 2..m-1 step 2 { u[i, j] = u[i-1, j] + u[i, j+1] } }");
    passes("forall i in 1..n, j in 1..m { if (i + j) % 2 == 0 { u[i, j] = u[i-1, j] + u[i, j-1] } }");
    refused("forall i in 1..n, j in 1..m { if (i + j) % 2 == 0 { u[i, j] = u[i-1, j-1] } }", &["`u`"]);
}

#[test]
fn a_loop_in_a_forall_is_one_statement_and_a_let_is_its_own() {
    passes("forall i in 0..n { let s = a[i+1]; a[i] = s }");
    passes("forall i in 0..n { if a[i+1] > 0 { a[i] = 0 } }");
    passes("forall i in 0..n { for j in 1..m { u[i, j] = u[i, j-1]; a[0] += 1; a[0] += 2 } }");
    refused("forall i in 0..n { for j in 0..m { let s = a[i+1]; a[i] = s } }", &["`a`"]);
    refused("forall i in 0..n { while a[i+1] > 0 { a[i] -= 1 } }", &["`a`"]);
    refused("forall i in 0..n { for k in 0..2 { forall j in 1..m { u[i, j] = u[i, j-1] } } }", &["`u`"]);
}

#[test]
fn data_may_collide() {
    passes("forall i in 0..n { a[ix[i]] += 1 }");
    refused("forall i in 0..n { a[ix[i]] = a[ix[i]] + 1 }", &["`a`", "for some data"]);
    refused("forall i in 0..n { if ix[i] > 0 { a[i] = a[i+1] } }", &["`a`", "for some data"]);
    refused("forall i in 0..n { a[ix[0] + i] = a[ix[1] + i] }", &["`a`"]);
}

#[test]
fn data_that_cannot_collide_passes() {
    passes("forall i in 0..n { u[i, ix[i]] = u[i, ix[i+1]] }");
    passes("for b in 0..n { let first = ix[b]; forall i in 0..m { a[first + i] = 2*a[first + i] } }");
    passes("forall i in 0..n { a[2*ix[i]] = a[2*ix[i] + 1] }");
    passes("forall i in ix[0]..ix[1] step 2 { a[i] = a[i+1] }");
}

#[test]
fn what_the_solver_cannot_express_is_accepted() {
    passes("forall i in 0..n, j in 0..m { a[i*m + j] = 2*a[i*m + j] }");
    passes("forall i in 0..n, j in i*m..(i+1)*m { a[j] = 2*a[j] }");
}

#[test]
fn unwritten_reads_are_refused() {
    refused("forall i in 0..n { o[i] = o[i] + 1 }", &["`o`", "`inout`"]);
    refused("forall i in 0..n { o[i] += 1 }", &["`o`"]);
    refused("temp s: f64\nfor i in 0..n { s += a[i] }\na[0] = s", &["`s`"]);
    refused("temp w: f64[-1..n]\nforall i in 0..n { w[i] = 1; o[i] = w[i-1] }", &["`w[-1]` at (i = 0)"]);
    refused("temp w: f64[n]\nfor t in 0..m { forall i in 0..n { o[i] = w[i]; w[i] = 1 } }", &["`w`"]);
    refused("temp w: f64[n]\nforall i in 0..n { if ix[i] > 0 { o[i] = w[i] } }", &["`w`"]);
    refused("temp w: f64[n]\nforall i in 0..n { o[i] = w[ix[i]] }", &["`w`"]);
    refused("opaque f writes o[1..n]\nopaque g reads o[0..n]", &["`o`"]);
}

#[test]
fn zeros_may_show_where_data_or_sizes_decide() {
    passes("temp w: f64[n]\nforall i in 0..m { w[i] = 1 }\nforall i in 0..n { o[i] = w[i] }");
    passes("temp w: f64[n]\nforall i in 0..n { if ix[i] > 0 { w[i] = 1 }; o[i] = w[i] }");
    passes("temp w: f64[n]\nforall i in 0..n { w[ix[i]] = 1; o[i] = w[i] }");
    passes("temp w: f64[-1..n]\nforall i in 0..n { w[i] = 1; if ix[i] > 0 { o[i] = w[i-1] } }");
    passes("temp w: f64[n]\nforall i in 0..0 { o[i] = w[i] }");
}

#[test]
fn several_writes_cover_a_stencil_together() {
    let stencil = "forall i in 0..n { o[i] = w[i-1] + w[i] + w[i+1] }";
    let interior = "temp w: f64[-1..n+1]\nforall i in 0..n { w[i] = a[i] }";
    passes(&format!("{interior}\nw[-1] = 0\nw[n] = 0\n{stencil}"));
    refused(&format!("{interior}\nw[-1] = 0\n{stencil}"), &["`w["]);
    passes("o[0] = 1\nfor i in 1..n { o[i] = o[i-1] }");
    passes("temp r: f64[ring 2]\nr[0] = 1\nfor i in 0..n { r[i+1] = r[i+2]; o[i] = r[i] }");
}
