//! Who runs pushes and consumes, and what no schedule may do to them.

use crate::{eager, parse};
use pleach::{Kernel, Options, compile};
use pleach_scope::Scope;
use pleach_stree::{Consumer, Kind, Node, check};

fn kernel(body: &str) -> Kernel {
    parse(&format!(
        "kernel k(n: i64, in x: i64[n], inout a: i64[n], inout m: f64[n, n], inout total: i64) {{
          stream s: i64
          stream t: i64
          {body}
        }}"
    ))
}

fn sketch(body: &str, options: &Options) -> String {
    let compiled = compile(&kernel(body), options).unwrap();
    compiled.tree.sketch(&compiled.program)
}

#[test]
fn loops_that_push_stay_threaded() {
    let tree = sketch("forall i in 0..n { if x[i] > 0 { push s, i }; push s, -i }", &eager());
    assert_eq!(tree, "team(threads i_tile(i(if(s) s)))");
}

#[test]
fn a_consume_has_workers_unless_its_runs_cannot_overlap() {
    let cases = [
        ("consume v in s { total += v }", "workers(trip(new v(test v total)))"),
        ("consume v in s until total > 0 { total = v }", "workers(trip(new v(test v total)))"),
        ("consume v in s { forall j in 0..n { m[v, j] = j } }", "workers(trip(new v(test v vector j(m))))"),
        ("consume v in s workers 1 { total += v }", "consume(trip(new v(test v total)))"),
        ("consume v in s { total = v; a[v] = total }", "consume(trip(new v(test v total a)))"),
        ("consume v in s { opaque f; total += v }", "consume(trip(new v(test v f total)))"),
        (
            "consume v in s { consume w in t { total += v } }",
            "consume(trip(new v(test v workers(trip2(new w(test w total))))))",
        ),
        ("for i in 0..n { if i == 3 { consume v in s { a[i] += v } } }", "i(if(workers(trip(new v(test v a)))))"),
    ];
    for (body, tree) in cases {
        assert_eq!(sketch(body, &eager()), tree, "{body}");
    }
    assert_eq!(sketch(cases[0].0, &Options { optimize: false, ..eager() }), cases[3].1);
}

#[test]
fn the_run_time_is_printed_only_where_it_is_used() {
    let has = |body, name| compile(&kernel(body), &eager()).unwrap().c.source.contains(name);
    let bodies = ["total += 1", "push s, 1; consume v in s workers 1 { total += v }", "consume v in s { total += v }"];
    assert_eq!(bodies.map(|body| has(body, "pleach_stream")), [false, true, true]);
    assert_eq!(bodies.map(|body| has(body, "pleach_steal")), [false, false, true]);
}

#[test]
fn no_step_breaks_a_consume() {
    let rounds = "for i in 0..n { push s, i; consume v in s { a[i] += v; for j in 0..n { m[v, j] = j } } }";
    let cases = [
        (rounds, "parallelize a: i", "a `consume` is in a loop that is not serial"),
        (rounds, "vectorize a: i 32", "a `consume` is in a loop that is not serial"),
        (rounds, "vectorize a: trip 32", "is not serial"),
        (rounds, "distribute a: trip", "not kept in one piece"),
        (rounds, "distribute consume: i", "wrong order"),
        (rounds, "reverse a: i", "wrong order"),
        (rounds, "reverse a: trip", "not kept in one piece"),
        (rounds, "tile a: trip 4", "only a run can tell"),
        (rounds, "parallelize a: trip pipeline", "pipeline"),
        (rounds, "parallelize a: trip\nparallelize m: j", "among workers"),
        (
            "consume v in s { total += v }\nconsume w in t { a[w] += 1 }",
            "fuse total: trip, a: trip",
            "not kept in one piece",
        ),
        ("consume v in s { total = v; a[v] = total }", "parallelize a: trip", "`total` assigns what every run"),
        ("consume v in s { consume w in t { total += v } }", "parallelize v: trip", "has several workers"),
        ("consume v in s { opaque f }", "parallelize v: trip", "`f` is opaque"),
    ];
    for (body, steps, words) in cases {
        let options = Options { schedule: Some(format!("pleach schedule 1\n{steps}\n")), ..eager() };
        let Err(pleach::Error::Schedule(refusal)) = compile(&kernel(body), &options) else { panic!("{steps} passes") };
        assert!(refusal.to_string().contains(words), "{steps}: {refusal}");
    }
}

#[test]
fn the_checker_finds_faults_of_workers() {
    let compiled = compile(&kernel("consume v in s until total > 9 { total += v }"), &eager()).unwrap();
    let total = compiled.program.equations.last().unwrap().accesses.last().unwrap().array;
    let fault = |edit: &dyn Fn(&mut Node)| {
        let mut tree = compiled.tree.clone();
        tree.root.edit(&mut |node| edit(node));
        check(&Scope::new(&compiled.program), &tree, true).unwrap_err().explain(&compiled.program)
    };
    let plain = fault(&|node| {
        if let Kind::Expressions(leaves) = &mut node.kind {
            leaves.iter_mut().for_each(|leaf| leaf.atomic = false);
        }
    });
    assert_eq!(plain, "`total` is not atomic, although several workers run it");
    let hidden = fault(&|node| {
        if let Kind::Consume(Consumer { private, .. }) = &mut node.kind {
            private.push(total);
        }
    });
    assert_eq!(hidden, "`v` has workers that keep to themselves what is no reduction");
    let bare = fault(&|node| {
        if let Kind::Consume(_) = node.kind {
            *node = node.children.remove(0);
        }
    });
    assert_eq!(bare, "the loop of a `consume` is not under a consume node, at `consume`");
}
