//! Vector loops and recurrences: the C has the form that it should, and does what the interpreter does at awkward lengths.

mod common;

use common::{Closeness, compare, filled, jit, real, seeded};
use pleach::{Arguments, Executable, Machine, Options, Value, compile, interpret, parse};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeSet;

/// Lengths around one vector, one unrolled trip, and the least range that is aligned.
const LENGTHS: [i64; 17] = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 47, 49, 99, 203];

/// Compiles `body` for each size of vector, and runs it at each length. The C for 32 bytes must have all of `marks`.
fn check(arguments: &str, body: &str, marks: &[&str]) {
    let kernel = parse(&format!("kernel k(n: i64, m: i64, {arguments}) {{\n{body}\n}}")).unwrap();
    let source = compile(&kernel, &Options::default()).unwrap().c.source;
    marks.iter().for_each(|mark| assert!(source.contains(mark), "`{mark}` is not in\n{source}"));
    for (vector_bytes, strict_fp) in [(16, false), (32, false), (32, true), (64, false)] {
        let options =
            Options { machine: Machine { vector_bytes, ..Machine::default() }, strict_fp, ..Options::default() };
        let executable = Executable::build(&kernel, &options, &jit()).unwrap();
        for n in LENGTHS {
            let mut expected = seeded(&kernel, Arguments::new().with("n", n).with("m", 5));
            let mut actual = expected.clone();
            interpret(&kernel, &mut expected).unwrap();
            executable.call(&mut actual, 1).unwrap();
            let closeness = if strict_fp { Closeness::Bits } else { Closeness::Ulps(256.0) };
            assert_eq!(compare(&kernel, &expected, &actual, closeness), Ok(()), "n = {n}, {options:?}");
        }
    }
}

#[test]
fn small_bodies_are_unrolled_with_their_edges_outside() {
    check(
        "in a: f64[m, n], inout b: f64[m, n], out c: f64[m, n], inout s: f64[m], inout t: f64[m]",
        "for i in 0..m { for j in 0..n { c[i, j] = a[i, j] + 1 } }
         for i in 1..m { for j in 0..n { b[i, j] += s[i]*b[i-1, j] } }
         for i in 1..m { for j in 0..n { s[i] -= a[i, j]*c[i-1, j] }; s[i] /= s[i-1] }
         for i in 1..m { for j in 0..n { b[i, j] *= t[i-1]; t[i] max= a[i, j] } }",
        &["+= 16)", "lanes_3"],
    );
}

#[test]
fn lanes_may_run_backwards_or_far_apart() {
    check(
        "in a: f32[n], out b: f32[n], out c: f32[n], inout u: f32[n, m], out d: f32[n]",
        "for j in 0..n { b[j] = a[n-1-j]*a[j] }
         for j in 0..n { c[n-1-j] = a[j] + 1 }
         for j in 0..n { u[j, 1] = sqrt(u[j, 0]/a[j]) + a[j]; d[j] = u[j, 1] }",
        &["pleach_load_reversed_f32x8(&", "pleach_store_reversed_f32x8(&", "pleach_store_strided_f32x8(&"],
    );
}

#[test]
fn subscripts_that_wrap_or_stop_at_the_edges_are_plain_in_between() {
    check(
        "in a: f32[m, n], out b: f32[m, n], inout c: f32[n], inout s: f32, in d: f32[40], out e: f32[40]",
        "forall i in 0..m, j in 0..n { b[i, j] = a[(i+1) % m, (j-3) % n] + a[i, ((j+n+1) % n + 1) % n] }
         for j in 0..n { c[(j+1) % n] += a[0, max(j-5, 0)]*a[1, select(j == n-1, 0, j+1)] }
         for j in 0..n { s += c[abs(j-6) % n] }
         for j in 0..40 { e[j] = d[(j-7) % 40] - d[(46-j) % 40] }",
        &["[j - 3])", "[j + 2])", "[j - 5])", "[j + 1])", "f32x8(&c[j + 1]", "f32x8(&c[j - 6]", "reversed_f32x8(&d["],
    );
}

#[test]
fn a_strided_copy_stays_scalar() {
    let kernel = parse("kernel k(n: i64, in a: f64[n, n], out b: f64[n, n]) { for j in 0..n { b[j, 0] = a[j, 0] } }");
    assert_eq!(compile(&kernel.unwrap(), &Options::default()).unwrap().function.vector_bytes, 0);
}

#[test]
fn the_index_is_a_value_in_each_lane() {
    check(
        "inout a: f64[n], out b: i64[n], inout c: f64[n]",
        "for j in 0..n { a[j] = select(j*j < n, a[j]*j, j % 4); b[j] = abs(7 - j)*(j // 2); if a[j] < j { c[j] += j } }",
        &["pleach_ramp_i64x4("],
    );
}

#[test]
fn a_few_windows_are_written_out() {
    check(
        "in a: f64[n, 11], inout b: f64[n, 11], inout s: f64[n]",
        "for i in 1..n { for j in 0..11 { b[i, j] += a[i, j]*b[i-1, 10-j]/4; s[i] += a[i, j] } }",
        &["pleach_window_i64x4(-1)"],
    );
}

#[test]
fn integers_keep_32_bits_where_that_is_exact() {
    check(
        "in a: i32[n], inout b: i32[n], inout s: i32[4]",
        "for j in 0..n { b[j] min= (a[j] + m)*1000000007 - b[j] }
         for j in 0..n { s[0] += a[j]*b[j]; s[1] min= b[j]; s[2] max= select(a[j] < b[j], a[j], b[j]) - 3; s[3] *= 2*a[j] + 1 }",
        &["pleach_min_i32x8(", "pleach_mul_i32x8("],
    );
    check(
        "in a: i32[n], out b: i32[n], out c: i64[n], inout s: i64[2], out x: f32[n]",
        "for j in 0..n {
           b[j] = min(a[j]*2000000000, 2147483649); c[j] = -b[j]*a[j] + (a[j] > 1); s[0] += b[j]; s[1] min= c[j]
           if a[j] { x[j] = f32(b[j]) + f32(c[j]) }
         }",
        &["pleach_min_i64x4("],
    );
}

#[test]
fn a_recurrence_keeps_its_last_value_in_a_variable() {
    check(
        "inout a: f64[m, n], inout p: f32[n], inout q: f32[n], inout c: i32[n]",
        "for i in 1..m-1, j in 1..n-1 { a[i, j] = (a[i-1, j] + a[i, j-1] + a[i, j+1] + a[i+1, j-1])/4 }
         for j in reverse 0..n-1 { p[j] = 1/(3 - p[j+1]); q[j] = -(q[j] - q[j+1]/2)*p[j] }
         for j in 2..n step 2 { c[j] = 1000003*c[j-2] + c[j-1]; c[j-1] = c[j] - c[j-2] }",
        &["= 0.25*a_last;", "p_last = ", "q_last = ", "c_last = "],
    );
}

#[test]
fn a_store_that_may_come_between_keeps_the_load() {
    check(
        "inout a: f64[n + 4], inout b: f64[n], inout s: f64",
        "for j in 1..n { a[3] = b[j]; a[j] = (a[j-1] + b[j])/2 }
         for j in 1..n { b[j] = (b[j-1] + s)/2; b[n-j] = a[j]; s = (s - b[j])/3 }",
        &["s_last"],
    );
}

/// Compares a function of `x` and `y` with the C library's, at special values and at random ones of every size up to
/// 2 to the power `reach`.
fn check_function(call: &str, most_ulps: f64, reach: i32) {
    let special = [0.0, 1.0, 0.5, 2.0, 3.0, 88.7, 103.0, 709.7, 1e6, 1e22, 1e-30, f64::INFINITY, f64::NAN];
    let special = special.into_iter().flat_map(|value| [value, -value]).collect::<Vec<_>>();
    let pairs = special.len() * special.len();
    for (ty, epsilon, least) in
        [("f32", f32::EPSILON.into(), f32::MIN_POSITIVE.into()), ("f64", f64::EPSILON, f64::MIN_POSITIVE)]
    {
        let text = format!(
            "kernel k(n: i64, in x: {ty}[n], in y: {ty}[n], out z: {ty}[n]) {{ forall i in 0..n {{ z[i] = {call} }} }}"
        );
        let (kernel, mut random) = (parse(&text).unwrap(), ChaCha8Rng::seed_from_u64(1));
        let (n, mut position) = (20 * 1024, 0);
        let inputs = filled(&kernel, Arguments::new().with("n", n as i64), |array| {
            let (i, is_x) = (position % n, array.name == "x");
            position += 1;
            let size = random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-reach..=reach));
            Value::F64(match (i % 4, is_x) {
                _ if i < pairs => special[if is_x { i % special.len() } else { i / special.len() }],
                (_, false) => random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-3..9)),
                (0, _) => size,
                (1, _) => size.abs(),
                (2, _) => random.random_range(0.0..4.0),
                _ => f64::from(random.random_range(-4000..4000)) * std::f64::consts::FRAC_PI_2 / 8.0,
            })
        });
        let mut expected = inputs.clone();
        interpret(&kernel, &mut expected).unwrap();
        for vector_bytes in [16, 32, 64] {
            let options = Options { machine: Machine { vector_bytes, ..Machine::default() }, ..Options::default() };
            assert!(compile(&kernel, &options).unwrap().c.source.contains("pleach_polynomial"));
            let mut actual = inputs.clone();
            Executable::build(&kernel, &options, &jit()).unwrap().call(&mut actual, 1).unwrap();
            let values = |of: &Arguments, name| of.tensor(name).unwrap().values().map(real).collect::<Vec<_>>();
            for (x, y, meant, got) in itertools::izip!(
                values(&inputs, "x"),
                values(&inputs, "y"),
                values(&expected, "z"),
                values(&actual, "z")
            ) {
                let is_alike = match meant.is_finite() && meant != 0.0 {
                    true => (meant - got).abs() <= (most_ulps * epsilon * meant.abs()).max(least),
                    false => meant.to_bits() == got.to_bits() || meant.is_nan() && got.is_nan(),
                };
                let is_flushed = x != 0.0 && x.abs() < least;
                assert!(is_alike || is_flushed, "{call} of {ty} at {x:e}, {y:e} is {got:e}, not {meant:e}");
            }
        }
    }
}

#[test]
fn exponentials_of_vectors_are_close_to_the_library() {
    check_function("exp(x[i])", 2.0, 11);
    check_function("tanh(x[i])", 3.0, 11);
}

#[test]
fn logarithms_and_powers_of_vectors_are_close_to_the_library() {
    check_function("log(x[i])", 2.0, 1000);
    check_function("pow(x[i], y[i])", 3.0, 40);
}

#[test]
fn waves_of_vectors_are_close_to_the_library() {
    check_function("sin(x[i])", 3.0, 24);
    check_function("cos(x[i])", 3.0, 24);
}

/// Runs a kernel on a machine whose caches hold next to nothing, on several threads, at each of some sizes.
fn check_past_caches(arguments: &str, body: &str, sizes: &[[i64; 3]], bypassed: &[&str]) -> String {
    let kernel = parse(&format!("kernel k(l: i64, m: i64, n: i64, {arguments}) {{\n{body}\n}}")).unwrap();
    let options = |vector_bytes| Options {
        machine: Machine { vector_bytes, l3_bytes: 1024, ..Machine::default() },
        ..Options::default()
    };
    let source = compile(&kernel, &options(32)).unwrap().c.source;
    let stores = source.lines().filter(|line| line.trim_start().starts_with("pleach_bypass_"));
    let names: BTreeSet<_> = stores.filter_map(|line| Some(line.split_once('&')?.1.split_once("_row")?.0)).collect();
    assert_eq!(Vec::from_iter(names), bypassed, "{source}");
    for vector_bytes in [16, 32, 64] {
        let executable = Executable::build(&kernel, &options(vector_bytes), &jit()).unwrap();
        for &[l, m, n] in sizes {
            let given = seeded(&kernel, Arguments::new().with("l", l).with("m", m).with("n", n));
            let mut expected = given.clone();
            interpret(&kernel, &mut expected).unwrap();
            for threads in [1, 3] {
                let mut actual = given.clone();
                executable.call(&mut actual, threads).unwrap();
                assert_eq!(compare(&kernel, &expected, &actual, Closeness::Ulps(256.0)), Ok(()), "{l}, {m}, {n}");
            }
        }
    }
    source
}

#[test]
fn an_unread_output_bypasses_the_caches_if_its_loop_stores_no_other() {
    check_past_caches(
        "in a: f32[m, n], out b: f32[m, n], out c: f64[m, n], out d: f32[l, n], out e: f32[2, n], out f: i32[3, n]",
        "forall j in 0..m, i in 0..n { b[j, i] = a[j, i]*2; c[j, i] = a[j, i] }
         forall j in 0..l, i in 0..n { d[j, i] = a[0, i] + j }
         forall j in 0..2, i in 0..n { if a[0, i] > 1 { e[j, i] = 3 } }
         forall j in 0..3, i in 0..n { f[j, i] = j + i }",
        &[[2, 1, 5], [2, 1, 256], [3, 2, 8203]],
        &["d", "f"],
    );
}

#[test]
fn a_slim_chain_is_one_loop_with_scalars_at_its_ends() {
    let source = check_past_caches(
        "in u: f64[l, -2..m+2, -2..n+2], out v: f64[l, m, n]",
        "temp s: f64[l, auto, auto]; temp f: f64[l, auto, auto]
         forall k in 0..l, j in 0..m, i in 0..n {
           s[k, j, i] = u[k, j, i-1]*u[k, j, i+1] + u[k, j-1, i]*u[k, j+1, i] + u[k, j, i]
           f[k, j, i] = max(s[k, j+1, i]*u[k, j, i], s[k, j, i]*u[k, j+1, i])/(u[k, j, i] + 1)
           v[k, j, i] = f[k, j, i]*f[k, j-1, i] + s[k, j, i-1]*s[k, j, i+1] + s[k, j, i]
         }",
        &[[2, 0, 9], [2, 3, 0], [1, 1, 1], [2, 2, 3], [2, 5, 128], [3, 4, 151], [1, 2, 4099]],
        &["v"],
    );
    // Each row is stored once and read later, so no lane has to keep an old value.
    assert!(!source.contains("pleach_window"), "{source}");
    assert!(source.contains("__builtin_prefetch(u + "), "{source}");
}

#[test]
fn threads_share_all_planes_of_all_strips() {
    let source = check_past_caches(
        "in a: f64[-1..l+1, -1..m+1, n], inout b: f64[l, m, n]",
        "forall k in 0..l, j in 0..m, i in 0..n { b[k, j, i] += exp(a[k-1, j, i]*a[k+1, j+1, i])*sin(a[k, j-1, i]) }",
        &[[26, 67, 32], [7, 130, 64]],
        &[],
    );
    assert!(source.contains("for (int64_t plane = "), "{source}");
}
