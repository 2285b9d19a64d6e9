//! Named sets and relations: random ones against their lists of pairs, and worked examples.

use crate::random::{REACH, Random, SYMBOLS, for_seeds};
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, Symbol};
use pleach_space::{Constraint, Error, GaveUp, Set, Tuple, Union, UnionMap, UnionSet};
use std::collections::BTreeSet;

/// A tuple's name and its one coordinate.
type Point = (String, i128);

/// Relations between `S[x]` and `T[x]` under the parameter `n`, which may have a neighbour on either side.
fn relation(random: &mut Random) -> UnionMap {
    let params = random.pick(&[&["n"][..], &["n", "a"], &["b", "n"]]);
    let n = Symbol::Param(params.iter().position(|&name| name == "n").unwrap() as u32);
    let renamed =
        |symbol| [(SYMBOLS[0], n), (SYMBOLS[2], Symbol::Peer(0))].iter().find(|r| r.0 == symbol).map(|r| r.1.into());
    let parts = (0..random.int(1, 3)).map(|_| {
        let tuples = [(); 2].map(|()| Tuple::new(random.pick(&["S", "S", "T"]), 1).unwrap());
        (tuples, random.boxed(2, &SYMBOLS[1..]).substitute(&renamed).into())
    });
    Union::new(params, parts).unwrap()
}

/// The elements within `reach`, where the parameter `n` has this value and the others are 99.
fn elements<const N: usize>(union: &Union<N>, n: i128, reach: i128) -> BTreeSet<[Point; N]> {
    let params = union.params().map(|name| if name == "n" { n } else { 99 }).collect_vec();
    let grid = iproduct!(union.parts(), -reach..=reach, -reach..=reach);
    let members = grid.filter(|&((_, set), x, y)| {
        set.contains(&|symbol| match symbol {
            Symbol::Param(at) => params[at as usize],
            Symbol::Index(_) => x,
            _ => y,
        })
    });
    members
        .map(|((tuples, _), x, y)| std::array::from_fn(|at| (tuples[at].name().unwrap().into(), [x, y][at])))
        .collect()
}

#[test]
fn relations_combine_as_their_pairs_do() {
    for_seeds(200, |random| {
        let (f, g, n) = (relation(random), relation(random), random.int(-4, 4));
        let pairs = |map: Result<UnionMap, Error>| elements(&map.unwrap(), n, REACH + 1);
        let points = |set: Result<UnionSet, Error>| elements(&set.unwrap(), n, 2 * REACH + 1);
        let (a, b) = (pairs(Ok(f.clone())), pairs(Ok(g.clone())));
        assert_eq!(pairs(f.union(&g)), &a | &b);
        assert_eq!(pairs(f.intersect(&g)), &a & &b);
        assert_eq!(pairs(f.subtract(&g)), &a - &b);
        assert_eq!(pairs(f.coalesce()), a);
        assert_eq!(&pairs(f.gist(&g)) & &b, &a & &b);
        assert_eq!(pairs(f.wrap_pairs().unwrap().unwrap_pairs()), a);
        assert_eq!(pairs(Ok(f.to_string().parse().unwrap())), a, "{f}");
        assert_eq!(pairs(Ok(f.inverse())), a.iter().map(|[x, y]| [y.clone(), x.clone()]).collect());
        assert_eq!(points(f.domain()), a.iter().map(|[x, _]| [x.clone()]).collect());
        assert_eq!(points(f.range()), a.iter().map(|[_, y]| [y.clone()]).collect());
        let deltas = a.iter().filter(|[x, y]| x.0 == y.0).map(|[x, y]| [(x.0.clone(), y.1 - x.1)]);
        assert_eq!(points(f.deltas()), deltas.collect());

        let joined = |test: fn(&[Point; 2], &[Point; 2]) -> bool| iproduct!(&a, &b).filter(move |(p, q)| test(p, q));
        let (chained, starts) = (|p: &[Point; 2], q: &[Point; 2]| p[1] == q[0], g.domain().unwrap());
        assert_eq!(pairs(f.then(&g)), joined(chained).map(|(p, q)| [p[0].clone(), q[1].clone()]).collect());
        assert_eq!(pairs(f.intersect_range(&starts)), joined(chained).map(|(p, _)| p.clone()).collect());
        assert_eq!(points(starts.apply(&f)), joined(|p, q| p[0] == q[0]).map(|(p, _)| [p[1].clone()]).collect());
        let earlier = joined(|p, q| p[1].0 == q[1].0 && p[1].1 < q[1].1);
        assert_eq!(pairs(f.lex_less(&g)), earlier.map(|(p, q)| [p[0].clone(), q[0].clone()]).collect());
    });
}

#[test]
fn a_witness_shows_what_a_subset_test_missed() {
    for_seeds(200, |random| {
        let (f, g) = (relation(random), relation(random));
        let witness = f.subtract(&g).unwrap().sample().unwrap();
        assert_eq!(f.is_subset(&g), Ok(witness.is_none()));
        assert_eq!(f.intersect(&g).unwrap().is_subset(&g), Ok(true));
        if let Some(witness) = witness {
            let pair = witness.points.map(|(tuple, values)| (tuple.name().unwrap().into(), values[0]));
            assert_eq!([f, g].map(|map| elements(&map, witness.params["n"], REACH).contains(&pair)), [true, false]);
        }
    });
}

#[test]
fn projections_close_up_what_is_left() {
    let set: UnionSet = "[m, n] -> { S[i, j, k] : i = 2j and 0 <= k < m < n }".parse().unwrap();
    let rest = set.project_out(1..2).unwrap().project_out_param("m").unwrap();
    assert_eq!(rest.to_string(), "[n] -> { [i, k] : 0 <= k < n - 1 and i mod 2 = 0 }");
    assert_eq!(set.param_values().unwrap().to_string(), "[m, n] -> { : m >= 1 and n > m }");
}

#[test]
fn a_union_is_built_only_of_what_it_can_print() {
    let part = |form: Affine| [([Tuple::new("S", 1).unwrap()], Set::from(Constraint::at_most(0, form)))];
    let refusal = |params: &[&str], form| UnionSet::new(params, part(form)).unwrap_err();
    let i = Affine::from(Symbol::Index(0));
    for name in ["", "2n", "n m", "Mod", "é"] {
        assert_eq!(refusal(&[name], i.clone()), Error::BadName(name.into()));
    }
    assert_eq!(refusal(&["n", "n"], i.clone()), Error::BadName("n".into()));
    for stray in [Symbol::Param(1), Symbol::Index(1), Symbol::Peer(0), Symbol::Aux(0)] {
        assert_eq!(refusal(&["n"], stray.into()), Error::StraySymbol(stray));
    }
    assert_eq!(refusal(&[], i + (1 << 100)), GaveUp::Overflow.into());
    assert_eq!(Tuple::anonymous(usize::MAX), Err(Error::TooLarge));
}

#[test]
fn repeated_squaring_ends_in_an_error() {
    let square = |map: UnionMap, _| map.then(&map);
    let doubling = "{ [i] -> [2i] }".parse().unwrap();
    assert_eq!((0..8).try_fold(doubling, square).unwrap_err(), GaveUp::Overflow.into());
}
