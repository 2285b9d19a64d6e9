//! Matches the subexpressions of a sweep modulo constant shifts, and says what each costs.
//!
//! `a[x, y]*b[x+1, y]` and `b[x+1, y-2]*a[x, y-2]` have one shape, at the anchors `(0, 0)` and `(0, -2)`. A shape is an
//! operator and its parts, each a shape at an offset from the anchor, so one pass from the leaves up finds them all.
//! Short sums and products match in any order and grouping. These are the aliases of Luporini et al., "Architecture and
//! performance of Devito, a system for automated stencil computation", 2020.

use crate::sweep::{Dimensions, MOST_DIMENSIONS, Sweep};
use indexmap::IndexMap;
use pleach_expr::{ArrayId, BinaryOp, ExprId, Exprs, Node, Type, UnaryOp};
use pleach_scope::{Access, Program};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::array;

/// What one more array to stream through memory is worth, in additions for each point.
pub(crate) const STREAM: u64 = 10;
const DIVISION: u64 = 7;
const SQUARE_ROOT: u64 = 20;
const LIBRARY_CALL: u64 = 60;

/// A sum or a product with more parts is one part of the next.
const MOST_PARTS: usize = 8;
/// Points further apart than this are no neighbours: a temp that held both would be mostly waste.
const FURTHEST: i128 = 64;

/// A shift along each dimension of the box; 0 along those that a shape does not vary in.
pub(crate) type Offset = [i16; MOST_DIMENSIONS];

/// A shape at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// The shape's number.
    pub shape: u32,
    /// The dimensions that the value varies in.
    pub dimensions: Dimensions,
    /// The least offset of any index in it.
    pub anchor: Offset,
}

impl Place {
    fn moved(self, by: Offset, sign: i16) -> Self {
        let step = |d: usize| if self.dimensions >> d & 1 == 1 { sign * by[d] } else { 0 };
        Self { anchor: array::from_fn(|d| self.anchor[d] + step(d)), ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operator {
    /// An expression that is the same all over the box.
    Uniform(ExprId),
    Index(usize),
    Load(ArrayId),
    Sum,
    Product,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Select,
    Cast(Type),
}

/// Each part, and whether it is subtracted or divided by.
type Parts = SmallVec<[(Place, bool); 4]>;

/// The subexpressions of a sweep that may be evaluated at any point of the box, by shape.
pub(crate) struct Shapes {
    /// Every subexpression, operands first.
    pub order: Vec<ExprId>,
    places: FxHashMap<ExprId, Place>,
    /// The expressions of each shape.
    shapes: IndexMap<(Operator, Parts), SmallVec<[ExprId; 4]>, FxBuildHasher>,
    innermost: Dimensions,
}

impl Shapes {
    /// Places the subexpressions of `roots` that cannot fail, read only where the sweep surely does, and contain no
    /// leaf or load that `is_barred` picks.
    pub fn new(program: &Program, sweep: &Sweep, roots: &[ExprId], is_barred: impl Fn(&Node) -> bool) -> Self {
        let exprs = &program.exprs;
        let is_plain = |access: &Access| access.is_affine() && access.certain && access.condition.is_none();
        let doubtful: FxHashSet<_> = sweep.accesses(program).filter(|it| !is_plain(it)).map(|it| it.element).collect();
        let (order, innermost) = (exprs.post_order(roots.iter().copied()), 1 << (sweep.ranges.len() - 1));
        let mut all = Self { order: Vec::new(), places: FxHashMap::default(), shapes: IndexMap::default(), innermost };
        for &id in &order {
            if !is_barred(&exprs[id]) && !exprs.may_divide_by_zero(&exprs[id]) && !doubtful.contains(&Some(id)) {
                all.add(exprs, sweep, id);
            }
        }
        Self { order, ..all }
    }

    /// Where an expression stands, unless it must stay where it is.
    pub fn place(&self, id: ExprId) -> Option<Place> {
        self.places.get(&id).copied()
    }

    /// The expressions of each shape. Shapes are numbered in this order.
    pub fn copies(&self) -> impl ExactSizeIterator<Item = &[ExprId]> {
        self.shapes.values().map(|copies| &copies[..])
    }

    /// What a node adds to each point, in additions, once sums are factored and what can is moved out of the inner loop.
    pub fn cost(&self, exprs: &Exprs, id: ExprId) -> u64 {
        let varies = |id| self.place(id).is_none_or(|place| place.dimensions & self.innermost != 0);
        match exprs[id] {
            _ if !varies(id) || !exprs.ty(id).is_float() => 0,
            Node::Unary(UnaryOp::Neg, _) => 0,
            Node::Binary(BinaryOp::Mul, a, b) => u64::from(varies(a) && varies(b)),
            Node::Binary(BinaryOp::Div, _, divisor) => u64::from(varies(divisor)) * DIVISION,
            Node::Unary(UnaryOp::Sqrt, _) => SQUARE_ROOT,
            Node::Unary(op, _) if op == UnaryOp::Abs || op.is_rounding() => 1,
            Node::Unary(..) | Node::Binary(BinaryOp::Pow | BinaryOp::Fmod, ..) => LIBRARY_CALL,
            _ => 1,
        }
    }

    fn add(&mut self, exprs: &Exprs, sweep: &Sweep, id: ExprId) -> Option<()> {
        let mut parts: Parts =
            exprs[id].operands().iter().map(|&it| Some((self.place(it)?, false))).collect::<Option<_>>()?;
        let mut dimensions = parts.iter().fold(0, |all, part| all | part.0.dimensions);
        let mut anchor = array::from_fn(|d| {
            let along = parts.iter().filter(|part| part.0.dimensions >> d & 1 == 1);
            along.map(|part| part.0.anchor[d]).min().unwrap_or(0)
        });
        let operator = if let Some((dimension, offset)) = self.as_index(exprs, sweep, id) {
            (dimensions, anchor) = (1 << dimension, Offset::default());
            anchor[dimension] = (offset.abs() <= FURTHEST).then_some(offset as i16)?;
            Operator::Index(dimension)
        } else if dimensions == 0 {
            Operator::Uniform(id)
        } else {
            self.operator(exprs, id, &parts)?
        };
        match operator {
            Operator::Uniform(_) | Operator::Index(_) => parts.clear(),
            Operator::Sum | Operator::Product => {
                parts[1].1 = matches!(exprs[id], Node::Binary(BinaryOp::Sub | BinaryOp::Div, ..));
                parts = self.flattened(operator, &parts);
            }
            _ => {}
        }
        parts.iter_mut().for_each(|part| part.0 = part.0.moved(anchor, -1));
        let entry = self.shapes.entry((operator, parts));
        self.places.insert(id, Place { shape: entry.index() as u32, dimensions, anchor });
        entry.or_default().push(id);
        Some(())
    }

    fn operator_of(&self, place: Place) -> Operator {
        self.shapes.get_index(place.shape as usize).expect("a place has a shape").0.0
    }

    /// The dimension and the constant, if an expression is their sum.
    fn as_index(&self, exprs: &Exprs, sweep: &Sweep, id: ExprId) -> Option<(usize, i128)> {
        let shifted = |index, by: i128| {
            let place = self.place(index)?;
            let Operator::Index(dimension) = self.operator_of(place) else { return None };
            Some((dimension, i128::from(place.anchor[dimension]) + by))
        };
        match exprs[id] {
            Node::Var(symbol) => sweep.locate(&symbol.into()),
            Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => match (op, &exprs[a], &exprs[b]) {
                (BinaryOp::Add, _, &Node::Int(by)) => shifted(a, by.into()),
                (BinaryOp::Add, &Node::Int(by), _) => shifted(b, by.into()),
                (_, _, &Node::Int(by)) => shifted(a, -i128::from(by)),
                _ => None,
            },
            _ => None,
        }
    }

    /// None for a load that moves in some other way than with the indices.
    fn operator(&self, exprs: &Exprs, id: ExprId, parts: &Parts) -> Option<Operator> {
        let follows = |place| matches!(self.operator_of(place), Operator::Uniform(_) | Operator::Index(_));
        Some(match exprs[id] {
            Node::Load(array, _) => parts.iter().all(|part| follows(part.0)).then_some(Operator::Load(array))?,
            Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..) => Operator::Sum,
            Node::Binary(BinaryOp::Mul | BinaryOp::Div, ..) => Operator::Product,
            Node::Binary(op, ..) => Operator::Binary(op),
            Node::Unary(op, _) => Operator::Unary(op),
            Node::Cast(ty, _) => Operator::Cast(ty),
            _ => Operator::Select,
        })
    }

    /// The parts of a sum or a product, with those of the short ones in it, in an order that no shift changes.
    fn flattened(&self, operator: Operator, parts: &Parts) -> Parts {
        let mut flat = Parts::new();
        for &(place, inverted) in parts {
            match self.shapes.get_index(place.shape as usize) {
                Some(((inner, parts), _)) if *inner == operator && parts.len() <= MOST_PARTS => {
                    flat.extend(parts.iter().map(|part| (part.0.moved(place.anchor, 1), part.1 != inverted)));
                }
                _ => flat.push((place, inverted)),
            }
        }
        flat.sort_unstable();
        flat
    }
}
