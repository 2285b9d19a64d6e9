//! How far past a rank's own cells something goes.

use pleach_scope::ranks::{MOST_CUTS, direction};

/// The cells below and above a rank's own, along each cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reach(pub [[i128; 2]; MOST_CUTS]);

/// The least reach that holds them all.
impl FromIterator<Self> for Reach {
    fn from_iter<I: IntoIterator<Item = Self>>(reaches: I) -> Self {
        reaches.into_iter().fold(Self::OWN, Self::hull)
    }
}

impl Reach {
    /// The rank's own cells.
    pub const OWN: Self = Self([[0; 2]; MOST_CUTS]);

    /// The result of `join` on each pair of widths.
    pub fn zip(self, other: Self, join: impl Fn(i128, i128) -> i128) -> Self {
        Self(std::array::from_fn(|cut| [0, 1].map(|side| join(self.0[cut][side], other.0[cut][side]))))
    }

    /// The least reach that holds both.
    pub fn hull(self, other: Self) -> Self {
        self.zip(other, i128::max)
    }

    /// The greater of the two widths along a cut.
    pub fn widest(self, cut: usize) -> i128 {
        self.0[cut][0].max(self.0[cut][1])
    }

    /// Whether it holds `other`.
    pub fn covers(self, other: Self) -> bool {
        self.hull(other) == self
    }

    /// The neighbours that it reaches into, with one bit for each [`direction`].
    pub fn directions(self) -> u32 {
        let is_reached = |&number: &u32| {
            let steps = direction(number);
            steps != [0; MOST_CUTS]
                && steps.iter().zip(self.0).all(|(&step, widths)| step == 0 || widths[usize::from(step > 0)] > 0)
        };
        (0..27).filter(is_reached).map(|number| 1 << number).sum()
    }
}
