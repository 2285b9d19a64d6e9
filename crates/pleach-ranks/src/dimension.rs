//! One dimension of the grid: the axes that lie along it, and where on it each instance belongs.
//!
//! In `u[t+1, x] = u[t, x-1]*m[x]` axis 1 of `u` and axis 0 of `m` lie along `x`. An instance belongs where it writes,
//! at `x`, and reads at the offsets -1 and 0 from there. One that writes off the dimension belongs where it first reads.

use crate::grid::arrays;
use crate::subscript::{Along, greatest, range, shifted};
use itertools::Itertools;
use pleach_expr::{Affine, ArrayId, ExprId, Node, Symbol};
use pleach_kernel::Span;
use pleach_scope::{Access, AccessId, Action, EquationId, Program, Scope, Subscript};
use std::collections::VecDeque;

/// A fixed index this close to an end of the dimension is the business of the rank at that end.
const EDGE: i128 = 4;
/// The widest halo.
const WIDEST: i128 = 1 << 16;

const IRREGULAR: &str = "is used at no fixed distance from the statement's cell, nor within a few cells of it";

/// An access that does not keep near its instance, and how.
type Misfit = (AccessId, &'static str);

/// Where on a dimension the instances of an equation belong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Nowhere in particular, so every rank runs them.
    Everywhere,
    /// At this index.
    At(Affine),
    /// At the index that data decide, plus a constant.
    Data(ExprId, i128),
}

/// How an array lies along a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lie {
    /// Not at all: the ranks along it have equal copies.
    Copied,
    /// With this axis.
    Split(usize),
    /// It is a scalar that only the rank which computes it uses.
    Private,
}

/// A dimension along which every access keeps near its instance.
#[derive(Clone, Debug)]
pub struct Dimension {
    /// The name of its index.
    pub name: String,
    /// The indices that are shared out evenly. The ranks at the ends own all beyond them too.
    pub core: (Affine, Affine),
    /// The fewest indices of a block for which the offsets hold.
    pub edge: i128,
    /// Whether every rank along it holds all of a grid, as data decide which of its cells an instance uses.
    pub copies_a_grid: bool,
    lies: Vec<Lie>,
    wraps: Vec<bool>,
    places: Vec<Place>,
    offsets: Vec<Vec<Option<[i128; 2]>>>,
}

/// Why a dimension cannot be split.
#[derive(Clone, Debug)]
pub struct Hindrance {
    /// Where in the text.
    pub span: Span,
    /// The cause.
    pub cause: String,
    /// A read, and its axis along the dimension, without which it might be split.
    pub far: Option<(AccessId, usize)>,
}

impl Hindrance {
    pub fn new(span: Span, cause: String) -> Self {
        Self { span, cause, far: None }
    }

    pub fn at(program: &Program, access: AccessId, cause: &str) -> Self {
        Self::new(program[access].span, format!("`{}` {cause}", program.user_name(program[access].array)))
    }
}

impl Dimension {
    /// The dimension that `seed` follows along `axis`, with no places yet.
    pub fn new(scope: &Scope, seed: AccessId, axis: usize) -> Self {
        let program = scope.program();
        let depth = Along { program, access: seed, axis }.followed().expect("a seed follows an index");
        let mut dimension = Self {
            name: program[seed.equation].space.intervals[depth].name.clone(),
            core: (0.into(), 0.into()),
            edge: 0,
            copies_a_grid: false,
            lies: vec![Lie::Copied; program.arrays.len()],
            wraps: vec![false; program.arrays.len()],
            places: Vec::new(),
            offsets: Vec::new(),
        };
        dimension.spread(scope, program[seed].array, axis);
        let swept = program[seed.equation].index_ranges(depth).and_then(|ranges| ranges.into_iter().next());
        let is_near = |a: &Affine, b: &Affine| (a - b).as_constant().is_some_and(|gap| gap.abs() <= 16 * EDGE);
        dimension.core = match (swept.map(|(first, last)| (first, last + 1)), range(program, program[seed].array, axis))
        {
            (Some(swept), Some(all)) if is_near(&swept.0, &all.0) && is_near(&swept.1, &all.1) => swept,
            (swept, all) => all.or(swept).unwrap_or(dimension.core),
        };
        dimension
    }

    /// Follows shared indices from one axis to all that lie along it. Written arrays have the first say.
    fn spread(&mut self, scope: &Scope, array: ArrayId, axis: usize) {
        let program = scope.program();
        let (mut open, mut seen) = (VecDeque::from([(array, axis)]), vec![false; program.equations.len()]);
        self.lies[array.index()] = Lie::Split(axis);
        while let Some((array, axis)) = open.pop_front() {
            for &id in scope.accesses(array) {
                let depth = Along { program, access: id, axis }.followed();
                if depth.is_none() || std::mem::replace(&mut seen[id.equation.index()], true) {
                    continue;
                }
                for (access, other) in program.accesses(id.equation) {
                    let is_along = |&axis: &usize| Along { program, access, axis }.followed() == depth;
                    if let lie @ Lie::Copied = &mut self.lies[other.array.index()]
                        && let Some(axis) = (0..other.subscripts.len()).find(is_along)
                    {
                        *lie = Lie::Split(axis);
                        match scope.writes(other.array) {
                            [] => open.push_back((other.array, axis)),
                            _ => open.push_front((other.array, axis)),
                        }
                    }
                }
            }
        }
    }

    /// Places every equation. An input that is used irregularly is copied, if it has fewer than `rank` axes.
    pub fn place_all(&mut self, scope: &Scope, rank: usize) -> Result<(), Hindrance> {
        let program = scope.program();
        self.find_period(program);
        (self.places, self.offsets, self.edge, self.copies_a_grid) = (Vec::new(), Vec::new(), 0, false);
        match program.equation_ids().try_for_each(|id| self.place_one(program, id, rank)) {
            Err((id, _)) if scope.writes(program[id].array).is_empty() && program[id].subscripts.len() < rank => {
                let array = program[id].array;
                (self.lies[array.index()], self.wraps[array.index()]) = (Lie::Copied, false);
                self.place_all(scope, rank)
            }
            Err((id, cause)) => {
                // A scalar is far because of what it was made from.
                let made_from =
                    scope.writes(program[id].array).iter().filter(|_| self.lie(program[id].array) == Lie::Private);
                let mut reads = made_from.flat_map(|write| program.accesses(write.equation)).map(|it| it.0).chain([id]);
                let far = reads.find_map(|read| Some((read, self.axis(program[read].array)?)));
                Err(Hindrance { far, ..Hindrance::at(program, id, cause) })
            }
            Ok(()) => Ok(()),
        }
    }

    /// Makes the first period that is read the core. All arrays of just that length then wrap, unless they are widened.
    fn find_period(&mut self, program: &Program) {
        let mut accesses = program.equation_ids().flat_map(|id| program.accesses(id));
        let Some((_, period)) = accesses.find_map(|(id, _)| self.along(program, id)?.periodic()) else { return };
        self.core = (0.into(), period);
        let spans =
            |array, axis| !program.was_auto(array, axis) && range(program, array, axis).as_ref() == Some(&self.core);
        self.wraps = arrays(program).map(|array| self.axis(array).is_some_and(|axis| spans(array, axis))).collect();
    }

    fn place_one(&mut self, program: &Program, id: EquationId, rank: usize) -> Result<(), Misfit> {
        let accesses = program.accesses(id).map(|(id, access)| Some((id, self.coordinate(program, id, access)?)));
        let coordinates = accesses.collect_vec();
        let deciding = coordinates.iter().flatten().min_by_key(|(id, coordinate)| {
            let is_moving = !matches!(coordinate, Place::At(form) if !form.mentions(|symbol| !symbol.is_param()));
            let strays = matches!(coordinate, Place::Data(..))
                && self.along(program, *id).is_some_and(|it| it.followed().is_some());
            (!program[*id].mode.writes(), !is_moving, strays, self.unwrapped(program, *id).is_some())
        });
        let place = deciding.map_or(Place::Everywhere, |(_, coordinate)| coordinate.clone());
        if let (Some(&(access, _)), &Place::Data(key, _)) = (deciding, &place)
            && !is_evaluated(program, id, key)
        {
            return Err((access, "has a subscript that decides the rank, and that only a branch evaluates"));
        }
        self.admit_copies(program, id, &place, rank)?;
        let mut offset = |(access, coordinate): &(AccessId, Place)| {
            self.offset(program, *access, coordinate, &place)
                .filter(|&it| self.is_narrow(it))
                .ok_or((*access, IRREGULAR))
        };
        let offsets = coordinates.iter().map(|entry| entry.as_ref().map(&mut offset).transpose()).try_collect()?;
        if let (Some(write), Action::Assign { .. }) = (program[id].accesses.last(), &program[id].action)
            && program.is_scalar(write.array)
            && self.lies[write.array.index()] == Lie::Copied
            && place != Place::Everywhere
        {
            self.lies[write.array.index()] = Lie::Private;
        }
        self.places.push(place);
        self.offsets.push(offsets);
        Ok(())
    }

    /// A grid of `rank` axes that moves with a place must not be whole on every rank, which would defeat the split.
    fn admit_copies(&mut self, program: &Program, id: EquationId, place: &Place, rank: usize) -> Result<(), Misfit> {
        let Place::At(place) = place else { return Ok(()) };
        let is_grid = |it: &Access| it.array.index() < program.declared_arrays && it.subscripts.len() >= rank;
        let moves = |form: &Affine| form.mentions(|it| !it.is_param() && place.coefficient(it) != 0);
        for (id, access) in
            program.accesses(id).filter(|it| self.lies[it.1.array.index()] == Lie::Copied && is_grid(it.1))
        {
            for subscript in &access.subscripts {
                match subscript {
                    Subscript::Affine(form) if moves(form) => return Err((id, IRREGULAR)),
                    Subscript::Affine(_) => {}
                    _ => self.copies_a_grid = true,
                }
            }
        }
        Ok(())
    }

    /// Whether some split has blocks that are as long as these offsets.
    fn is_narrow(&self, offsets: [i128; 2]) -> bool {
        let half = (&self.core.1 - &self.core.0).as_constant().map_or(WIDEST, |length| (length / 2).clamp(0, WIDEST));
        offsets.iter().all(|offset| offset.abs() <= half)
    }

    fn along<'a>(&self, program: &'a Program, access: AccessId) -> Option<Along<'a>> {
        Some(Along { program, access, axis: self.axis(program[access].array)? })
    }

    /// Where an access goes, unless its array is copied. A periodic subscript is not wrapped.
    fn coordinate(&self, program: &Program, id: AccessId, access: &Access) -> Option<Place> {
        let axis = match self.lies[access.array.index()] {
            Lie::Copied => return None,
            Lie::Private if access.mode.writes() => return None,
            Lie::Private => {
                let writes = |id: &EquationId| program[*id].accesses.last().is_some_and(|it| it.array == access.array);
                return Some(self.places[program.equation_ids().find(writes)?.index()].clone());
            }
            Lie::Split(axis) => axis,
        };
        Some(match (&access.subscripts[axis], self.unwrapped(program, id)) {
            (_, Some(form)) => Place::At(form),
            (Subscript::Affine(form), _) => Place::At(form.clone()),
            _ => {
                let (key, shift) = shifted(&program.exprs, self.along(program, id)?.expr()?);
                Place::Data(key, shift)
            }
        })
    }

    /// For a read at `(x + c + k*n) % n` along a periodic dimension, `x + c`.
    pub fn unwrapped(&self, program: &Program, id: AccessId) -> Option<Affine> {
        let along = self.along(program, id).filter(|_| !program[id].mode.writes() && self.wraps(program[id].array))?;
        let (dividend, period) = along.periodic()?;
        let forms = (-2..=2).map(|turns| &dividend - &period * turns).filter(|form| !form.mentions(Symbol::is_param));
        forms.min_by_key(|form| form.offset().abs()).filter(|form| along.leader(form).is_some())
    }

    /// The least and the greatest distance from an instance's place that the rank which runs it must hold.
    fn offset(&mut self, program: &Program, id: AccessId, coordinate: &Place, place: &Place) -> Option<[i128; 2]> {
        let Some(along) = self.along(program, id) else { return (coordinate == place).then_some([0; 2]) };
        let (to, from) = match (coordinate, place) {
            (Place::At(to), Place::At(from)) => (to, from),
            (Place::Data(..), Place::At(from)) if !program[id].mode.writes() => return along.distance(from),
            (Place::Data(a, to), Place::Data(b, from)) => return (a == b).then_some([to - from; 2]),
            _ => return None,
        };
        let ([least, most], domain) = (along.between(to, from)?, &program[id.equation].domain);
        if self.unwrapped(program, id).is_some() {
            let [below, above] = self.depths(from).map(|depth| greatest(program, domain, &-depth, 0));
            return Some([least - below?, most + above?]);
        }
        if self.is_periodic() || least == most && (least == 0 || from.mentions(|symbol| !symbol.is_param())) {
            return Some([least, most]);
        }
        // A wall, or its mirror image, lies with all that it reads on the rank at its end.
        let deepest = |form: &Affine| self.depths(form).map(|depth| greatest(program, domain, &depth, -1));
        let mut depths = deepest(to).into_iter().zip(deepest(from)).filter_map(|(a, b)| Some(a?.max(b?)));
        let shared = depths.find(|&depth| depth < EDGE.max(if least == most { 0 } else { most.max(-least) }));
        self.edge = self.edge.max(shared.map_or(0, |depth| depth + 1));
        Some(if shared.is_some() { [0; 2] } else { [least, most] })
    }

    /// How far inside the core an index lies, from below and from above.
    fn depths(&self, form: &Affine) -> [Affine; 2] {
        [form - &self.core.0, &self.core.1 - form - 1]
    }

    /// How an array lies along it.
    pub fn lie(&self, array: ArrayId) -> Lie {
        self.lies[array.index()]
    }

    /// The axis of an array that is split.
    pub fn axis(&self, array: ArrayId) -> Option<usize> {
        if let Lie::Split(axis) = self.lie(array) { Some(axis) } else { None }
    }

    /// Whether an array has ghosts past the ends of the core, which mirror its other end.
    pub fn wraps(&self, array: ArrayId) -> bool {
        self.wraps[array.index()]
    }

    /// Whether some array wraps.
    pub fn is_periodic(&self) -> bool {
        self.wraps.contains(&true)
    }

    /// Where the instances of an equation belong.
    pub fn place(&self, equation: EquationId) -> &Place {
        &self.places[equation.index()]
    }

    /// The least and the greatest distance of an access from its instance's place, unless its array is copied.
    pub fn offsets(&self, access: AccessId) -> Option<[i128; 2]> {
        self.offsets[access.equation.index()][access.position]
    }
}

/// Whether an instance that passes its guards surely evaluates `key`, or a guard of its own does.
fn is_evaluated(program: &Program, id: EquationId, key: ExprId) -> bool {
    let masks = program[id].guards.iter().filter(|guard| guard.set.is_none()).map(|guard| guard.condition);
    let roots = masks.chain(program[id].action.roots(&program.exprs)).collect_vec();
    let reaches = program.reaches(&roots);
    let is_sure = |id: ExprId| reaches.iter().any(|(own, it)| *own == id && it.certain && it.condition.is_none());
    let can_fail = |id: &ExprId| {
        matches!(program.exprs[*id], Node::Load(..)) || program.exprs.may_divide_by_zero(&program.exprs[*id])
    };
    program.exprs.post_order([key]).into_iter().filter(can_fail).all(is_sure)
}
