//! Seeded faults are caught, and their legal neighbours pass.

use crate::{Case, index};
use pleach_expr::{ArrayId, Direction, Symbol};
use pleach_scope::{EquationId, Scope};
use pleach_space::Constraint;
use pleach_stree::{Buffer, Kind, Leaf, Mapping, Node, Sharing, Sync, Team, Violation};

macro_rules! verdict {
    ($case:expr, ok) => {
        assert_eq!($case.check(), Ok(()))
    };
    ($case:expr, $variant:ident) => {{
        let verdict = $case.check();
        assert!(matches!(verdict, Err(Violation::$variant { .. })), "{verdict:?}")
    }};
}

impl Case {
    fn swap(self, path: &[usize]) -> Self {
        self.edit(path, |node| match &mut node.kind {
            Kind::Expressions(leaves) => leaves.swap(0, 1),
            _ => node.children.swap(0, 1),
        })
    }

    fn reverse(self, path: &[usize]) -> Self {
        self.edit_loop(path, |iteration| iteration.direction = Direction::Descending)
    }

    fn vector(self, path: &[usize]) -> Self {
        self.edit_loop(path, |iteration| iteration.mapping = Mapping::Vector(32))
    }

    fn threads(self, path: &[usize]) -> Self {
        self.edit_loop(path, |iteration| iteration.mapping = Mapping::Threads(Sharing::Blocks))
    }

    /// Puts everything under one team.
    fn team(self) -> Self {
        self.edit(&[], |root| root.children = vec![Node::new(Kind::Team(Team::default()), root.children.clone())])
    }

    fn barrier(self, path: &[usize], position: usize) -> Self {
        self.edit(path, |node| node.children.insert(position, Node::new(Kind::Sync(Sync::Barrier), Vec::new())))
    }

    fn unwrap(self, path: &[usize]) -> Self {
        self.edit(path, |node| *node = node.children[0].clone())
    }

    /// Exchanges the node at `path` with its first child.
    fn invert(self, path: &[usize]) -> Self {
        self.edit(path, |node| std::mem::swap(&mut node.kind, &mut node.children[0].kind))
    }

    fn allocate(self, path: &[usize], name: &str, dropped: usize, zeroed: bool) -> Self {
        let array = ArrayId::new(self.program.arrays.iter().position(|array| array.name == name).unwrap());
        let allocation = Kind::Allocation(vec![Buffer {
            axes: vec![pleach_stree::Stored::Fixed; dropped],
            zeroed,
            ..Buffer::whole(array)
        }]);
        self.edit(path, |node| node.children = vec![Node::new(allocation, node.children.clone())])
    }

    /// Runs the first loop twice, each time on a part of its domain.
    fn split(self, parts: [Constraint; 2]) -> Self {
        let restrict = |case: Self, (position, part): (usize, Constraint)| {
            case.edit(&[position, 0], |node| {
                let Kind::Expressions(leaves) = &mut node.kind else { panic!("no leaves") };
                leaves.iter_mut().for_each(|leaf| leaf.domain = leaf.domain.with(part.clone()));
            })
        };
        parts
            .into_iter()
            .enumerate()
            .fold(self.edit(&[], |root| root.children.push(root.children[0].clone())), restrict)
    }
}

#[test]
fn a_violation_names_a_pair_of_instances() {
    let violation = Case::written("for i in 0..2 { a[i] = a[i-1] }").reverse(&[0]).check().unwrap_err();
    let text = "two instances run in the wrong order: `a` at (i = 1) reads the element of `a` that `a` at (i = 0)";
    assert!(violation.to_string().starts_with(text), "{violation}");
}

#[test]
fn every_kind_of_conflict_keeps_its_order() {
    let conflicts = ["a[0] = 1; s = a[0]", "s = a[0]; a[0] = 1", "s = 1; s = 2", "s += 1; s *= 2", "s = 1; s += 1"];
    let hidden = ["count = 1; a[count] = 1", "a[at[0]] = 1; s = a[1]", "r[0, 0] = 1; s = r[2, 0]"];
    for body in conflicts.into_iter().chain(hidden) {
        verdict!(Case::written(body).swap(&[0]), Order);
    }
    for body in ["a[0] = 1; s = a[1]", "s += 1; s -= 2", "r[0, 0] = 1; s = r[1, 0]"] {
        verdict!(Case::written(body).swap(&[0]), ok);
    }
    verdict!(Case::written("s = 1; if s > 0 { a[0] = 1 }").swap(&[]), Order);
    verdict!(Case::written("count = 1; for i in 0..count { s += 1 }").swap(&[]), Order);
}

#[test]
fn float_updates_commute_only_with_leave() {
    let strictly = |case: Case| pleach_stree::check(&Scope::new(&case.program), &case.tree, false);
    assert!(matches!(strictly(Case::written("for i in 0..n { s += u[i] }").reverse(&[0])), Err(Violation::Order(_))));
    let summed = Case::written("for i in 0..n { s += u[i] }").vector(&[0]);
    assert!(matches!(strictly(summed), Err(Violation::Reduction { .. })));
    assert_eq!(strictly(Case::written("for i in 0..n { count += at[i] }").reverse(&[0]).vector(&[0])), Ok(()));
}

#[test]
fn a_shift_makes_fusion_legal() {
    let fused = || Case::written("forall x in 0..n { a[x] = u[x]; b[x] = a[x-1] + a[x+2] }").join(&[0]);
    verdict!(fused(), Order);
    verdict!(fused().reschedule(&[0], 1, index(0) + 1), Order);
    verdict!(fused().reschedule(&[0], 1, index(0) + 2), ok);
}

#[test]
fn a_skew_makes_tiling_legal() {
    let tiled = |skew: i128| {
        let mut case = Case::written("for t in 0..n { forall x in 0..n { r[t+1, x] = r[t, x-2] + r[t, x+2] } }");
        let skewed = index(1) + index(0) * skew;
        let tiles = Kind::Iteration(case.iteration(&[0]).clone());
        case.reschedule(&[0, 0], 0, skewed.clone()).wrap(&[0], tiles).reschedule(&[0], 0, skewed.floor_div(8))
    };
    verdict!(tiled(0), Order);
    verdict!(tiled(1), Order);
    verdict!(tiled(2), ok);
}

#[test]
fn a_box_of_offsets_is_refined_before_it_is_blamed() {
    verdict!(Case::written("for i in 0..n step 2 { a[i] = a[i-3] + a[i+3] }").vector(&[0]), ok);
    verdict!(Case::written("for i in 0..n step 2 { a[i] = a[i-3] + a[i+2] + a[i+3] }").vector(&[0]), Race);
}

#[test]
fn a_fault_among_many_like_statements_is_found() {
    let body = format!("forall x in 0..n {{ {} }}", ["a[x] = a[x]*u[x] + 1"; 9].join("; "));
    for position in 0..8 {
        let swapped = Case::fused(&body).edit(&[0, 0], |node| {
            let Kind::Expressions(leaves) = &mut node.kind else { panic!("no leaves") };
            leaves.swap(position, position + 1);
        });
        verdict!(swapped, Order);
        verdict!(Case::fused(&body).reschedule(&[0], position as u32, index(0) + 1), Order);
    }
}

#[test]
fn a_fault_between_statements_of_two_kinds_is_found_wherever_it_is() {
    let body = format!("for x in 0..n {{ {} }}", ["a[x] = 2*a[x]; b[x] = a[x-1]"; 4].join("; "));
    verdict!(Case::written(&body).vector(&[0]), Race);
    for reader in [1, 3, 5, 7] {
        verdict!(Case::written(&body).reschedule(&[0], reader, index(0) - 2), Order);
    }
}

#[test]
fn each_of_many_nests_keeps_its_place_and_its_barrier() {
    let nests = ["forall x in 0..n { a[x] = b[x+1] }; forall x in 0..n { b[x] = a[x+1] }"; 3].join("; ");
    let written = Case::written(&format!("for t in 0..n {{ {nests} }}"));
    let threaded = (0..6).fold(written.clone(), |case, nest| case.threads(&[0, nest]));
    let with_barriers = |missing| {
        (1..=6).rev().filter(|&gap| gap != missing).fold(threaded.clone(), |case, gap| case.barrier(&[0], gap)).team()
    };
    verdict!(with_barriers(0), ok);
    for nest in 0..6 {
        verdict!(with_barriers(nest + 1), Barrier);
        verdict!(written.clone().edit(&[0], |time| time.children.swap(nest, (nest + 2) % 6)), Order);
    }
}

#[test]
fn schedules_must_tell_instances_apart() {
    let case = || Case::written("for i in 0..n { a[i] = 1 }");
    verdict!(case().reschedule(&[0], 0, index(0).floor_div(2)), Schedule);
    verdict!(case().reschedule(&[0], 0, index(0) + index(1)), Schedule);
    verdict!(case().edit_loop(&[0], |iteration| iteration.schedule.clear()), Schedule);
    verdict!(case().reschedule(&[0], 0, index(0) * -3 + Symbol::Param(0)), ok);
}

#[test]
fn leaves_share_out_the_domain() {
    let case = || Case::written("for i in 0..n { a[i] = a[i-1] }");
    let (below, from) = (|end| Constraint::less(index(0), end), |start| Constraint::at_most(start, index(0)));
    verdict!(case().split([below(4), from(4)]), ok);
    verdict!(case().split([from(4), below(4)]), Order);
    verdict!(case().split([below(4), from(5)]), Domain);
    verdict!(case().split([below(4), from(3)]), Domain);
    verdict!(case().edit(&[], |root| root.children.clear()), Domain);
    let beyond = Leaf { equation: EquationId(0), domain: from(0).into(), part: None, atomic: false };
    verdict!(case().edit(&[0, 0], |node| node.kind = Kind::Expressions(vec![beyond])), Domain);
}

#[test]
fn masks_are_tested_in_their_places() {
    let masked = || Case::written("for i in 0..n { if u[i] > 0 { a[i] = 1 }; b[i] = 1 }");
    verdict!(masked().unwrap(&[0, 0]), Control);
    let guard = masked().node(&[0, 0]).kind.clone();
    verdict!(masked().wrap(&[0, 1], guard), Control);
    verdict!(Case::written("for i in 0..n { if u[i] > 0 { a[i] = 1 } }").invert(&[0]), Control);
    verdict!(Case::written("if count > 0 { if u[count] > 0 { s = 1 } }").invert(&[0]), Control);
    verdict!(Case::written("for i in 0..n { if s > 0 { a[i] = 1 } }").invert(&[0]), ok);
    verdict!(Case::written("for i in 0..n { if s > 0 { s -= 1 } }").invert(&[0]), Stale);
}

#[test]
fn run_time_loops_stay_intact() {
    let sparse = || Case::written("for i in 0..n { for j in 0..at[i] { a[i] += 1 } }");
    verdict!(sparse().invert(&[0]), Control);
    verdict!(sparse().edit_loop(&[0, 0], |iteration| iteration.dynamic = None), Control);
    verdict!(sparse().reschedule(&[0, 0], 0, index(1) + 1), Control);
    verdict!(Case::written("for i in 0..n { for j in 0..count { a[j] += 1 } }").invert(&[0]), ok);

    let repeated = || Case::written("while s > 0 { for i in 0..n { a[i] += 1 }; s -= 1 }");
    verdict!(repeated().swap(&[0]), Control);
    verdict!(repeated().reverse(&[0]), Control);
    verdict!(repeated().vector(&[0]), Nesting);
    let mut parted = repeated().edit(&[], |root| root.children.push(root.children[0].clone()));
    parted.node(&[0]).children.remove(1);
    parted.node(&[1]).children = vec![parted.node(&[1, 1]).clone()];
    verdict!(parted, Control);
}

#[test]
fn nodes_nest_as_teams_need() {
    let case = || Case::written("for i in 0..n, j in 0..n { m[i, j] = 1 }");
    verdict!(case().threads(&[0]).threads(&[0, 0]).team(), ok);
    verdict!(case().wrap(&[0], Kind::Single).team(), ok);
    verdict!(case().threads(&[0]), Nesting);
    verdict!(case().team(), Nesting);
    verdict!(case().wrap(&[0], Kind::Single), Nesting);
    verdict!(case().threads(&[0]).team().team(), Nesting);
    verdict!(case().threads(&[0]).barrier(&[0], 0).team(), Nesting);
    verdict!(case().threads(&[0, 0]).wrap(&[0], Kind::Single).team(), Nesting);
    verdict!(Case::written("if s > 0 { for i in 0..n { a[i] = 1 } }").threads(&[0, 0]).team(), Nesting);
    let synced = || Case::written("for i in 0..n { sync halo reads a[i] }");
    verdict!(synced().vector(&[0]), Nesting);
    verdict!(synced().wrap(&[0], Kind::Single).team(), Nesting);
}

#[test]
fn mapped_loops_carry_nothing_but_their_reductions() {
    for statement in ["a[i] = a[i-1]", "a[i] = a[i+1]", "s = u[i]", "a[at[i]] = 1", "s += 1; a[i] = s"] {
        let case = || Case::written(&format!("for i in 0..n {{ {statement} }}"));
        verdict!(case().vector(&[0]), Race);
        verdict!(case().threads(&[0]).team(), Race);
    }
    verdict!(Case::written("for i in 0..n { s += u[i]; s -= 1 }").threads(&[0]).team(), ok);
    verdict!(Case::written("for i in 0..n { a[at[i]] += 1 }").vector(&[0]), Reduction);
    let rows = || Case::written("for i in 0..n, j in 0..n { a[i] += m[i, j] }").threads(&[0]);
    verdict!(rows().vector(&[0, 0]).team(), ok);
    verdict!(rows().threads(&[0, 0]).team(), ok);
    let seen = Case::written("for i in 0..n { s += u[i] }; for i in 0..n { if i == n - 1 { a[i] = s } }");
    verdict!(seen.join(&[0]).vector(&[0]), Race);
}

#[test]
fn barriers_count_only_where_they_surely_run() {
    let body = "forall x in 0..n { b[x] = a[x+1] }; if p > 0 { forall x in 0..n { c[x] = 1 } }
        for t in 0..n { forall x in 0..n { a[x] += 1 } }";
    let case = || Case::written(body).threads(&[0]).threads(&[1, 0]).threads(&[2, 0]);
    verdict!(case().barrier(&[2], 0).team(), ok);
    verdict!(case().barrier(&[2], 1).barrier(&[], 1).team(), ok);
    verdict!(case().barrier(&[2], 1).team(), Barrier);
    verdict!(case().barrier(&[2], 1).barrier(&[1], 0).team(), Barrier);
    verdict!(case().barrier(&[], 1).team(), Barrier);

    let singles = || Case::written("for i in 0..n { a[i] = 1 }; s = a[0]").wrap(&[1], Kind::Single);
    verdict!(singles().wrap(&[0], Kind::Single).team(), ok);
    verdict!(singles().threads(&[0]).team(), Barrier);
}

#[test]
fn private_storage_must_hold_what_its_reads_see() {
    let case = |read: &str, after: &str| {
        let body = format!("for t in 0..n {{ forall x in 0..t {{ w[x] = u[t]; m[t, x] = w[{read}] }} }}");
        Case::written(&format!("temp w: f32[n+1]; {body}; {after}"))
    };
    verdict!(case("x", "").threads(&[0]).team(), Race);
    verdict!(case("x", "").allocate(&[0], "w", 0, false).threads(&[0]).reverse(&[0]).team(), ok);
    verdict!(case("x+1", "").allocate(&[0], "w", 0, false), Unwritten);
    verdict!(case("x+1", "").allocate(&[0], "w", 0, true), ok);
    verdict!(case("x", "s = w[0]").allocate(&[0], "w", 0, true), Lost);
    verdict!(case("x", "").allocate(&[0, 1], "w", 0, true), Lost);
    verdict!(case("x", "").allocate(&[0], "w", 1, false), Allocation);
    verdict!(case("x", "").edit(&[], |root| root.kind = Kind::Allocation(Vec::new())), Allocation);
    verdict!(case("x", "").allocate(&[0], "m", 0, true), Nesting);

    let carried = Case::written("temp w: f32; for i in 0..n { if i > 0 { a[i] = w }; w = u[i] }");
    verdict!(carried.allocate(&[0], "w", 0, true), Lost);
}

#[test]
fn a_scalar_stays_with_its_readers() {
    let case = || Case::written("for i in 0..n { let old = a[i]; a[i] = 0; for j in 0..n { m[i, j] = old } }");
    verdict!(case().reschedule(&[0], 2, index(0) + 1), Allocation);
    verdict!(case().allocate(&[0, 0, 1], "old", 0, false), Lost);
}
