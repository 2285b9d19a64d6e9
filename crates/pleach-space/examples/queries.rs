//! Times the queries that a compilation asks most: `cargo run --release -p pleach-space --example queries`.

use pleach_expr::{Affine, Symbol};
use pleach_space::{Conjunction, Constraint};
use std::hint::black_box;
use std::time::Instant;

/// A time loop and three space loops, over the symbols that `index` gives.
fn nest(index: fn(u32) -> Symbol) -> Conjunction {
    let range = |d| [Constraint::at_most(1, index(d)), Constraint::less(index(d), Symbol::Param(d))];
    (0..4).flat_map(range).collect()
}

/// The tile along `axis` of an instance of [`nest`], after skewing by time.
fn tile(index: fn(u32) -> Symbol, axis: u32) -> Affine {
    (Affine::from(index(0)) * 2 + index(axis)).floor_div(32)
}

fn time<T>(label: &str, query: impl Fn() -> T) {
    let batch = |_| {
        let start = Instant::now();
        (0..100).for_each(|_| drop(black_box(query())));
        start.elapsed() / 100
    };
    println!("{label:<44}{:>10.2?}", (0..200).map(batch).min().unwrap_or_default());
}

fn main() {
    let (index, peer) = (|d| Affine::from(Symbol::Index(d)), |d| Affine::from(Symbol::Peer(d)));
    let (writes, reads) = (nest(Symbol::Index), nest(Symbol::Peer));
    let mut pairs = writes.intersect(&reads);
    pairs.extend((1..4).map(|d| Constraint::equal(index(d), peer(d) + 1)));
    pairs.extend((0..4).map(|d| Constraint::at_most(3, Symbol::Param(d))));
    pairs.extend([Constraint::multiple_of(index(0) + 1 - peer(0), 3), Constraint::less(index(0), peer(0))]);
    let same_tile = pairs.with(Constraint::equal(tile(Symbol::Index, 1), tile(Symbol::Peer, 1)));
    let reversed = same_tile.with(Constraint::less(tile(Symbol::Peer, 2), tile(Symbol::Index, 2)));
    let in_bounds = Constraint::at_most(peer(1) + 2, Symbol::Param(1));
    let mut tiled = writes.clone();
    tiled.extend((1..3).map(|d| Constraint::equal(Symbol::Loop(d), tile(Symbol::Index, d))));

    time("intersect, 8 and 8 constraints", || writes.intersect(&reads));
    time("is_empty, ring dependence, 12 symbols", || pairs.is_empty());
    time("is_empty, the same in one tile", || same_tile.is_empty());
    time("is_empty, the same with tiles reversed", || reversed.is_empty());
    time("implies, ring dependence", || pairs.implies(&in_bounds));
    time("sample, ring dependence", || pairs.sample());
    time("range_of, ring dependence", || pairs.range_of(&(peer(0) - index(0))));
    time("project_out, 4 of 12 symbols", || pairs.project_out(|s| matches!(s, Symbol::Peer(_))));
    time("shadow, 4 of 10 symbols of a tiled nest", || tiled.shadow(|s| matches!(s, Symbol::Index(_))));
    time("gist, 21 constraints in 8", || pairs.gist(&writes));
}
