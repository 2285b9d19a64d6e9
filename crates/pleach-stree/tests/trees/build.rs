//! The first tree, and the rewrites of it.

use crate::Case;
use pleach_cluster::Parallelism;
use pleach_kernel::Opaque;

#[track_caller]
fn builds(body: &str, sketch: &str) {
    assert_eq!(Case::fused(body).sketch(), sketch);
}

fn call(name: &str) -> Opaque {
    Opaque { name: name.into(), is_sync: true, regions: Vec::new(), cost: 1 }
}

#[test]
fn clusters_reuse_their_common_loops() {
    builds("for t in 0..n { forall x in 0..n { a[x] = b[x-1]; b[x] = a[x+1] }; s += b[0] }", "t(x(a) x(b) s)");
    builds("for i in 0..n { a[i] = 0; for j in 0..n { a[i] += m[i, j] }; b[i] = a[i] }", "i(a j(a) b)");
}

#[test]
fn a_shared_loop_has_the_slots_and_the_weakest_properties_of_its_clusters() {
    let body = "for t in 0..n { forall x in 0..n { r[t, x] = u[x] }; s += r[t+1, 0] }";
    let mut case = Case::written(body);
    let slots: Vec<_> = case.iteration(&[0]).sub_iterators.iter().map(|slot| (slot.modulus, slot.offset)).collect();
    assert_eq!(slots, [(2, 0), (2, 1)]);

    let body = "for i in 0..n { a[i] = 0; for j in 0..n { m[i, j] = 1 } }";
    assert_eq!(Case::written(body).iteration(&[0]).properties.parallelism(), Parallelism::Parallel);
    let mut case = Case::new(body, false, |clusters| clusters[1].attach(1, call("halo")));
    assert_eq!(case.iteration(&[0]).properties.parallelism(), Parallelism::Sequential);
}

#[test]
fn differing_guards_share_the_loop_above_and_nothing_below() {
    let body = "for t in 0..n {
        if t % 2 == 0 { forall x in 0..n { a[x] += b[x] } }
        if t % 3 == 0 { forall x in 0..n { b[x] += a[x] } }
    }";
    builds(body, "t(if(x(a)) if(x(b)))");
}

#[test]
fn an_unguarded_cluster_does_not_slip_under_a_guard() {
    builds("for i in 0..n { if u[i] > 0 { a[i] = 1 }; b[i] = a[i] }", "i(if(a) b)");
    builds("if p > 0 { forall x in 0..n { a[x] = 1 } }; forall x in 0..n { b[x] = a[x] }", "if(x(a)) x(b)");
}

#[test]
fn a_cluster_after_a_loop_free_one_keeps_its_own_loop_and_guard() {
    builds("forall x in 0..n { a[x] = 1 }; s = a[0]; forall x in 0..n { b[x] = s }", "x(a) s x(b)");
    builds("if p > 0 { a[0] = 1 }; s = a[0]; if p > 0 { b[0] = s }", "if(a) s if(b)");
}

#[test]
fn equal_guards_are_shared_unless_a_write_changes_them() {
    builds("for i in 0..n { if a[i] > 0 { b[i] = 1 }; if a[i] > 0 { c[i] = b[i] } }", "i(if(b c))");
    builds("for i in 0..n { if a[i] > 0 { a[i] -= 1 }; if a[i] > 0 { c[i] = 1 } }", "i(if(a) if(c))");
}

#[test]
fn masks_do_not_split_loops() {
    builds(
        "forall x in 0..n { a[x] = 1; if u[x] > 0 { b[x] = 1 } else { c[x] = 1 }; a[x] += b[x] }",
        "x(a if(b) if(c) a)",
    );
}

#[test]
fn a_scalar_lives_in_the_innermost_loop_that_holds_its_uses() {
    builds("forall x in 0..n { let old = a[x]; a[x] = 0; b[x] = old }", "x(new old(old a b))");
    builds("forall x in 0..n { let old = a[x+1]; a[x] = 0; b[x] = old + a[x+1] }", "x(old) x(a) x(b)");
}

#[test]
fn attached_syncs_share_the_loop_above_and_are_shared_if_equal() {
    let body = "for i in 0..n { for j in 0..n { m[i, j] = 0; if u[j] > 0 { a[i] = 1 } } }";
    let attach = |calls: [(usize, &str); 2]| {
        let case = Case::new(body, false, |clusters| {
            clusters.iter_mut().zip(calls).for_each(|(cluster, (depth, name))| cluster.attach(depth, call(name)));
        });
        case.sketch()
    };
    assert_eq!(attach([(1, "f"), (1, "f")]), "i(sync f(j(m if(a))))");
    assert_eq!(attach([(1, "f"), (1, "g")]), "i(sync f(j(m)) sync g(j(if(a))))");
    assert_eq!(attach([(0, "f"), (0, "f")]), "sync f(i(j(m if(a))))");
    assert_eq!(attach([(9, "f"), (9, "g")]), "i(j(sync f(m) if(sync g(a))))");
}

#[test]
fn nothing_moves_past_a_sync_statement() {
    builds("forall x in 0..n { a[x] = 1 }; sync halo reads a[0]; forall x in 0..n { b[x] = 1 }", "x(a) halo x(b)");
}

#[test]
fn a_while_stays_whole_behind_its_test() {
    builds("while s > 0 { forall x in 0..n { a[x] += 1 }; s -= a[0] }; b[0] = 1", "trip(test x(a) s) b");
}
