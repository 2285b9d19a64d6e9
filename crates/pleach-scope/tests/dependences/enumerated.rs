//! The analyses against traces of random kernels.

use crate::random::{A, Generator, OTHERS};
use crate::trace::{Event, collisions, last_write, order, point, trace};
use crate::{compile, program};
use itertools::Itertools;
use pleach_expr::Symbol;
use pleach_scope::{DependenceKind, Level, Meeting, Mode, Program, Scope};

const SEEDS: u64 = 150;

fn arrays() -> String {
    format!("inout {A}, {OTHERS}")
}

/// Calls `check` with the text, the scope and the traces by size of each random kernel.
fn for_random_kernels(check: impl Fn(&str, &Scope, &[(i128, Vec<Event>)])) {
    for seed in 0..SEEDS {
        let text = Generator::new(seed, seed % 3 == 0).block(0);
        let program = program(&arrays(), &text);
        check(&text, &Scope::new(&program), &[1, 2, 5].map(|n| (n, trace(&program, n))));
    }
}

fn level(program: &Program, a: &Event, b: &Event) -> Option<Level> {
    let (level, ordering) = order(program, (a.access.equation, &a.indices), (b.access.equation, &b.indices));
    ordering.is_lt().then_some(level)
}

#[test]
fn may_overlap_admits_every_collision() {
    for_random_kernels(|text, scope, traces| {
        for (a, b) in traces.iter().flat_map(|(_, events)| collisions(events)) {
            let orderings = a.indices.iter().zip(&b.indices).map(|(x, y)| x.cmp(y)).collect_vec();
            for depth in 0..=orderings.iter().take_while(|ordering| ordering.is_eq()).count() {
                for meeting in [Meeting::within(depth), Meeting { depth, next: orderings.get(depth).copied() }] {
                    assert!(scope.may_overlap(a.access, b.access, meeting), "{a:?} {b:?} {meeting:?}\n{text}");
                    assert!(scope.may_overlap(b.access, a.access, meeting.reversed()), "{a:?} {b:?}\n{text}");
                }
            }
        }
    });
}

#[test]
fn overlap_holds_just_the_collisions() {
    for_random_kernels(|text, scope, traces| {
        let (program, (n, events)) = (scope.program(), &traces[1]);
        let by_access = events.iter().into_group_map_by(|event| event.access);
        for ((&a, firsts), (&b, seconds)) in by_access.iter().tuple_combinations() {
            let overlap = program.overlap(a, b).unwrap();
            for (x, y) in firsts.iter().cartesian_product(seconds) {
                let (found, collide) = (overlap.contains(&point(*n, &x.indices, &y.indices)), x.element == y.element);
                let exact = program.is_exact(a) && program.is_exact(b);
                assert!(found == collide || found && !exact, "{x:?} {y:?}\n{text}");
            }
        }
    });
}

#[test]
fn dependences_hold_every_collision_and_witnesses_collide() {
    for_random_kernels(|text, scope, traces| {
        let program = scope.program();
        let dependences = scope.dependences();
        let by_key = dependences.iter().into_group_map_by(|found| (found.source, found.sink, found.level, found.kind));
        for (a, b) in traces.iter().flat_map(|(_, events)| collisions(events)) {
            let Some(level) = level(program, a, b) else { continue };
            for kind in DependenceKind::between(program[a.access].mode, program[b.access].mode) {
                let found = by_key.get(&(a.access, b.access, level, kind));
                let Some([found]) = found.map(Vec::as_slice) else { panic!("{a:?} {b:?}: {found:?}\n{text}") };
                let distances = a.indices.iter().zip(&b.indices).map(|(x, y)| y - x);
                assert!(
                    found.distances.iter().zip_eq(distances).all(|(all, one)| all.contains(one)),
                    "{found:?}\n{text}"
                );
            }
        }
        let witnessed = dependences.iter().filter_map(|found| Some((found, found.witness.as_ref()?)));
        for (n, group) in witnessed.into_group_map_by(|(_, witness)| witness[&Symbol::Param(0)]) {
            let events = trace(program, n);
            for (found, witness) in group {
                let find = |access, family: fn(usize) -> Symbol| {
                    let is_there = |event: &Event| (0..).zip(&event.indices).all(|(d, i)| witness[&family(d)] == *i);
                    events.iter().find(|event| event.access == access && is_there(event)).expect(text)
                };
                let (a, b) = (find(found.source, Symbol::index), find(found.sink, Symbol::peer));
                assert!(a.element == b.element && level(program, a, b) == Some(found.level), "{found:?}\n{text}");
            }
        }
    });
}

#[test]
fn sources_are_the_last_writes() {
    let (reads, exact) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    for_random_kernels(|text, scope, traces| {
        let program = scope.program();
        for (n, events) in traces {
            for (position, read) in events.iter().enumerate().filter(|(_, event)| program[event.access].mode.reads()) {
                let (sources, last) = (scope.sources(read.access), last_write(program, events, position));
                let agrees = |claimed: bool, truth: bool| claimed == truth || claimed && !sources.exact;
                let initial = sources.initial.contains(&point(*n, &read.indices, &[]));
                assert!(agrees(initial, last.is_none()), "{read:?} at {n}\n{text}");
                for write in events.iter().filter(|event| program[event.access].mode.writes()) {
                    let pair = point(*n, &read.indices, &write.indices);
                    let source = sources
                        .writes
                        .iter()
                        .find(|source| source.write == write.access && source.pairs.contains(&pair));
                    let is_last = last.is_some_and(|last| std::ptr::eq(last, write));
                    assert!(agrees(source.is_some(), is_last), "{read:?} {write:?} at {n}\n{text}");
                    assert!(source.is_none_or(|source| Some(source.level) == level(program, write, read)), "{text}");
                }
                if !text.contains("d[") {
                    reads.set(reads.get() + 1);
                    exact.set(exact.get() + usize::from(sources.exact));
                }
            }
        }
    });
    assert!(exact.get() * 100 >= reads.get() * 95, "only {exact:?} of {reads:?} affine reads are exact");
}

#[test]
fn recent_writes_hold_the_last_write() {
    let answered = std::cell::Cell::new(0);
    for_random_kernels(|text, scope, traces| {
        let program = scope.program();
        for (_, events) in traces {
            for (position, read) in events.iter().enumerate().filter(|(_, event)| program[event.access].mode.reads()) {
                let Some(recent) = scope.recent_writes(read.access) else { continue };
                let last = last_write(program, events, position).unwrap_or_else(|| panic!("{read:?}\n{text}"));
                let mut listed = recent.iter().filter(|recent| recent.write == last.access);
                assert!(listed.any(|it| last.indices[..it.equal] == read.indices[..it.equal]), "{read:?}\n{text}");
                answered.set(answered.get() + 1);
            }
        }
    });
    assert!(answered.get() >= 100, "only {answered:?} reads have an answer");
}

#[test]
fn a_private_temp_passes_no_value_across_iterations() {
    let mut private = 0;
    for seed in 0..4 * SEEDS {
        let mut generator = Generator::new(seed, seed % 3 == 0);
        let fill = ["a[0] = 1", "a[i0] = 1", "for i1 in -1..n+3 { a[i1] = 1 }"][seed as usize % 7 % 3];
        let (keyword, body, after) = (["for", "forall"][seed as usize % 2], generator.block(1), generator.statement(0));
        let clear = "for i in -30..4*n+30 { a[i] = 0 }";
        let text = |after| format!("temp {A}\n{clear}\n{keyword} i0 in 0..n {{\n{fill}\n{body}}}\n{after}");
        let (Ok(prefix), Ok(program)) = (compile(OTHERS, &text("")), compile(OTHERS, &text(&after))) else { continue };
        let inside = prefix.equation_ids().skip(1).collect_vec();
        let a = program[program.equation_ids().next().unwrap()].accesses[0].array;
        if inside.iter().any(|&id| program[id].depth() == 0) || !Scope::new(&program).is_private(a, &inside, 0) {
            continue;
        }
        private += 1;
        let events = trace(&program, 4);
        let iteration = |event: &Event| inside.contains(&event.access.equation).then(|| event.indices[0]);
        for (position, read) in events.iter().enumerate() {
            if read.element.0 == a && program[read.access].mode.reads() {
                let written_in = last_write(&program, &events, position).and_then(iteration);
                assert_eq!(written_in, iteration(read), "{read:?}\n{}", text(&after));
            }
        }
    }
    assert!(private >= SEEDS / 4, "only {private} temps are private");
}

#[test]
fn a_forall_is_refused_just_if_its_loop_has_a_conflict() {
    let mut refused = 0;
    for seed in 0..2 * SEEDS {
        let mut generator = Generator::new(seed, false);
        let (range, statement) = (generator.range(0), generator.statement(1));
        let text = |keyword| format!("{keyword} i0 in {range} {{ for once in 0..1 {{\n{statement}\n}} }}");
        let program = program(&arrays(), &text("for"));
        let conflicts = |(a, b): (&Event, &Event)| {
            let modes = [a, b].map(|event| program[event.access].mode);
            a.indices[0] != b.indices[0] && modes.contains(&Mode::Read) && modes != [Mode::Read; 2]
        };
        let refusal = compile(&arrays(), &text("forall")).err();
        let named_size = refusal.as_ref().map(|refusal| refusal.message.split_once("when n = ").unwrap().1.parse());
        let sizes = named_size.map_or(vec![1, 2, 3, 6, 7], |n| vec![n.unwrap()]);
        let expected = sizes.into_iter().any(|n| collisions(&trace(&program, n)).any(conflicts));
        assert_eq!(refusal.is_some(), expected, "{}", text("forall"));
        refused += u64::from(expected);
    }
    assert!((SEEDS / 4..2 * SEEDS).contains(&refused));
}

#[test]
fn a_temp_is_refused_just_if_a_read_finds_it_unwritten_at_every_size() {
    let mut refused = 0;
    for seed in 0..2 * SEEDS {
        let text = Generator::new(seed, false).block(0);
        let text = format!("for i in {}..n+{} {{ a[i] = 0 }}\n{text}", seed % 2, seed % 5);
        let program = program(&arrays(), &text);
        let outcomes = (0..9).flat_map(|n| {
            let events = trace(&program, n);
            let reads_a = |event: &Event| program[event.element.0].name == "a" && program[event.access].mode.reads();
            let reads = events.iter().enumerate().filter(|(_, event)| reads_a(event));
            let unwritten = reads.map(|(at, read)| (read.access, last_write(&program, &events, at).is_none()));
            unwritten.into_grouping_map().max()
        });
        let expected = outcomes.into_grouping_map().min().into_values().any(|always| always);
        assert_eq!(compile(OTHERS, &format!("temp {A}\n{text}")).is_err(), expected, "{text}");
        refused += u64::from(expected);
    }
    assert!((SEEDS / 8..2 * SEEDS).contains(&refused));
}
