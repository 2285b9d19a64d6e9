//! The streams of a nest: groups of accesses that move through memory together, and how far each group reaches.
//!
//! `u[t, x-2, y] + u[t, x+2, y+1]` is one stream that spans 5 values of `x` and 2 of `y`: a cache that holds 5 rows loads
//! each element once.

use indexmap::IndexMap;
use pleach_expr::{Affine, ArrayId, Symbol};
use pleach_scope::{EquationId, Middle, Program, Subscript};

/// Accesses to one array that differ only by constants along the nest's own indices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The array.
    pub array: ArrayId,
    /// For each index that subscripts it, by depth: the axis, and the least and the greatest offset.
    pub along: IndexMap<usize, (usize, i128, i128)>,
}

impl Stream {
    /// How many values of the index at `depth` one point touches.
    pub fn span(&self, depth: usize) -> usize {
        self.along.get(&depth).map_or(1, |&(_, least, greatest)| usize::try_from(greatest - least + 1).unwrap_or(1))
    }
}

/// The streams of some equations, along the indices from `depth` inward. Scalars have none.
pub fn streams(program: &Program, equations: impl Iterator<Item = EquationId>, depth: usize) -> Vec<Stream> {
    let mut found = IndexMap::<(ArrayId, Vec<Option<Affine>>), Stream>::new();
    let accesses = equations.flat_map(|id| program[id].accesses.iter().map(move |access| (&program[id], access)));
    for (equation, access) in accesses.filter(|(_, access)| !program.is_scalar(access.array)) {
        let mut moves = Vec::new();
        let shape = access.subscripts.iter().enumerate().map(|(axis, subscript)| {
            let middle = equation.middle(access, axis);
            let form = match (&middle, subscript) {
                (Some(Middle { value: form, .. }), _) | (None, Subscript::Affine(form)) => form,
                _ => return None,
            };
            match form.as_shifted_symbol() {
                Some((Symbol::Index(index), offset)) if index as usize >= depth => {
                    moves.push((index as usize, axis, offset));
                    Some(form - offset)
                }
                _ => Some(form.clone()),
            }
        });
        let stream = found.entry((access.array, shape.collect()));
        let stream = stream.or_insert_with(|| Stream { array: access.array, along: IndexMap::new() });
        for (index, axis, offset) in moves {
            let (_, least, greatest) = stream.along.entry(index).or_insert((axis, offset, offset));
            (*least, *greatest) = (offset.min(*least), offset.max(*greatest));
        }
    }
    found.into_values().collect()
}
