//! The analyses of stencils: the examples of the manual, and random chains against enumeration.

use itertools::{Itertools, iproduct};
use pleach::dump::{Format, accesses_at, subsets};
use pleach::expr::{ArrayId, Symbol};
use pleach::kernel::builder::{KernelBuilder, Type, Var};
use pleach::scope::{AccessId, DependenceKind, EquationId, Subscript};
use pleach::stencil::{self, Extents, Merge, Offset, Order, PerAxis, Program, Scope, Unmergeable};
use pleach::stree::{Kind, Node, Subsets};
use pleach::{Arguments, Kernel, Options, Value};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, BTreeSet};

fn kernel(arguments: &str, body: &str) -> Kernel {
    pleach::parse(&format!("kernel k(ni: i64, nj: i64, nk: i64, {arguments}) {{\n{body}\n}}")).unwrap()
}

fn program(arguments: &str, body: &str) -> Program {
    stencil::program(&kernel(arguments, body)).unwrap()
}

fn array(program: &Program, name: &str) -> ArrayId {
    ArrayId::new(program.arrays.iter().position(|array| array.name == name).unwrap())
}

fn constants(extents: PerAxis) -> Vec<(i128, i128)> {
    extents.into_iter().map(|extent| extent.unwrap().as_constant().unwrap()).collect()
}

/// The extents at `ni` and `nj`, or none if there are no points then.
fn at(extents: Option<PerAxis>, sizes: [i128; 2]) -> Option<Vec<(i128, i128)>> {
    let size = |symbol| (0..).zip(sizes).find(|it| Symbol::Param(it.0) == symbol).map(|it| it.1);
    extents?.into_iter().map(|extent| Some(extent.unwrap().at(size)?.as_constant().unwrap())).collect()
}

const MASKED: (&str, &str) = (
    "in foo: f64[1..ni+1, nj+1, nk], in mask: i32[-1..ni, -1..nj, nk+1], out bar: f64[ni, nj, nk], out baz: f64[ni, nj, nk]",
    "temp tmp: f64[auto, auto, nk]
     forall i in 0..ni, j in 0..nj, k in 0..nk {
       tmp[i,j,k] = foo[i+1,j,k]; bar[i,j,k] = tmp[i,j,k]
       if mask[i-1,j-1,k+1] { baz[i,j,k] = tmp[i,j+1,k] }
     }",
);

#[test]
fn accesses_come_in_order_in_statements_clusters_and_trees() {
    let expected = [
        ("foo", false, [1, 0, 0], 0),
        ("tmp", true, [0, 0, 0], 0),
        ("tmp", false, [0, 0, 0], 0),
        ("bar", true, [0, 0, 0], 0),
        ("mask", false, [-1, -1, 1], 0),
        ("tmp", false, [0, 1, 0], 1),
        ("baz", true, [0, 0, 0], 1),
    ];
    let check = |program: &Program, accesses: &stencil::Accesses, from: usize| {
        let found = accesses.ordered.iter().map(|it| {
            let offsets: [i128; 3] = it.constant_offsets().unwrap().try_into().unwrap();
            (&*program[it.array].name, it.is_write, offsets, it.masks().count())
        });
        assert_eq!(found.collect_vec(), expected[from..]);
    };
    let program = program(MASKED.0, MASKED.1);
    let scope = Scope::new(&program);
    let (all, tmp) = (scope.accesses_of(&program), array(&program, "tmp"));
    check(&program, &all, 0);
    check(&program, &scope.accesses_of(&program.named("baz").unwrap()), 4);
    assert!(std::sync::Arc::ptr_eq(&all, &scope.accesses_of(&program)));
    assert_eq!([all.offsets(), all.read_offsets(), all.write_offsets()].map(|it| it[&tmp].len()), [2, 2, 1]);

    let plain = Options { optimize: false, ..Options::default() };
    let compiled = pleach::compile(&kernel(MASKED.0, MASKED.1), &plain).unwrap();
    let scope = Scope::new(&compiled.program);
    check(&compiled.program, &scope.accesses_of(&compiled.clusters[..]), 0);
    check(&compiled.program, &scope.accesses_of(&compiled.tree.subtree(&[]).unwrap()), 0);
}

#[test]
fn variable_offsets_stay_and_updates_read_first() {
    let program =
        program("in p: i64[ni], in a: f64[nk, ni], inout b: f64[ni]", "forall i in 0..ni { b[i] += a[p[i], i] }");
    let scope = Scope::new(&program);
    let all = scope.accesses_of(&program);
    let seen = all.ordered.iter().map(|it| (&*program[it.array].name, it.is_write, it.is_variable())).collect_vec();
    assert_eq!(seen, [("p", false, false), ("a", false, true), ("b", false, false), ("b", true, false)]);
    assert_eq!(all.ordered[1].offsets, [Offset::Variable, Offset::By(0)]);
    let halo = Extents::new(&scope).halo(array(&program, "a")).unwrap();
    assert_eq!(halo.iter().map(Option::is_some).collect_vec(), [false, true]);
}

#[test]
fn regions_narrow_what_a_read_needs() {
    for (region, d, read) in [("i == ni", 1, Some((0, 2))), ("ni > 0", -1, Some((-1, 0))), ("i == ni+1", 1, None)] {
        let body = format!(
            "temp tmp: f64[auto]
             forall i in 0..ni {{ tmp[i] = input[i]; if {region} {{ tmp[i] = input[i + {d}] }}; output[i] = tmp[i+1] }}"
        );
        let program = program("in input: f64[-3..ni+3], out output: f64[ni]", &body);
        let (scope, equation) = (Scope::new(&program), program.named("tmp#2").unwrap());
        let extents = Extents::new(&scope);
        assert_eq!(constants(extents.block(equation)), [(0, 1)], "{region}");
        assert_eq!(extents.access(AccessId { equation, position: 0 }).map(|it| constants(it)[0]), read, "{region}");
        assert_eq!(constants(extents.halo(array(&program, "input")).unwrap()), [read.unwrap_or((0, 1))], "{region}");
    }
}

#[test]
fn both_edges_of_a_tiny_domain_count() {
    let body = "forall i in 0..ni { if i == 0 { b[i] = a[i+2] }; if i == ni-1 { b[i] = a[i-1] } }";
    let program = program("in a: f64[-3..ni+3], out b: f64[ni]", body);
    let halo = Extents::new(&Scope::new(&program)).halo(array(&program, "a"));
    let shown = halo.as_ref().unwrap()[0].as_ref().unwrap().show(&|size| program.param_name(size));
    assert_eq!(shown, "(-1 if ni == 1, max(0, -ni + 3))");
    let widths = [0, 1, 2, 3].map(|ni| at(halo.clone(), [ni, 0]).map(|it| it[0]));
    assert_eq!(widths, [None, Some((-1, 2)), Some((0, 1)), Some((0, 0))]);
}

type Spot = [i128; 2];

/// A region in words, and as a test of `[j, i]` and `[nj, ni]`.
type Region = (&'static str, fn(Spot, Spot) -> bool);

const REGIONS: [Region; 7] = [
    ("i == 0", |p, _| p[1] == 0),
    ("i == ni", |p, n| p[1] == n[1]),
    ("i == ni+1", |p, n| p[1] == n[1] + 1),
    ("j < 0", |p, _| p[0] < 0),
    ("j >= nj-1", |p, n| p[0] >= n[0] - 1),
    ("i == -1 and j == nj", |p, n| p[1] == -1 && p[0] == n[0]),
    ("i == 1 or i == ni-1", |p, n| p[1] == 1 || p[1] == n[1] - 1),
];

/// A statement of a chain over the fields `f0` (the input), `f1`, `f2` (temps) and `f3` (the output).
struct Link {
    target: usize,
    region: Option<Region>,
    reads: Vec<(usize, Spot)>,
}

fn chain(seed: u64) -> Vec<Link> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut links = Vec::new();
    for target in 1..4 {
        for patch in 0..rng.random_range(1..3) {
            let region = (patch > 0).then(|| REGIONS[rng.random_range(0..REGIONS.len())]);
            let mut read = |field| (field, [rng.random_range(-1..2), rng.random_range(-2..3)]);
            let reads = [read(target - 1), read(seed as usize % target)].into_iter().unique().collect();
            links.push(Link { target, region, reads });
        }
    }
    links
}

fn chain_kernel(links: &[Link], input: &str) -> Kernel {
    let statement = |Link { target, region, reads }: &Link| {
        let value = reads.iter().map(|(field, [j, i])| format!("f{field}[j + {j}, i + {i}]")).join(" + ");
        let assign = format!("f{target}[j, i] = {value}");
        region.map_or(assign.clone(), |(region, _)| format!("if {region} {{ {assign} }}"))
    };
    let body = links.iter().map(statement).join("\n");
    let body =
        format!("temp f1: f64[auto, auto]; temp f2: f64[auto, auto]\nforall j in 0..nj, i in 0..ni {{ {body} }}");
    kernel(&format!("in f0: f64[{input}], out f3: f64[nj, ni]"), &body)
}

const ROOMY: &str = "-9..nj+9, -9..ni+9";

/// The points of each link, by the language's definition: those of the `forall`, and those that later reads see.
fn enumerate(links: &[Link], sizes: Spot) -> Vec<BTreeSet<Spot>> {
    let (mut wanted, mut points) = (vec![BTreeSet::new(); 4], Vec::new());
    for Link { target, region, reads } in links.iter().rev() {
        let all = iproduct!(0..sizes[0], 0..sizes[1]).map(Spot::from).chain(wanted[*target].iter().copied());
        let runs: BTreeSet<Spot> = all.filter(|&p| region.is_none_or(|region| region.1(p, sizes))).collect();
        wanted[*target].retain(|p| !runs.contains(p));
        for (field, by) in reads {
            wanted[*field].extend(shifted(&runs, *by));
        }
        points.insert(0, runs);
    }
    points
}

fn shifted(points: &BTreeSet<Spot>, by: Spot) -> Vec<Spot> {
    points.iter().map(|p| [p[0] + by[0], p[1] + by[1]]).collect()
}

fn extent_of(points: &[Spot], sizes: Spot) -> Option<Vec<(i128, i128)>> {
    let along = |axis: usize| {
        let (first, last) = points.iter().map(|p| p[axis]).minmax().into_option()?;
        Some((first.min(0), (last + 1 - sizes[axis]).max(0)))
    };
    (0..2).map(along).collect()
}

#[test]
fn extents_of_random_chains_match_enumeration() {
    for seed in 0..24 {
        let links = chain(seed);
        let program = stencil::program(&chain_kernel(&links, ROOMY)).unwrap();
        let scope = Scope::new(&program);
        let extents = Extents::new(&scope);
        let halo = extents.halo(array(&program, "f0"));
        for sizes @ [nj, ni] in [[1, 1], [1, 2], [2, 3], [6, 7], [0, 2]] {
            let (points, mut input) = (enumerate(&links, sizes), Vec::new());
            for ((link, points), equation) in links.iter().zip(&points).zip(program.equation_ids()) {
                let place = format!("seed {seed}, {equation:?} at {sizes:?}");
                for (position, &(field, by)) in link.reads.iter().chain([&(link.target, [0, 0])]).enumerate() {
                    let found = at(extents.access(AccessId { equation, position }), [ni, nj]);
                    assert_eq!(found, extent_of(&shifted(points, by), sizes), "{place}, access {position}");
                    input.extend(shifted(points, by).into_iter().filter(|_| field == 0));
                }
                if link.region.is_none() {
                    let expected = extent_of(&shifted(points, [0, 0]), sizes);
                    assert_eq!(at(Some(extents.block(equation)), [ni, nj]), expected, "{place}");
                }
            }
            assert_eq!(at(halo.clone(), [ni, nj]), extent_of(&input, sizes), "seed {seed} at {sizes:?}");
        }
    }
}

#[test]
fn merges_of_random_chains_match_enumeration() {
    let mut answers = BTreeSet::new();
    for (seed, merge) in iproduct!(0..16, [Merge::Parallel, Merge::InOrder]) {
        let links = chain(seed);
        let program = stencil::program(&chain_kernel(&links, ROOMY)).unwrap();
        let scope = Scope::new(&program);
        for (a, b) in (0..links.len()).tuple_windows() {
            let is_bad = |by: &Spot| if merge == Merge::Parallel { *by != [0, 0] } else { *by > [0, 0] };
            let offsets = links[b].reads.iter().filter(|it| it.0 == links[a].target).map(|it| it.1).filter(is_bad);
            let offsets = offsets.collect_vec();
            let answer = scope.may_merge(&EquationId::new(a), &EquationId::new(b), merge);
            answers.insert(answer.is_ok());
            match answer {
                Ok(()) => {
                    for sizes in [[1, 1], [2, 3], [6, 7]] {
                        let points = enumerate(&links, sizes);
                        assert!(
                            offsets.iter().flat_map(|&by| shifted(&points[b], by)).all(|p| !points[a].contains(&p))
                        );
                    }
                }
                Err(Unmergeable::Conflict(conflict)) => {
                    let value = |symbol| conflict.point.as_ref().unwrap()[&symbol];
                    let points = enumerate(&links, [1, 0].map(|size| value(Symbol::Param(size))));
                    let [write, read] = [Symbol::index, Symbol::peer].map(|family| [0, 1].map(family).map(value));
                    assert!(points[a].contains(&write) && points[b].contains(&read), "seed {seed}: {}", conflict.text);
                    assert_eq!(conflict.offset, [write[0] - read[0], write[1] - read[1]]);
                    assert!(offsets.iter().any(|by| conflict.offset == by));
                }
                Err(other) => panic!("seed {seed}: {other}"),
            }
        }
    }
    assert_eq!(answers.len(), 2);
}

#[test]
fn a_write_after_a_read_forbids_a_merge_of_clusters_and_subtrees() {
    let body = "forall i in 0..ni { b[i] = a[i-1]; a[i] = 0 }\nfor i in reverse 0..ni { b[i] = 1 }";
    let plain = Options { optimize: false, ..Options::default() };
    let compiled = pleach::compile(&kernel("inout a: f64[-1..ni], out b: f64[ni]", body), &plain).unwrap();
    let (scope, clusters) = (Scope::new(&compiled.program), &compiled.clusters);
    let subtrees = [0, 1].map(|child| compiled.tree.subtree(&[child]).unwrap());
    let answer = scope.may_merge(&clusters[0], &clusters[1], Merge::InOrder);
    assert_eq!(answer, scope.may_merge(&subtrees[0], &subtrees[1], Merge::InOrder));
    let Err(Unmergeable::Conflict(conflict)) = answer else { panic!("{answer:?}") };
    assert_eq!((conflict.kind, &conflict.offset[..]), (DependenceKind::Anti, &[-1][..]));
    assert!(conflict.text.starts_with("write after read of `a` at offset (-1)"), "{}", conflict.text);
    assert_eq!(scope.may_merge(&clusters[1], &clusters[2], Merge::InOrder), Err(Unmergeable::UnlikeLoops(0)));
}

#[test]
fn a_merge_sees_the_widened_points() {
    let body = |reach| {
        format!(
            "temp t: f64[auto]
             forall i in 0..ni {{ t[i] = a[i]; if i == 0 {{ a[-1] = 0 }}; b[i] = t[i - {reach}] }}"
        )
    };
    for (reach, may) in [(0, true), (1, false)] {
        let program = program("inout a: f64[-1..ni], out b: f64[ni]", &body(reach));
        assert_eq!(Scope::new(&program).may_merge(&EquationId(0), &EquationId(1), Merge::Parallel).is_ok(), may);
    }
}

fn column_solver() -> Kernel {
    let mut b = KernelBuilder::new("solver");
    let [ni, nj, nk] = ["ni", "nj", "nk"].map(|name| b.scalar(name, Type::I64));
    let (a, x) = (b.input("a", Type::F64, (nk, nj, ni + 1)), b.output("x", Type::F64, [nk, nj, ni]));
    let [i, j, k] = ["i", "j", "k"].map(Var);
    let plane = || [j.over(0, nj), i.over(0, ni)];
    b.forall(plane(), |b| b.assign(x.at((0, j, i)), a.at((0, j, i))));
    b.section(Order::Forward, k.over(1, nk), plane(), |b| {
        b.assign(x.at([k, j, i]), x.at((k - 1, j, i)) + a.at((k, j, i + 1)))
    });
    b.section(Order::Backward, k.over(0, nk - 1), plane(), |b| b.assign(x.at([k, j, i]), x.at((k + 1, j, i)) / 2));
    b.section(Order::Parallel, k.over(0, nk), plane(), |b| {
        b.if_then(k.gt(1), |b| b.assign(x.at([k, j, i]), a.at([k, j, i])))
    });
    b.build().unwrap()
}

#[test]
fn the_dump_of_accesses_has_sections_and_halos() {
    let outline = accesses_at(&column_solver(), &Arguments::new().with("ni", Value::Int(1))).unwrap();
    let sections = outline.entries().filter(|it| it.kind == "section").map(|it| &it.label).collect_vec();
    assert_eq!(sections, ["parallel 0..1", "forward 1..nk", "backward 0..nk - 1", "parallel 2..nk"]);
    let text = outline.render(Format::Text);
    assert!(text.contains("x[0..nk, 0..nj, 0..1]  # halo (0, "), "{text}");
    assert!(text.contains("a[k, j, i + 1]  # offsets (0, 0, 1); extent (0, 0) (0, 0) (0, 1)"), "{text}");
}

#[test]
fn the_dump_of_subsets_is_in_the_loops_around() {
    let outline = subsets(&column_solver(), &Options { optimize: false, ..Options::default() }).unwrap();
    let text = outline.render(Format::Text);
    for subset in ["reads x[k - 1, 0..nj, 0..ni]\n", "reads a[k, j, 1..ni + 1]\n", "writes x[1..nk, 0..nj, 0..ni]\n"] {
        assert!(text.contains(subset), "{subset} is not in {text}");
    }
}

/// For each value of the loops around a node, each array and whether it is written, the elements.
type Touched = BTreeMap<(Vec<i128>, ArrayId, bool), BTreeSet<Vec<i128>>>;

const SIZE: i128 = 3;

/// Enumerates the instances below `node`, and compares what they touch with its subsets and those below.
fn check_subsets<'a>(program: &Program, node: &'a Node, subsets: &Subsets, around: &[&'a pleach::stree::Iteration]) {
    let grid = |rank| (0..rank).map(|_| -6..SIZE + 6).multi_cartesian_product();
    let mut touched = Touched::new();
    for leaf in node.leaves() {
        for point in grid(program[leaf.equation].depth()) {
            let value = |symbol| if let Symbol::Index(depth) = symbol { point[depth as usize] } else { SIZE };
            if !leaf.domain.contains(&value) {
                continue;
            }
            let loops = leaf.schedule(around).iter().map(|form| form.evaluate(&value).unwrap()).collect_vec();
            for access in program[leaf.equation].accesses.iter().filter(|it| !program.is_scalar(it.array)) {
                let coordinate =
                    |it: &Subscript| if let Subscript::Affine(it) = it { it.evaluate(&value) } else { None };
                let element = access.subscripts.iter().map(|it| coordinate(it).unwrap()).collect();
                touched.entry((loops.clone(), access.array, access.mode.writes())).or_default().insert(element);
            }
        }
    }
    for ((loops, array, writes), expected) in touched.into_iter().step_by(7) {
        let subset = &if writes { &subsets.writes } else { &subsets.reads }[&array];
        let holds = |element: &Vec<i128>| {
            subset.elements.contains(&|symbol| match symbol {
                Symbol::Axis(axis) => element[axis as usize],
                Symbol::Loop(depth) => loops[depth as usize],
                _ => SIZE,
            })
        };
        assert!(subset.is_exact);
        assert_eq!(grid(program[array].axes.len()).filter(holds).collect::<BTreeSet<_>>(), expected);
    }
    if !matches!(node.kind, Kind::Expressions(_)) {
        let inner = around.iter().copied().chain(node.iteration()).collect_vec();
        node.children.iter().zip(&subsets.children).for_each(|(child, own)| check_subsets(program, child, own, &inner));
    }
}

#[test]
fn subsets_of_scheduled_chains_match_enumeration() {
    for seed in 0..4 {
        let options = Options { stress: true, reorder_only: true, ..Options::default() };
        let compiled = pleach::compile(&chain_kernel(&chain(seed), ROOMY), &options).unwrap();
        check_subsets(&compiled.program, &compiled.tree.root, &compiled.tree.subsets(&compiled.program), &[]);
    }
}

#[test]
fn a_short_halo_is_refused_with_the_whole_width() {
    let cases = [
        ("b[i] = a[i+1]; b[i] += a[i+3]", "past the end", "a halo of 3 more at its end, as in `0..ni + 3`"),
        ("t[i] = a[i-1]; b[i] = t[i-1]", "before the start", "a halo of 2 more at its start, as in `-2..ni`"),
        (
            "t[i] = 0; if i == -1 or i == ni { t[i] = a[i+1] }; b[i] = t[i-1] + t[i+1]",
            "past the end",
            "a halo of 2 more",
        ),
        ("t[i] = a[i]; if i == ni { t[i] = a[i+2] }; b[i] = t[i+2]", "past the end", "a halo of 3 more"),
    ];
    for (body, side, width) in cases {
        let body = format!("temp t: f64[auto]\nforall i in 0..ni {{ {body} }}");
        let refusal = stencil::program(&kernel("in a: f64[ni], inout b: f64[ni]", &body)).unwrap_err();
        assert!(refusal.message.starts_with(&format!("`a` is read out of bounds, {side} of axis 0")), "{refusal}");
        assert!(refusal.remedy.contains(width), "{refusal}");
    }
}

#[test]
fn a_halo_that_is_short_at_some_sizes_or_data_says_so_then() {
    let arguments = "in a: f64[ni], in m: i32[ni], inout b: f64[ni]";
    let tiny = program(arguments, "forall i in 0..ni { if i == 0 { b[i] = a[i+1]; b[i] += a[i+2] } }");
    assert_eq!(tiny.requirements.len(), 2);
    for requirement in &tiny.requirements {
        assert!(requirement.diagnostic.remedy.contains("reach index 2"), "{}", requirement.diagnostic);
    }
    let masked = kernel(arguments, "forall i in 0..ni { if m[i] > 0 { b[i] = a[i-2] } }");
    let c = pleach::compile(&masked, &Options::default()).unwrap().c.source;
    assert!(c.contains("give axis 0 a halo of 2 more at its start"), "{c}");
}
