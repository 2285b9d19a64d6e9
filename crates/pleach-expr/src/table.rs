//! Tables of expressions that stay in the cache when a program has millions of them.
//!
//! Passes go through nodes in about the order of their ids, so what belongs to neighbouring ids is kept side by side.

use crate::{ExprId, Node, Type};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

/// A map from expressions.
pub type ExprMap<V> = HashMap<ExprId, V, BuildHasherDefault<IdHasher>>;

/// A set of expressions.
pub type ExprSet = HashSet<ExprId, BuildHasherDefault<IdHasher>>;

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Scatters runs of eight ids, and keeps each run together.
#[derive(Default)]
pub struct IdHasher(u32);

impl Hasher for IdHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("an id is a `u32`")
    }

    #[inline]
    fn write_u32(&mut self, id: u32) {
        self.0 = id;
    }

    /// The low bits choose the bucket, and the high ones tell the keys there apart.
    #[inline]
    fn finish(&self) -> u64 {
        let id = u64::from(self.0);
        let bucket = ((id / 8).wrapping_mul(GOLDEN) >> 32) + id % 8;
        id.wrapping_mul(GOLDEN) & u64::MAX << 40 | bucket
    }
}

/// Distinct nodes, by id. Most are the first to use their youngest operand, and are found from there with no hashing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    pub all: Vec<(Node, Type)>,
    /// For each node, the first whose youngest operand it is, or else 0, which has no operands.
    first_user: Vec<ExprId>,
    /// The rest, each with its hash.
    others: HashTable<(u32, ExprId)>,
}

impl Nodes {
    pub fn intern(&mut self, node: (Node, Type)) -> ExprId {
        let new = ExprId::new(self.all.len());
        match node.0.operands().into_iter().max().map(|youngest| &mut self.first_user[youngest.index()]) {
            Some(user @ ExprId(0)) => *user = new,
            Some(user) if self.all[user.index()] == node => return *user,
            _ => {
                let (hash, spread) =
                    (FxBuildHasher.hash_one(&node) as u32, |hash| u64::from(hash) << 32 | u64::from(hash));
                let is_it = |&(other, id): &(u32, ExprId)| other == hash && self.all[id.index()] == node;
                match self.others.entry(spread(hash), is_it, |other| spread(other.0)) {
                    Entry::Occupied(known) => return known.get().1,
                    Entry::Vacant(place) => _ = place.insert((hash, new)),
                }
            }
        }
        self.all.push(node);
        self.first_user.push(ExprId(0));
        new
    }
}
