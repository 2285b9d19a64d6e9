//! Register tiles, packs, unrolling, separation and array reductions. Each test writes one nest over all the statements of
//! a kernel, and its C must do what the interpreter does, at sizes around those of the tiles.

mod common;
#[path = "common/seeds.rs"]
mod seeds;

use crate::seeds::seeds;
use common::{Closeness, compare, jit, seeded};
use itertools::Itertools;
use pleach::cluster::Properties;
use pleach::expr::{Affine, Direction, Symbol};
use pleach::lower::c::{CFile, Externals, print};
use pleach::scope::{Mode, Program, Scope};
use pleach::stree::{Iteration, Kind, Leaf, Mapping, Node, ScheduleTree, Sharing, Team, Violation};
use pleach::{Arguments, Error, Executable, Kernel, Options, Value, interpret, parse};
use rand::seq::{IndexedMutRandom, IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SIZES: [(i64, i64, i64); 9] =
    [(0, 0, 0), (1, 1, 1), (3, 0, 2), (2, 5, 0), (6, 8, 4), (7, 9, 5), (13, 17, 11), (37, 29, 23), (25, 49, 33)];

const TILE: &str = "k//5 j//16 pack:b threads i//3 j//8 gather accumulated k unrolled i vector j";

fn kernel(ty: &str, body: &str) -> Kernel {
    let arrays = ["in a", "in b", "inout c", "inout d"]
        .map(|array| format!("{array}: {ty}[n + m + p + 1, n + m + p + 1]"))
        .join(", ");
    parse(&format!("kernel k(n: i64, m: i64, p: i64, w: {ty}, {arrays}) {{\n{body}\n}}")).unwrap()
}

/// The value of a sum such as `j+2*i` or `j//8`, in the indices that have these names.
fn form(text: &str, names: &[&str]) -> Affine {
    let (sum, size) = text.split_once("//").unwrap_or((text, "1"));
    let term = |term: &str| {
        let (times, name) = term.split_once('*').unwrap_or(("1", term));
        Affine::from(Symbol::index(names.iter().position(|own| *own == name).unwrap())) * times.parse().unwrap()
    };
    sum.split('+').fold(Affine::default(), |sum, text| sum + term(text)).floor_div(size.parse().unwrap())
}

/// A nest from its loops, each after the words that describe it. `gather` declares all updates to be its reductions,
/// and `gather:c` those of `c`.
fn nest(program: &Program, words: &str) -> ScheduleTree {
    let accesses = || program.equation_ids().flat_map(|id| program.accesses(id));
    let serial = Iteration::new(String::new(), Default::default(), Direction::Ascending);
    let plain = Iteration { properties: Properties::parallel(), ..serial };
    let (mut kinds, mut next) = (vec![Kind::Allocation(Vec::new())], plain.clone());
    for word in words.split_whitespace() {
        match word {
            "threads" => next.mapping = Mapping::Threads(Sharing::Blocks),
            "accumulated" => next.mapping = Mapping::Accumulated,
            "unrolled" => next.mapping = Mapping::Unrolled,
            "vector" => next.mapping = Mapping::Vector(32),
            "narrow" => next.mapping = Mapping::Vector(16),
            "descending" => next.direction = Direction::Descending,
            "gather" => {
                let updates = accesses().filter(|(_, access)| matches!(access.mode, Mode::Update(_)));
                next.properties = Properties::reducing(updates.map(|(id, _)| id).collect());
            }
            _ if let Some(name) = word.strip_prefix("gather:") => {
                let updates = accesses().filter(|(_, access)| program[access.array].name == name);
                next.properties = Properties::reducing(updates.map(|(id, _)| id).collect());
            }
            _ if let Some(name) = word.strip_prefix("pack:") => {
                let reads = accesses().filter(|(_, read)| read.mode == Mode::Read && program[read.array].name == name);
                next.packs.extend(reads.map(|(id, _)| id));
            }
            _ => {
                for id in program.equation_ids() {
                    let names = program[id].space.intervals.iter().map(|interval| &*interval.name).collect_vec();
                    next.schedule.insert(id, form(word, &names));
                }
                next.name = word[..1].to_owned() + if word.contains("//") { "_tile" } else { "" };
                kinds.extend(matches!(next.mapping, Mapping::Threads(_)).then(|| Kind::Team(Team::default())));
                kinds.push(Kind::Iteration(std::mem::replace(&mut next, plain.clone())));
            }
        }
    }
    let leaves = program.equation_ids().map(|id| Leaf {
        equation: id,
        domain: program[id].domain.clone(),
        part: None,
        atomic: false,
    });
    let body = Node::new(Kind::Expressions(leaves.collect()), Vec::new());
    ScheduleTree { root: kinds.into_iter().rev().fold(body, |child, kind| Node::new(kind, vec![child])) }
}

fn lowered(kernel: &Kernel, words: &str) -> Result<CFile, Error> {
    let program = Program::new(kernel)?;
    let function = pleach::pipeline::loops(&Scope::new(&program), &nest(&program, words), &Options::default())?;
    Ok(print(&function, &Externals::default()))
}

/// Runs the nest against the interpreter, and gives its C.
#[expect(unsafe_code, reason = "only the JIT can build a tree that is written out")]
fn check(ty: &str, body: &str, words: &str) -> String {
    let kernel = kernel(ty, body);
    let c = lowered(&kernel, words).unwrap_or_else(|error| panic!("{body}\n{words}\n{error}"));
    // SAFETY: this is the C of `kernel`.
    let executable =
        unsafe { Executable::from_c(&kernel, &(c.source.clone() + &c.entry), c.failures, &jit()) }.unwrap();
    for ((n, m, p), threads) in SIZES.into_iter().zip([1, 2, 3].into_iter().cycle()) {
        let mut expected =
            seeded(&kernel, Arguments::new().with("n", n).with("m", m).with("p", p).with("w", Value::Int(3)));
        let mut actual = expected.clone();
        let (meant, got) = (interpret(&kernel, &mut expected), executable.call(&mut actual, threads));
        assert_eq!(meant.is_ok(), got.is_ok(), "{meant:?} {got:?}\n{body}\n{words}");
        if got.is_ok()
            && let Err(fault) =
                compare(&kernel, &expected, &actual, if ty == "i32" { Closeness::Bits } else { Closeness::Ulps(256.0) })
        {
            panic!("{fault} at {n}, {m}, {p}\n{body}\n{words}\n{}", c.source);
        }
    }
    c.source
}

fn accumulators(source: &str) -> usize {
    source.lines().filter(|line| line.contains(" sum") && line.contains("= pleach_splat")).count()
}

fn stores(source: &str) -> usize {
    source.lines().filter(|line| ["c[", "c_row"].iter().any(|name| line.trim_start().starts_with(name))).count()
}

fn refusal(body: &str, words: &str) -> Violation {
    let program = Program::new(&kernel("f64", body)).unwrap();
    pleach::stree::check(&Scope::new(&program), &nest(&program, words), true).expect_err(words)
}

#[test]
fn products_run_in_registers() {
    let product = "for i in 0..n, j in 0..m, k in 0..p { c[i, j] += w*a[i, k]*b[k, j] }";
    assert_eq!(accumulators(&check("f64", product, TILE)), 6);
    assert_eq!(accumulators(&check("f32", product, "pack:b j//8 gather accumulated k//1 unrolled i narrow j")), 0);
    assert_eq!(accumulators(&check("f32", product, "i j//12 gather accumulated k narrow j")), 3);
    assert_eq!(accumulators(&check("i32", product, TILE)), 3);
}

#[test]
fn operands_may_be_transposed() {
    let body = "for i in 1..n, j in 2..m, k in 1..p { c[j, i] -= a[k, i]*w*b[j, k] - w*a[k, j]*b[i, k] }";
    let words = "k//7 pack:b i//6 pack:a j//4 gather accumulated k unrolled i vector j";
    assert_eq!(accumulators(&check("f64", body, words)), 6);
}

#[test]
fn other_operators_gather_too() {
    assert_eq!(
        accumulators(&check("f32", "for i in 0..n, j in 0..m, k in 0..p { c[i, j] min= a[i, k] + b[k, j] - k }", TILE)),
        3
    );
    let dots = "for i in 0..n, j in 0..m, k in 0..p { c[i, 0] max= a[i, j]*b[k, j] + i }";
    assert_eq!(accumulators(&check("f64", dots, "i//2 j//4 gather accumulated k unrolled i gather vector j")), 2);
}

#[test]
fn diagonal_tiles_run_in_registers() {
    for columns in ["0..i + 1", "i..n", "i..i + 5"] {
        let body = format!("for i in 0..n, j in {columns}, k in 0..p {{ if j < n {{ c[i, j] += a[k, i]*b[j, k] }} }}");
        assert!(accumulators(&check("f64", &body, &TILE.replace("j//8", "pack:a j//8"))) >= 6);
    }
}

#[test]
fn ragged_sums_share_their_common_part() {
    for (range, words) in [("0..i", TILE), ("j + 1..m", TILE), ("i..j", &TILE.replace("gather", "descending gather"))] {
        let body = format!("for i in 0..n, j in 0..m, k in {range} {{ c[i, j] += a[i, k]*b[k, j] }}");
        assert_eq!(accumulators(&check("f64", &body, words)), 6);
    }
}

#[test]
fn a_trailing_update_packs_the_array_that_it_writes() {
    let body = "for k in 0..n, i in 0..n, j in 0..i { if j//4 > k//4 { c[i, j] -= c[i, k]*c[k, j]/64 } }";
    assert_eq!(accumulators(&check("f64", body, "k//4 pack:c i//3 j//8 gather accumulated k unrolled i vector j")), 6);
}

#[test]
fn a_read_may_come_before_its_update() {
    let body = "for i in 0..n, j in 0..m, k in i + 1..n { c[i, j] += a[k, i]*c[k, j] }";
    assert_eq!(
        accumulators(&check("f64", body, "threads j//8 pack:c i//3 gather accumulated k unrolled i vector j")),
        6
    );
}

#[test]
fn full_tiles_are_written_out() {
    let source = check("f64", "for i in 1..n, j in 0..m { c[i, j] = c[i - 1, j]/2 + a[i, j] }", "i//4 j unrolled i");
    assert_eq!(stores(&source), 4 + 1);
    check("f64", "for i in 0..n, j in 0..i { c[i, 0] += a[i, j]*b[0, j] }", "threads i//4 gather vector j unrolled i");
    check("f32", "for i in 0..n, j in 1..m { c[j, i] = c[j - 1, i]/2; d[j, i] += c[j, i] }", "i//16 j vector i");
    check("f64", "for i in 0..n, j in 0..m { c[i, j] += a[i, j] }", "i//2 j//3 descending unrolled i unrolled j");
}

#[test]
fn the_middle_of_a_skewed_jam_has_no_tests() {
    let body = "for i in 1..n, j in 1..m - 1 { c[i, j] = (c[i - 1, j + 1] + c[i, j - 1] + c[i + 1, j])/3 }";
    assert_eq!(stores(&check("f64", body, "i//4 j+2*i unrolled i")), 4 + 3);
}

#[test]
fn leaves_with_different_ranges_get_loops_of_their_own() {
    let has_tests = |source: String| {
        source.split("for (int64_t k").skip(1).any(|rest| rest.split('}').next().unwrap().contains("if ("))
    };
    let solve = "for i in 0..n, j in 0..m { for k in 0..j { c[i, j] -= c[i, k]*a[k, j]/9 }; for k in j..j + 1 { c[i, j] /= a[j, j] } }";
    assert!(!has_tests(check("f64", solve, "i j k")));
    check("f64", solve, "k j vector i");
    check("f64", solve, "i//8 j k vector i");
    let apart = "for i in 0..n, k in 0..m { c[i, k] += 1 }; for i in 0..n, k in 2..p { d[i, k] *= c[i, k] }";
    assert!(!has_tests(check("f64", apart, "i descending k")));
    let shifted = "for i in 0..n, k in 0..m { c[i, k] = a[i, k] }; for i in 1..n + 1, k in 1..m + 1 { d[i, k] = c[i - 1, k - 1] }";
    check("f32", shifted, "i vector k");
}

#[test]
fn threads_gather_into_arrays() {
    check("f64", "for i in 0..n, j in 0..m { c[0, j] += a[i, j]*b[i, 0] }", "gather threads i vector j");
    check(
        "f32",
        "for k in 0..p, i in 0..n, j in i..m { c[k, j] -= a[i, j]; c[k, j - i] += b[j, i] }",
        "k gather threads i j",
    );
    check("i32", "for i in 0..n, j in 0..m, k in 0..p { c[k, j] min= a[i, j] - b[i, k] }", "gather threads i j k");
    let product = "for i in 0..n, j in 0..m, k in 0..p { c[i, j] += a[i, k]*b[k, j] }";
    check("f64", product, "gather threads k//4 pack:b i//3 j//8 gather accumulated k unrolled i vector j");
}

#[test]
fn unsound_packs_are_refused() {
    let solve = "for k in 0..n, i in k + 1..n { c[i, 0] += c[k, 0] }";
    assert!(matches!(refusal(solve, "pack:c k i"), Violation::Outdated(..)));
    check("f64", solve, "k pack:c i");
    let own = "for i in 0..n, j in 1..m { c[i, j - 1] = c[i, j] }";
    assert!(matches!(refusal(own, "pack:c threads i j"), Violation::Outdated(..)));
    check("f64", own, "threads i pack:c j");
    for (body, words) in [
        ("for i in 0..n { c[i, 0] = a[i*i % n, 0] }", "pack:a i"),
        ("for i in 0..n { c[i, 0] = select(b[i, 0] > 1, a[i, 0], 0) }", "pack:a i"),
        ("for i in 0..n, j in 0..m { c[i, j] = a[i, j] }", "pack:a i threads j"),
    ] {
        assert!(matches!(refusal(body, words), Violation::Pack { .. }), "{body}");
    }
}

#[test]
fn unsound_reductions_are_refused() {
    let sum = "for i in 0..n, j in 0..m { c[i, 0] += a[i, j] }";
    for words in ["gather vector j i", "gather accumulated i j", "gather vector i unrolled j"] {
        assert!(matches!(refusal(sum, words), Violation::Reduction { .. }), "{words}");
    }
    assert!(matches!(refusal(sum, "threads j i"), Violation::Race(..)));
    let seen = "for j in 0..m, i in 0..n { c[i, 0] += a[i, j]; d[i, j] = c[i, 0] }";
    for words in ["gather accumulated j i", "gather threads j i"] {
        assert!(matches!(refusal(seen, words), Violation::Race(..)), "{words}");
    }
}

/// A statement in three loops, whose bounds and subscripts are drawn at random.
fn random_statement(random: &mut ChaCha8Rng) -> String {
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let i = pick(&["0..n", "0..n", "1..n", "2..m", "0..n step 2"]);
    let j = pick(&["0..m", "0..m", "1..n", "0..i + 1", "i..n", "i..i + 1", "i//2..p", "0..n - i"]);
    let k = pick(&["0..p", "0..p", "0..i", "j..m", "i..j", "j..j + 1", "0..4*(j//4)", "1..p step 3"]);
    let target = pick(&["c[i, j]", "c[i, j]", "c[i, j]", "d[i, j]", "c[j, i]", "d[i, 0]", "d[0, j]"]);
    let first = pick(&["a[i, k]", "a[i, k]", "a[k, i]", "w*a[i, j]", "a[0, k]", "(k + i)"]);
    let second = pick(&["b[k, j]", "b[k, j]", "b[j, k]", "(b[k, j] + a[j, i])", "b[k//2, j]", "d[k, j]/4096"]);
    format!(
        "for i in {i}, j in {j}, k in {k} {{ {target} {} {first}*{second} }}",
        pick(&["+=", "+=", "+=", "max=", "="])
    )
}

fn random_nest(random: &mut ChaCha8Rng) -> String {
    let mut tiles =
        vec![("i", random.random_range(1..5)), ("j", *[4, 8, 8, 6].choose(random).unwrap()), ("k", 4), ("j", 16)];
    tiles.shuffle(random);
    tiles.retain(|_| random.random_bool(0.85));
    let mut loops = tiles.iter().map(|(index, size)| format!("{index}//{size}")).collect_vec();
    if let Some(outer) = loops.choose_mut(random) {
        outer.insert_str(0, ["", "threads ", "gather threads "].choose(random).unwrap());
    }
    let points: [&[&str]; 8] = [
        &["gather accumulated k", "unrolled i", "vector j"],
        &["gather accumulated k", "unrolled i", "narrow j"],
        &["i", "descending gather accumulated k", "vector j"],
        &["k", "vector j", "unrolled i"],
        &["j", "gather vector k", "unrolled i"],
        &["i", "k", "vector j"],
        &["k", "j+2*i", "unrolled i"],
        &["unrolled i", "descending j", "k"],
    ];
    loops.extend(points.choose(random).unwrap().iter().map(|words| words.to_string()));
    for pack in ["pack:a ", "pack:b ", "pack:d "] {
        if let Some(words) = loops.get_mut(random.random_range(0..9)) {
            words.insert_str(0, pack);
        }
    }
    loops.join(" ")
}

/// `PLEACH_SEEDS=a..b` runs other seeds.
#[test]
fn random_nests_are_refused_or_right() {
    let (seeds, mut accepted) = (seeds(0..20), 0);
    for mut random in seeds.clone().map(ChaCha8Rng::seed_from_u64) {
        let body = (0..*[1, 1, 1, 2, 3].choose(&mut random).unwrap()).map(|_| random_statement(&mut random)).join("\n");
        let (ty, words) = (["f64", "f64", "f32"].choose(&mut random).unwrap(), random_nest(&mut random));
        if !matches!(lowered(&kernel(ty, &body), &words), Err(Error::Illegal(_))) {
            check(ty, &body, &words);
            accepted += 1;
        }
    }
    assert!(accepted > (seeds.end - seeds.start) / 4, "{accepted}");
}

#[test]
fn jammed_rows_share_their_loads_and_stores() {
    let body = "for i in 0..n, j in 0..m { c[0, j] += b[1, i]*a[i, j]; d[0, i] += a[i, j]*b[0, j] }";
    let source = check("f64", body, "i//4 gather:d vector j unrolled i");
    let trip = source.split("for (").find(|trip| trip.contains("lanes_3 = ") && trip.contains("pleach_store")).unwrap();
    let trip = trip.split('}').next().unwrap();
    assert_eq!([trip.matches("pleach_load").count(), trip.matches("pleach_store").count()], [6, 1], "{source}");
    check("f32", "for i in 0..n, j in 0..i { d[0, i] -= a[i, j]*b[0, j] }", "i//3 gather vector j unrolled i");
    check("i32", "for i in 0..n, j in 0..m { d[0, i] max= a[i, j] - b[0, j] }", "i//5 gather vector j unrolled i");
    check("f64", "for i in 1..n, j in 0..m { c[i, j] = (c[i-1, j] + a[i, j])/2 }", "i//4 vector j unrolled i");
    check("f32", "for i in 1..n, j in 0..m { c[i, j] = a[i-1, j] + a[i, j] }", "i//2 vector j descending unrolled i");
}

#[test]
fn a_short_vector_loop_carries_its_lanes_through_a_recurrence() {
    let source = check("f64", "for i in 0..n, j in 1..m { c[i, j] = (a[j, i] - c[i, j-1])/2 }", "i//8 j vector i");
    assert!(source.contains("pleach_f64x4 c_last_1 = pleach_load_strided_f64x4("), "{source}");
}
