//! Thinning: crowded bodies become the loops that they should, and compute what the interpreter does.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use common::{Closeness, compare, jit, seeded};
use itertools::Itertools;
use pleach::scope::EquationId;
use pleach::stree::{Kind, Node};
use pleach::{Arguments, Compiled, Executable, Kernel, Options, compile, interpret};

const GRID: &str = "-4..nx+4, -4..ny+4, -4..nz+4";

/// A time loop over `body`, which can use two rings, a medium, and a derivative of radius 4 along each axis.
fn kernel(body: &str) -> Kernel {
    let derivative = |name: &str, [a, b, c]: [i32; 3]| {
        let pair = |k: i32| {
            let [above, below] = [k, -k].map(|k| format!("f[t, x + {}, y + {}, z + {}]", a * k, b * k, c * k));
            format!("({above} - {below})/{}", 16 * k)
        };
        format!("def {name}(f, t, x, y, z) = {}", (1..=4).map(pair).join(" + "))
    };
    let defs = [("dx", [1, 0, 0]), ("dy", [0, 1, 0]), ("dz", [0, 0, 1])].map(|(name, step)| derivative(name, step));
    let text = format!(
        "kernel k(nx: i64, ny: i64, nz: i64, nt: i64, a: f32, b: f32, in m: f32[{GRID}],
                  inout u: f32[ring 3, {GRID}], inout v: f32[ring 3, {GRID}]) {{
           {}
           for t in 0..nt {{ forall x in 0..nx, y in 0..ny, z in 0..nz {{ {body} }} }}
         }}",
        defs.join("\n")
    );
    pleach::parse(&text).unwrap()
}

/// Options whose time tiles are always taken, with the sizes and the limit of rows that large grids get.
fn always_tiled(kernel: &Kernel) -> Options {
    let automatic = compile(kernel, &Options::default()).unwrap().schedule;
    let lower = |line: &str| line.split_once("points >=").map_or(line.into(), |(step, _)| format!("{step}points >= 1"));
    Options { schedule: Some(automatic.lines().map(lower).join("\n")), ..Options::default() }
}

/// The statements of each innermost body in the time tiles, by what they write, without its number.
fn bodies(compiled: &Compiled) -> Vec<String> {
    let target = |id: EquationId| {
        let written = compiled.program[id].accesses.last().unwrap().array;
        compiled.program[written].name.trim_end_matches(char::is_numeric)
    };
    let is_tiled =
        |node: &&Node| node.leaves().all(|leaf| leaf.part.as_ref().is_some_and(|it| it.starts_with("tiled")));
    let bodies = compiled.tree.root.descendants().filter(|node| matches!(node.kind, Kind::Expressions(_)));
    bodies.filter(is_tiled).map(|node| node.equations().map(target).join(" ")).collect()
}

#[track_caller]
fn check(body: &str, expected: &[&str]) -> Compiled {
    let kernel = kernel(body);
    let options = always_tiled(&kernel);
    let compiled = compile(&kernel, &options).unwrap();
    assert_eq!(bodies(&compiled), expected);
    let executable = Executable::build(&kernel, &options, &jit()).unwrap();
    // The last has rows too short for time tiles.
    for [nx, ny, nz, nt] in [[9, 35, 33, 5], [2, 3, 99, 7], [5, 13, 7, 3]] {
        let sizes = Arguments::new().with("nx", nx).with("ny", ny).with("nz", nz).with("nt", nt);
        let mut actual = seeded(&kernel, sizes.with("a", 0.5f32).with("b", 0.75f32));
        let mut expected = actual.clone();
        executable.call(&mut actual, 3).unwrap();
        interpret(&kernel, &mut expected).unwrap();
        assert_eq!(compare(&kernel, &expected, &actual, Closeness::Ulps(64.0)), Ok(()), "at {nx} x {ny} x {nz}");
    }
    compiled
}

const WAVE: &str = "u[t+1, x, y, z] = (u[t-1, x, y, z] + a*dx(u, t, x, y, z) + b*dy(u, t, x, y, z) + dz(u, t, x, y, z))/m[x, y, z] + v[t, x, y, z]";

#[test]
fn a_sum_across_planes_is_cut_out_and_jammed() {
    let compiled = check(WAVE, &["partial", "u"]);
    assert!(compiled.schedule.contains("unroll u/tiled_cut: x"), "{}", compiled.schedule);
}

#[test]
fn strict_arithmetic_cuts_no_sum() {
    let compiled = compile(&kernel(WAVE), &Options { strict_fp: true, ..Options::default() }).unwrap();
    assert_eq!(bodies(&compiled), ["u"]);
}

#[test]
fn statements_that_share_little_part() {
    let body = "u[t+1, x, y, z] = a*dx(u, t, x, y, z) + dy(u, t, x, y, z)
                v[t+1, x, y, z] = b*dx(v, t, x, y, z) - dy(v, t, x, y, z)";
    check(body, &["u", "v"]);
}

#[test]
fn statements_that_share_much_stay_together() {
    let body = "u[t+1, x, y, z] = (dx(u, t, x, y, z) + dy(u, t, x, y, z))*m[x, y, z]
                v[t+1, x, y, z] = (dx(u, t, x, y, z) + dy(u, t, x, y, z))*v[t, x, y, z]";
    check(body, &["u v"]);
}

#[test]
fn terms_that_read_what_the_body_writes_follow_that_write() {
    let body = "v[t+1, x, y, z] = m[x, y, z]*v[t, x, y, z]
                u[t+1, x, y, z] = v[t+1, x, y, z]*dx(u, t, x, y, z) + a*dy(u, t, x, y, z) + b*dy(v, t, x, y, z)";
    check(body, &["partial", "v u"]);
}

#[test]
fn a_loop_that_carries_a_dependence_is_refused() {
    let schedule = Some("pleach schedule 1\ncluster\nthin u: t 18\n".into());
    let error = compile(&kernel(WAVE), &Options { schedule, ..Options::default() }).unwrap_err();
    assert!(error.to_string().contains("the loop `t` is no nest of parallel loops"), "{error}");
}
