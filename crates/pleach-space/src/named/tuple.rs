//! Tuples: the spaces that points live in, such as `S[i, j]` or `[S[i] -> A[x]]`.

use super::Error;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The most coordinates of a tuple, and the most parameters of a set.
pub const MOST_NAMES: usize = 1024;

/// The most pairs that may nest in a tuple.
const MOST_PAIRS: usize = 32;

/// The words that isl reserves, in upper or lower case.
const RESERVED: [&str; 18] = [
    "and", "ceil", "ceild", "exists", "false", "floor", "floord", "implies", "infinity", "infty", "max", "min", "mod",
    "nan", "not", "or", "rat", "true",
];

/// Whether `word` cannot be a name.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}

/// Passes a name that can be printed and read back.
pub(super) fn checked_name(name: &str) -> Result<Arc<str>, Error> {
    let stem = name.trim_end_matches('\'');
    let is_word =
        stem.starts_with(|c: char| !c.is_ascii_digit()) && stem.chars().all(|c| c == '_' || c.is_ascii_alphanumeric());
    if is_word && !is_reserved(name) { Ok(name.into()) } else { Err(Error::BadName(name.into())) }
}

/// An optional name with some coordinates, or with a pair of tuples whose coordinates follow one another.
///
/// Tuples are the same if their names and shapes are. The labels of the coordinates only serve printing.
#[derive(Clone, Debug)]
pub struct Tuple {
    name: Option<Arc<str>>,
    pair: Option<Arc<[Tuple; 2]>>,
    labels: Arc<[Option<Arc<str>>]>,
}

impl Tuple {
    /// A tuple of `arity` coordinates, without a name.
    pub fn anonymous(arity: usize) -> Result<Self, Error> {
        Self::labelled(std::iter::repeat_n(None, arity))
    }

    /// A tuple of `arity` coordinates.
    pub fn new(name: &str, arity: usize) -> Result<Self, Error> {
        Self::anonymous(arity)?.named(name)
    }

    /// A tuple without a name that has a coordinate for each of `labels`.
    pub fn labelled<'a>(labels: impl IntoIterator<Item = Option<&'a str>>) -> Result<Self, Error> {
        let labels = labels.into_iter().take(MOST_NAMES + 1).map(|label| label.map(checked_name).transpose());
        Self { name: None, pair: None, labels: labels.collect::<Result<_, _>>()? }.checked()
    }

    /// The tuple `[from -> to]`.
    pub fn wrapping(from: Self, to: Self) -> Result<Self, Error> {
        let labels = from.labels.iter().chain(&*to.labels).cloned().collect();
        Self { name: None, pair: Some(Arc::new([from, to])), labels }.checked()
    }

    /// The same shape under `name`.
    pub fn named(self, name: &str) -> Result<Self, Error> {
        Ok(Self { name: Some(checked_name(name)?), ..self })
    }

    /// The name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The number of coordinates.
    pub fn arity(&self) -> usize {
        self.labels.len()
    }

    /// The two tuples that it wraps, if it does.
    pub fn pair(&self) -> Option<&[Self; 2]> {
        self.pair.as_deref()
    }

    /// What each coordinate was called.
    pub fn labels(&self) -> impl Iterator<Item = Option<&str>> {
        self.labels.iter().map(Option::as_deref)
    }

    fn pairs(&self) -> usize {
        self.pair().map_or(0, |[from, to]| 1 + from.pairs() + to.pairs())
    }

    fn checked(self) -> Result<Self, Error> {
        if self.arity() > MOST_NAMES || self.pairs() > MOST_PAIRS { Err(Error::TooLarge) } else { Ok(self) }
    }

    fn identity(&self) -> (Option<&str>, usize, Option<&[Self; 2]>) {
        (self.name(), self.arity(), self.pair())
    }
}

impl PartialEq for Tuple {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Tuple {}

impl Hash for Tuple {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
