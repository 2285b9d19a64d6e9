use crate::{at, program};
use itertools::Itertools;
use pleach_expr::{BinaryOp, Rewritten};
use pleach_scope::{Access, Action, EquationId, Mode, Program, Subscript};

const ARRAYS: &str = "in p: i64[-20..20], in q: i64[-20..20], inout a: i64[-20..20], out b: i64[-20..20]";

fn reading(value: &str) -> Program {
    program(ARRAYS, &format!("forall i in 0..n {{ b[i] = {value} }}"))
}

fn access<'p>(program: &'p Program, name: &str) -> &'p Access {
    let all = program.equations.iter().flat_map(|equation| &equation.accesses);
    all.filter(|access| program[access.array].name == name).exactly_one().unwrap()
}

#[test]
fn conditions_follow_short_circuits() {
    let cases: &[(&str, &[i64], bool)] = &[
        ("a[i] + a[i]", &[0, 1, 2, 3], true),
        ("select(i > 1, a[i], 0)", &[2, 3], true),
        ("select(i > 2, a[i], 0) + select(i > 0, 0, a[i])", &[0, 3], true),
        ("select(p[i] > 0, a[i], 0)", &[0, 1, 2, 3], false),
        ("select(p[i] > 0, a[i], 0) + a[i]", &[0, 1, 2, 3], true),
        ("i == 1 or a[i] > 0", &[0, 2, 3], true),
        ("i > 0 and p[i] > 0 and a[i] > 0", &[1, 2, 3], false),
    ];
    for &(value, expected, certain) in cases {
        let program = reading(value);
        let read = access(&program, "a");
        let points = read.condition.as_ref().unwrap_or(&program.equations[0].domain);
        let indices = (-2..6).filter(|&i| at(&program, 4, 0).holds(points, &[i])).collect_vec();
        assert_eq!((&indices[..], read.certain), (expected, certain), "{value}");
    }
}

#[test]
fn subscripts_that_are_not_affine_keep_what_is_known() {
    let cases: &[(&str, &[i64], bool)] = &[
        ("abs(i - 5)", &[2], true),
        ("min(i + 1, n - 1)", &[3], true),
        ("(i + 1) % n", &[0], true),
        ("1 + (i - 1) % n", &[3], true),
        ("(i + 9) % n", &[0, 1, 2, 3], false),
        ("p[i] % n", &[0, 1, 2, 3], false),
        ("min(max(p[i], 1), 2) - 1", &[0, 1], false),
        ("select(p[i] > 0, i, 0)", &[0, 3], false),
    ];
    for &(subscript, expected, exact) in cases {
        let program = reading(&format!("a[{subscript}]"));
        let found @ Subscript::Related { set, .. } = &access(&program, "a").subscripts[0] else {
            panic!("{subscript}")
        };
        let coordinates = (-9..9).filter(|&x| at(&program, 4, 0).holds(set, &[3, x])).collect_vec();
        assert_eq!((&coordinates[..], found.is_exact()), (expected, exact), "{subscript}");
    }
    for subscript in ["p[i]", "i*i", "max(p[i], 0) + 1"] {
        assert_eq!(access(&reading(&format!("a[{subscript}]")), "a").subscripts, [Subscript::Unknown]);
    }
}

#[test]
fn reads_hide_in_bounds_guards_targets_and_updates() {
    let program = program(ARRAYS, "for i in 0..p[0] { if p[i] > 0 { a[q[i]] += 1 } }");
    let found = program.equations[2].accesses.iter().map(|access| (&*program[access.array].name, access.mode));
    let reads = ["i_hi", "mask", "q"].map(|name| (name, Mode::Read));
    assert_eq!(found.collect_vec(), [&reads[..], &[("a", Mode::Update(BinaryOp::Add))]].concat());
}

#[test]
fn a_read_in_a_mask_is_under_earlier_masks_only() {
    let mut program = program(ARRAYS, "forall i in 0..n { if p[i] > 0 { if q[i+1] > 0 { b[i] = a[i] } } }");
    let span = access(&program, "a").span;
    let mut last = program.equations.pop().unwrap();
    let definitions = program.equations.drain(..).map(|scalar| match scalar.action {
        Action::Assign { target, value, .. } => (target, value),
        _ => panic!("a scalar is assigned"),
    });
    let mut scalars: Rewritten = definitions.collect();
    last.map_exprs(|id| program.exprs.rewrite(id, &mut scalars, |_, id| id));
    program.equations.push(last);
    program.refresh(EquationId(0));
    assert_eq!(["p", "q", "a"].map(|name| access(&program, name).certain), [true, false, false]);
    assert_eq!(access(&program, "a").span, span);
    let checked = program.accesses(EquationId(0)).map(|(id, _)| program.needs_check(id, 0));
    assert_eq!(checked.collect_vec(), [false, true, false, false]);
}
