//! Each rewrite: where it is legal the C agrees with the interpreter, and where not the witness is a real dependence.

#[expect(dead_code, reason = "the other tests use the rest")]
mod common;

use common::{Closeness, compare, jit, seeded};
use pleach::expr::Symbol;
use pleach::pipeline::source_order;
use pleach::scope::{DependenceKind, Program, Subscript};
use pleach::stree::Refusal;
use pleach::stree::{Instance, Witness};
use pleach::{Arguments, Error, Executable, Kernel, Options, Rewrite, compile, interpret};

const ARGUMENTS: &str = "n: i64, in p: f64[-2..n+2, -2..n+2], inout a: f64[-2..n+2, -2..n+2],
    inout b: f64[-2..n+2, -2..n+2], inout x: f64[-2..n+2], inout y: f64[-2..n+2], inout r: f64[ring 2, -2..n+2, -2..n+2]";

const PRODUCT: &str = "for i in 0..n, j in 0..n, k in 0..n { a[i, j] += p[i, k]*b[k, j] }";
/// Its distance is (1, -1).
const SLANT: &str = "for i in 0..n, j in 0..n { a[i, j] = a[i-1, j+1]/2 + p[i, j] }";
/// Its distances are (1, 0) and (0, 1).
const RELAX: &str = "for i in 0..n, j in 0..n { a[i, j] = (a[i-1, j] + a[i, j-1])/2 }";
/// The second loop reads ahead of the first.
const AHEAD: &str = "for i in 0..n { x[i] = p[i, 0] }; for j in 0..n { y[j] = x[j+1] }";
const STEPS: &str = "for t in 0..n { forall i in 0..n, j in 0..n { r[t+1, i, j] = (r[t, i-1, j] + r[t, i+1, j])/2 } }";

fn kernel(body: &str) -> Kernel {
    pleach::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap()
}

/// Steps are parted by `|`.
fn options(steps: &str) -> Options {
    Options {
        stress: true,
        schedule: Some(format!("pleach schedule 1\n{}\n", steps.replace(" | ", "\n"))),
        ..Options::default()
    }
}

#[track_caller]
fn legal(body: &str, steps: &str, sketch: &str) {
    let (kernel, options) = (kernel(body), options(steps));
    let compiled = compile(&kernel, &options).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(compiled.tree.sketch(&compiled.program), sketch);
    let again = compile(&kernel, &Options { schedule: Some(compiled.schedule), ..options.clone() }).unwrap();
    assert_eq!(again.steps, compiled.steps);
    let executable = Executable::build(&kernel, &options, &jit()).unwrap();
    for n in [0, 1, 6, 19] {
        let mut actual = seeded(&kernel, Arguments::new().with("n", n));
        let mut expected = actual.clone();
        executable.call(&mut actual, 3).unwrap();
        interpret(&kernel, &mut expected).unwrap();
        assert_eq!(compare(&kernel, &expected, &actual, Closeness::Ulps(64.0)), Ok(()), "at n = {n}");
    }
}

#[track_caller]
fn refusal(body: &str, options: &Options) -> Refusal {
    match compile(&kernel(body), options) {
        Err(Error::Schedule(refusal)) => *refusal,
        other => panic!("{:?}", other.map(|compiled| compiled.schedule)),
    }
}

/// The elements of the witness's array that one of its instances reads, and those that it writes.
fn touched(program: &Program, witness: &Witness, instance: &Instance) -> [Vec<Vec<i128>>; 2] {
    let value = |symbol| match symbol {
        Symbol::Index(depth) => instance.indices[depth as usize].1,
        _ => witness.sizes.first().map_or(0, |(_, n)| *n),
    };
    let equation = &program[instance.equation];
    assert!(equation.domain.contains(&value), "{instance:?} does not run");
    let coordinate = |subscript: &Subscript| match subscript {
        Subscript::Affine(form) => form.evaluate(&value).unwrap(),
        other => panic!("{other:?}"),
    };
    [false, true].map(|writes| {
        let own = equation.accesses.iter().filter(|access| program[access.array].name == witness.array);
        let own = own.filter(|access| if writes { access.mode.writes() } else { access.mode.reads() });
        own.map(|access| access.subscripts.iter().map(coordinate).collect()).collect()
    })
}

/// Checks that the step on `line` is blamed, for a dependence that reads like `flow x -> y`.
#[track_caller]
fn illegal(body: &str, steps: &str, line: usize, dependence: &str) {
    let refusal = refusal(body, &options(steps));
    let witness = refusal.witness.as_ref().unwrap_or_else(|| panic!("{refusal}"));
    let found = format!("{} {} -> {}", witness.kind, witness.earlier.statement, witness.later.statement);
    assert_eq!((refusal.line, found.as_str()), (line, dependence), "{refusal}");
    let program = pleach::pipeline::equations(&kernel(body), &Options::default()).unwrap();
    let [[read, written], [reads, writes]] =
        [&witness.earlier, &witness.later].map(|it| touched(&program, witness, it));
    let (first, second) = match witness.kind {
        DependenceKind::Flow => (written, reads),
        DependenceKind::Anti => (read, writes),
        _ => (written, writes),
    };
    assert!(first.iter().any(|element| second.contains(element)), "{refusal}");
}

#[track_caller]
fn unfit(body: &str, steps: &str, line: usize, words: &str) {
    let refusal = refusal(body, &options(steps));
    assert!(refusal.line == line && refusal.to_string().contains(words), "{refusal}");
}

#[test]
fn interchange() {
    legal(PRODUCT, "interchange a: k, j", "i(k(j(a)))");
    illegal(SLANT, "interchange a: j, i", 2, "flow a -> a");
    unfit("for i in 0..n { x[i] = 0; for j in 0..n { x[i] += p[i, j] } }", "interchange x#2: j, i", 2, "`distribute`");
}

#[test]
fn masks_and_scalars_follow_their_statements() {
    let body = "for i in 0..n { if x[i] > 1 { for j in 0..n { let old = a[i, j]; a[i, j] = 0; b[i, j] = old } } }";
    legal(body, "interchange a: j, i", "j(i(new old(if(old a b))))");
    legal(body, "distribute b: j", "i(new old(if(j(old a) j(b))))");
    legal(body, "distribute b: i | tile b: j 4, i 3", "i(if(j(old a))) j_tile(i_tile(i(if(j(b)))))");
}

#[test]
fn reverse() {
    legal(SLANT, "reverse a: j", "i(j(a))");
    illegal("for i in 0..n { x[i] = x[i+1] }", "reverse x: i", 2, "anti x -> x");
    illegal("for i in 0..n { x[0] = y[i] }", "reverse x: i", 2, "output x -> x");
}

#[test]
fn only_free_arithmetic_reorders_a_float_sum() {
    legal(PRODUCT, "reverse a: k", "i(j(k(a)))");
    let witness = refusal(PRODUCT, &Options { strict_fp: true, ..options("reverse a: k") }).witness.unwrap();
    assert!(matches!(witness.kind, DependenceKind::Reduction(_)), "{witness}");
}

#[test]
fn skew() {
    legal(SLANT, "skew a: j by i | interchange a: j, i", "j(i(a))");
    illegal(RELAX, "skew a: i by -2*j", 2, "flow a -> a");
}

#[test]
fn fuse_and_shift() {
    illegal(AHEAD, "fuse x: i, y: j", 2, "flow x -> y");
    legal(AHEAD, "shift y: j by 1 | fuse x: i, y: j", "i(x y)");
    legal(AHEAD, "fuse x: i, y: j | shift y: j by n", "i(x y)");
    illegal(AHEAD, "shift y: j by 1 | fuse x: i, y: j | shift x: i by 1 | unroll x: i", 4, "flow x -> y");
}

#[test]
fn distribute() {
    legal("for i in 0..n { x[i] = p[i, 0]; y[i] = x[i-1] }", "distribute y: i", "i(x) i(y)");
    illegal("for i in 0..n { x[i] = y[i-1]; y[i] = p[i, 0] }", "distribute y: i", 2, "flow y -> x");
}

#[test]
fn tile() {
    legal(PRODUCT, "tile a: i 7, k 5, j 6 | tile a: i 3, j 2", "i_tile(k_tile(j_tile(i_tile2(j_tile2(i(j(k(a))))))))");
    illegal(SLANT, "tile a: i 3, j 2", 2, "flow a -> a");
}

#[test]
fn wavefront() {
    legal(RELAX, "tile a: i 3, j 4 | wavefront a: i_tile, j_tile", "team(i_tile(threads j_tile(i(j(a))) |))");
    illegal(SLANT, "wavefront a: i, j", 2, "flow a -> a");
}

#[test]
fn unfold() {
    legal(PRODUCT, "unfold a: i | tile a: j 3 | unfold a: j", "unfolded i(j_tile(unfolded j(k(a))))");
    illegal(SLANT, "unfold a: i", 2, "flow a -> a");
}

#[test]
fn unroll_and_jam() {
    let body = "for i in 0..n { x[i] = 0; for j in 0..n { x[i] += p[i, j] } }";
    legal(body, "unroll-and-jam x#1: i 3", "i_tile(unrolled i(x) j(unrolled i(x)))");
    illegal(SLANT, "unroll-and-jam a: i 2", 2, "flow a -> a");
}

#[test]
fn split() {
    let mirror = "for i in 0..n { x[i] += x[n-1-i] }";
    let halves = "split x: late if 2*i >= n | distribute x/late: i | parallelize x: i | parallelize x/late: i";
    legal(mirror, halves, "team(threads i(x) | threads i(x))");
    illegal("for i in 0..n { x[i] = x[i-1] }", "split x: odd if i % 2 == 1 | distribute x/odd: i", 3, "flow x -> x");
}

#[test]
fn nest() {
    let tiles = "nest { for c { for i { x: c = i//4 }; for i reverse { y: c = (j + 1)//4, i = j } } }";
    legal(AHEAD, tiles, "c(i(x) i(y))");
    illegal(AHEAD, "nest { for j { y }; for i { x } }", 2, "flow x -> y");
    unfit(PRODUCT, "nest { for i { for j { a } } }", 2, "a time of its own");
    unfit("for i in 0..n { x[i] = 0; y[i] = 0 }", "nest { for i { x } }", 2, "`y` is in one of these nests");
}

#[test]
fn vectorize() {
    legal(SLANT, "vectorize a: j 32", "i(vector j(a))");
    legal(PRODUCT, "vectorize a: k 16", "i(j(vector k(a)))");
    legal(PRODUCT, "vectorize a: j 32", "i(vector j(k(a)))");
    unfit(PRODUCT, "vectorize a: i 32 | vectorize a: j 32", 3, "a vector loop is in another");
    illegal(RELAX, "vectorize a: j 32", 2, "flow a -> a");
}

#[test]
fn parallelize() {
    legal(
        PRODUCT,
        "tile a: k 4 | interchange a: k_tile, i | parallelize a: i cyclic",
        "team(k_tile(j(threads i(k(a))) |))",
    );
    legal(RELAX, "tile a: i 3, j 4 | parallelize a: i_tile pipeline", "team(tasks i_tile(j_tile(wait(i(j(a))))))");
    illegal(RELAX, "parallelize a: i", 2, "flow a -> a");
    illegal(SLANT, "parallelize a: i pipeline", 2, "flow a -> a");
}

#[test]
fn accumulate_and_pack() {
    let steps = "tile a: i 3, j 8 | interchange a: k, i, j | unroll a: i | vectorize a: j 32 | accumulate a: k | pack b at a: k";
    legal(PRODUCT, steps, "i_tile(j_tile(accumulated k(unrolled i(vector j(a)))))");
    illegal("for i in 0..n { x[0] += p[i, 0]; y[i] = x[0] }", "accumulate x: i", 2, "flow x -> y");
    illegal(RELAX, "pack a#2 at a: j", 2, "flow a -> a");
}

#[test]
fn privatize() {
    let swap = "temp w: f64; for i in 0..n { w = x[i]; x[i] = y[i]; y[i] = w }";
    legal(swap, "parallelize x: i | privatize w at x: i", "team(threads i(new w(w x y)))");
    let carried = "temp w: f64; w = 0; for i in 0..n { x[i] = w; w = y[i] }";
    illegal(carried, "privatize w at x: i", 2, "flow w#2 -> x");
}

#[test]
fn passes_come_first() {
    legal(
        STEPS,
        "cluster | tile-time r: t 3, 2 | vectorize r/tiled: j 32",
        "team(tasks t_tile(stage(wait(t(i(vector j(r)))))))",
    );
    unfit(STEPS, "cluster | tile-time r: t 3, 2, 2", 3, "give 2");
    unfit(PRODUCT, "cluster | tile-time a: i 3, 2", 3, "no skew");
    unfit(PRODUCT, "reverse a: i | cluster", 3, "would undo");
    assert!(refusal(PRODUCT, &Options { strict_fp: true, ..options("simplify") }).to_string().contains("round"));
}

#[test]
fn steps_name_no_equation_that_a_pass_has_added() {
    let kernel = kernel("for t in 0..n { forall i in 0..n { x[i] += cos(p[i, 0])*sin(p[i, 1]) } }");
    let compiled = compile(&kernel, &Options::default()).unwrap();
    assert!(compiled.tree.sketch(&compiled.program).contains("threads i_tile(vector i(invariant"));
    assert!(!compiled.schedule.contains("invariant"), "{}", compiled.schedule);
}

#[test]
fn a_refused_rewrite_changes_nothing() {
    let mut schedule = source_order(&kernel(SLANT), &Options::default()).unwrap();
    let refusal = schedule.apply(Rewrite::Tile("a".into(), vec![("i".into(), 3), ("j".into(), 2)])).unwrap_err();
    assert!(refusal.to_string().contains("reads the element of `a` that `a` at (i = "), "{refusal}");
    assert_eq!((schedule.tree().sketch(schedule.program()).as_str(), schedule.steps()), ("i(j(a))", &[][..]));
}

#[test]
fn a_file_may_come_from_any_editor() {
    let text = "\u{feff}# Mine.\r\npleach schedule 1\r\n\r\n\treverse\tx#2 : i #2 of them\r\nreverse x#1:i#both";
    let options = Options { schedule: Some(text.into()), ..Options::default() };
    let body = "for i in 0..n { x[i] = 0 }; for i in 0..n { x[i] += 1 }";
    assert_eq!(
        compile(&kernel(body), &options).unwrap().schedule,
        "pleach schedule 1\nreverse x#2: i\nreverse x#1: i\n"
    );
    assert_eq!(refusal(AHEAD, &options).line, 4);
    unfit(body, "reverse x: i", 2, "the statements are `x#1`, `x#2`");
}

#[test]
fn a_bad_file_is_refused_at_its_line() {
    for (text, words) in
        [("", "expected `pleach`"), ("tile a: i 2", "expected `pleach`"), ("pleach schedule 2", "version 2")]
    {
        let refusal = refusal(PRODUCT, &Options { schedule: Some(text.into()), ..Options::default() });
        assert!(refusal.line == 1 && refusal.to_string().contains(words), "{refusal}");
    }
    let faults = [
        ("tiles a: i 2", "there is no step `tiles`"),
        ("tile a i 2", "write it like `tile C: i 32, j 32`"),
        ("tile a: q 2", "its loops are `i`, `j`, `k`"),
        ("tile a: i 0", "size 0"),
        ("tile a: i 99999999999", "a whole number"),
        ("vectorize a: k 24", "16, 32 or 64"),
        ("reverse a: i j", "the end of the line"),
        ("interchange a: i, i", "name each loop once"),
        ("skew a: i by 9223372036854775807*j", "past the limit"),
        ("shift a: i by j", "`j` has no value here"),
        ("split a: low if i*j < 3", "not affine"),
        ("split a: low if i//0 < 3", "not affine"),
        ("split a: low if i < 1 or j < 1", "cannot split"),
        ("nest { for c { a } }", "no value for the loop `c`"),
        ("nest { for i { a", "expected `}`"),
        ("pack p#2 at a: k", "it has 1"),
        ("privatize a at a: i", "is not a `temp`"),
    ];
    faults.into_iter().for_each(|(step, words)| unfit(PRODUCT, &format!("reverse a: i | {step}"), 3, words));
}

#[test]
fn a_file_past_a_limit_is_refused() {
    unfit(PRODUCT, &"reverse a: i\n".repeat(20_000), 10_002, "limit of 10000");
    unfit(PRODUCT, &"tile a: k 2\n".repeat(99), 47, "more than 48 loops");
    unfit(PRODUCT, &format!("nest {{ {}", "for i { ".repeat(99_999)), 2, "limit of 48");
    unfit(PRODUCT, &format!("split a: low if i{} == 0", " % 7".repeat(999)), 2, "limit of 12");
    unfit(PRODUCT, &format!("shift a: i by 9{}", "*999999".repeat(99)), 2, "too large");
    unfit(PRODUCT, &"skew a: i by j\nskew a: j by i\n".repeat(99), 31, "past the limit");
}
