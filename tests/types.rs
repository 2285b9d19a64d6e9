//! Truth values, short integers and the library's functions: the C does what the interpreter does.

#[expect(dead_code, reason = "these tests seed their own arguments")]
mod common;

use common::{Closeness, compare, filled, jit};
use pleach::{Arguments, Executable, Options, Value, interpret, parse};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Runs `body` on floats between -1 and 1, and on integers of all sizes.
fn check(arguments: &str, body: &str) {
    let kernel = parse(&format!("kernel k(n: i16, {arguments}) {{\n{body}\n}}")).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for options in [Options::default(), Options { stress: true, strict_fp: true, ..Options::default() }] {
        let executable = Executable::build(&kernel, &options, &jit()).unwrap();
        for n in [0, 3, 41] {
            let mut expected = filled(&kernel, Arguments::new().with("n", n), |array| match array.ty.is_float() {
                true => Value::F64(random.random_range(-1.0..1.0)),
                false => Value::Int(random.random::<i64>() * random.random_range(0..2)),
            });
            let mut actual = expected.clone();
            interpret(&kernel, &mut expected).unwrap();
            executable.call(&mut actual, 3).unwrap();
            assert_eq!(compare(&kernel, &expected, &actual, Closeness::Ulps(16.0)), Ok(()), "n = {n}, {options:?}");
        }
    }
}

#[test]
fn truth_values_are_stored() {
    check(
        "in a: f32[-1..n], in wet: bool[n], inout seen: bool[n], out b: f32[n], inout count: i64, inout any: bool",
        "temp rising: bool[auto]
         forall i in 0..n {
           rising[i] = a[i] > 0
           seen[i] = seen[i] != wet[i] or rising[i-1] and not rising[i]
           if wet[i] { b[i] = a[i]*seen[i] }
           count += seen[i]
         }
         for i in 0..n { any = any and a[i] }",
    );
}

#[test]
fn short_integers_wrap_and_floats_saturate() {
    check(
        "in a: f32[n], in p: i8[n], inout q: i16[n], out r: i8[n], out s: i32[n], out least: i8, inout c: i8[n, n]",
        "temp t: i8[auto]
         least = 127
         forall i in 0..n {
           t[i] = 7*i
           q[i] *= p[i] + t[i+1]
           r[i] = i8(300*a[i]) + t[i]
           s[i] = i16(1e5*a[i]) + i8(q[i]) + i16(i*i*i*i)
           least min= abs(p[i]) + 5
         }
         for i in 0..n, j in 0..n, k in 0..n { c[i, j] += p[k]*q[i] }",
    );
}

#[test]
fn functions_agree_with_the_c_library() {
    let names = "asin acos atan sinh cosh asinh atanh cbrt erf erfc".split(' ').map(|name| format!("{name}(a[i])"));
    let others =
        ["acosh(2 + a[i])", "log10(2 + a[i])", "gamma(2 + a[i])", "trunc(9*a[i])", "round(i/2)", "fmod(i, a[i])"];
    let values: Vec<_> = names.chain(others.map(String::from)).collect();
    let body: String = values.iter().enumerate().map(|(row, value)| format!("b[{row}, i] = {value}\n")).collect();
    for ty in ["f32", "f64"] {
        check(&format!("in a: {ty}[n], out b: {ty}[{}, n]", values.len()), &format!("forall i in 0..n {{ {body} }}"));
    }
}

#[test]
fn the_names_of_types_and_functions_are_not_reserved() {
    check(
        "in gamma: f64[n], in bool: i8[n], out i16: f64[n]",
        "def round(x) = x + 1
         forall i8 in 0..n { let erf = erf(gamma[i8]); i16[i8] = round(erf)*bool(bool[i8]) }",
    );
}

#[test]
fn truth_values_have_no_updates_and_streams_no_short_types() {
    let refusal = |body: &str| parse(&format!("kernel k(inout b: bool) {{ {body} }}")).unwrap_err().message;
    assert_eq!(refusal("b += 1"), "`b` holds `bool`, which has no updates");
    assert_eq!(refusal("stream s: i16"), "the stream `s` cannot have the type `i16`");
}
