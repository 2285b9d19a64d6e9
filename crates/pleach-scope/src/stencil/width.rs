//! How far some points reach beyond a range, as an exact function of the sizes.
//!
//! `if i == 0 { b[i] = a[i+2] }` stays inside `0..n` on large domains, but not on one or two points: its width at the
//! end is `max(0, 3 - n)`.

use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Direction, Symbol};
use pleach_space::{Conjunction, Constraint, Set};

/// A number of points that depends on the sizes: the greatest of the cases that apply, or 0 if that is more.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Width {
    /// Each a value, and the sizes at which it applies.
    pub cases: Vec<(Affine, Set)>,
}

impl Width {
    /// The greatest value of `excess` on `points`, not yet [simplified](Self::simplified). None if there is no bound, or
    /// the solver gives up.
    pub(crate) fn of(points: &Set, excess: &Affine) -> Option<Self> {
        const VALUE: Symbol = Symbol::Aux(0);
        let beyond = points.with(Constraint::less(0, excess)).with(Constraint::equal(VALUE, excess));
        let values = beyond.project_out(|symbol| !symbol.is_param() && symbol != VALUE).ok()?;
        let mut cases = Vec::new();
        for piece in values.pieces().iter().filter(|piece| !piece.is_empty()) {
            let cells = Set::from(piece.clone()).first(&[(VALUE, Direction::Descending)]).ok()?;
            cases.extend(cells.into_iter().map(|cell| (cell.values[0].clone(), cell.domain)));
        }
        Some(Self { cases })
    }

    /// The same function at `sizes`, with no case that others hide and no condition that `sizes` imply.
    pub(crate) fn simplified(&self, sizes: &Set) -> Self {
        let mut by_value = IndexMap::<Affine, Vec<Conjunction>>::new();
        for (value, applies) in &self.cases {
            for piece in applies.intersect(sizes).with(Constraint::less(0, value)).pieces() {
                let value = match piece.range_of(value) {
                    _ if piece.is_empty() => continue,
                    (Some(least), Some(most)) if least == most => most.into(),
                    _ => value.clone(),
                };
                by_value.entry(value).or_default().push(piece.clone());
            }
        }
        let mut cases = by_value.into_iter().map(|(value, at)| (value, Set::from_iter(at).coalesce())).collect_vec();
        cases.sort_by(|a, b| (a.0.terms().len(), &a.0).cmp(&(b.0.terms().len(), &b.0)));
        for at in (0..cases.len()).rev() {
            let (value, applies) = cases.remove(at);
            let hides = |(other, there): &(Affine, Set)| there.with(Constraint::at_most(&value, other));
            if !applies.is_subset(&cases.iter().map(hides).fold(Set::empty(), |all, set| all.union(&set))) {
                cases.insert(at, (value, applies));
            }
        }
        for (value, applies) in &mut cases {
            let matters = sizes.with(Constraint::less(0, &*value));
            *applies = if matters.is_subset(applies) { Set::universe() } else { applies.gist(&matters.hull()) };
        }
        Self { cases }
    }

    /// Its value, if the sizes do not matter.
    pub fn as_constant(&self) -> Option<i128> {
        match &self.cases[..] {
            [] => Some(0),
            [(value, applies)] if applies.is_universe() => value.as_constant(),
            _ => None,
        }
    }

    /// The width as in `2`, `2 if n < 3`, `max(0, 3 - n)` or `max(1, 2 if n < 3)`, with `name` for the sizes. Where no case
    /// applies it is 0.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        self.show_times(1, name)
    }

    fn show_times(&self, sign: i128, name: &impl Fn(Symbol) -> String) -> String {
        if let Some(width) = self.as_constant() {
            return (width * sign).to_string();
        }
        let case = |(value, applies): &(Affine, Set)| match (value * sign).show(name) {
            value if applies.is_universe() => value,
            value => format!("{value} if {}", applies.show(name)),
        };
        if let [only] = &self.cases[..]
            && only.0.terms().is_empty()
        {
            return case(only);
        }
        let has_floor = self.cases.iter().any(|(value, applies)| value.terms().is_empty() && applies.is_universe());
        let mut cases = (!has_floor).then(|| "0".to_owned()).into_iter().chain(self.cases.iter().map(case));
        format!("{}({})", if sign < 0 { "min" } else { "max" }, cases.join(", "))
    }
}

/// How far some points reach beyond both ends of a range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisExtent {
    /// Before its start.
    pub before: Width,
    /// Past its end.
    pub after: Width,
    /// The sizes at which there are any points. The widths say nothing of other sizes.
    pub sizes: Set,
}

impl AxisExtent {
    /// What is added to the range's start and to its end, such as `(-1, 2)`, if the sizes do not matter.
    pub fn as_constant(&self) -> Option<(i128, i128)> {
        Some((-self.before.as_constant()?, self.after.as_constant()?))
    }

    /// The extent with numbers for the sizes that `size` knows. None if there are no points then.
    pub fn at(&self, size: impl Fn(Symbol) -> Option<i128>) -> Option<Self> {
        let value = |symbol| size(symbol).map(Affine::constant);
        let sizes = Some(self.sizes.substitute(&value)).filter(|sizes| !sizes.is_empty())?;
        let fix = |width: &Width| {
            let cases = width.cases.iter().map(|(form, set)| (form.substitute(&value), set.substitute(&value)));
            Width { cases: cases.collect() }.simplified(&sizes)
        };
        Some(Self { before: fix(&self.before), after: fix(&self.after), sizes })
    }

    /// The extent as in `(-1, 2)` or `(0, max(0, 3 - n))`, with `name` for the sizes.
    pub fn show(&self, name: &impl Fn(Symbol) -> String) -> String {
        format!("({}, {})", self.before.show_times(-1, name), self.after.show(name))
    }

    /// The least extent that holds some others of one range.
    pub(super) fn join<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let sizes = all.clone().flat_map(|it| it.sizes.pieces()).cloned().collect::<Set>().coalesce();
        let side = |width: fn(&Self) -> &Width| {
            let cases = |it: &'a Self| width(it).cases.iter().map(|case| (case.0.clone(), case.1.intersect(&it.sizes)));
            Width { cases: all.clone().flat_map(cases).unique().collect() }.simplified(&sizes)
        };
        Self { before: side(|it| &it.before), after: side(|it| &it.after), sizes }
    }
}
