//! A rank's block as parameters of its program, all of which follow from its place on the process grid.
//!
//! Along `x` the rank owns `x.lower..x.upper`, where the ranks at the ends have no outer limit to speak of. A loop
//! `x in 1..n` becomes `x in a..b`, with `a = max(1, x.lo)` a parameter of its own. The loop is then a plain box again,
//! as flop reduction and tiling want it, and the context tells the solver how such parameters compare.

use crate::dimension::{Dimension, Place};
use crate::grid::{Grid, arrays};
use crate::subscript::range;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, BinaryOp, ExprId, Symbol, Type};
use pleach_kernel::{Argument, Diagnostic, Span};
use pleach_scope::ranks::Cut;
use pleach_scope::{Param, Program, Requirement};
use pleach_space::{Conjunction, Constraint, Relation, Set};

/// What stands in for infinity. Split axes must lie well inside.
pub const FAR: i128 = 1 << 44;
/// By side: the operator that picks the inner of two bounds, and the sign of a step outward.
pub const SIDES: [(BinaryOp, i128); 2] = [(BinaryOp::Max, -1), (BinaryOp::Min, 1)];

/// The parameters of one cut.
pub struct Edges {
    pub cut: Cut,
    /// The first index that the rank owns, and the one after the last.
    pub owned: [Symbol; 2],
    /// The same within the core.
    pub core: [Symbol; 2],
    /// The same within the places of all instances. Only these may bound loops: a loop that several equations share can
    /// have nothing but the edge for its bound.
    pub used: [Symbol; 2],
}

impl Edges {
    /// What the rank owns of an array. One that wraps has ghosts past the ends of the core.
    pub fn own(&self, wraps: bool) -> [Symbol; 2] {
        if wraps { self.core } else { self.owned }
    }
}

/// A rank's program in the making.
pub struct Block {
    pub program: Program,
    pub edges: Vec<Edges>,
    /// The inner one of an edge, on a side, and a form.
    bounds: IndexMap<(Symbol, usize, Affine), Symbol>,
}

impl Block {
    /// A copy of the global program with the parameters of each cut.
    pub fn new(grid: Grid) -> Self {
        let mut block = Self { program: grid.program.clone(), edges: Vec::new(), bounds: IndexMap::new() };
        block.require_lengths();
        block.edges = grid.dimensions.iter().map(|dimension| block.cut(grid.program, dimension)).collect();
        block
    }

    /// Adds a scalar argument that the run time passes.
    pub fn argument(&mut self, name: String) -> Symbol {
        self.program.arguments.push(Argument::Scalar(self.program.params.len()));
        self.program.params.push(Param { name, ty: Type::I64, derived: None });
        Symbol::Param(self.program.params.len() as u32 - 1)
    }

    pub fn expr(&mut self, form: impl Into<Affine>) -> ExprId {
        self.program.exprs.from_affine(&form.into())
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.program.exprs.binary(op, a, b)
    }

    /// `a op constant`.
    pub fn by(&mut self, op: BinaryOp, a: ExprId, constant: i128) -> ExprId {
        let constant = self.expr(constant);
        self.binary(op, a, constant)
    }

    /// The parameter with this value.
    pub fn size(&mut self, name: String, value: ExprId) -> Symbol {
        let known = self.program.params.iter().position(|param| param.derived == Some(value));
        known.map_or_else(|| self.program.add_size(name, value), |number| Symbol::Param(number as u32))
    }

    fn require(&mut self, violated: Set, span: Span, message: String, remedy: &str) {
        self.program.requirements.push(Requirement { violated, diagnostic: Diagnostic::new(span, message, remedy) });
    }

    /// The lengths that a rank holds are never negative, so the declared ones are tested apart.
    fn require_lengths(&mut self) {
        let others = std::mem::take(&mut self.program.requirements);
        let program = &self.program;
        let axes = arrays(program).take(program.declared_arrays);
        let axes = axes.flat_map(|array| (0..program[array].axes.len()).map(move |axis| (array, axis)));
        let lengths =
            axes.filter_map(|(array, axis)| range(program, array, axis).map(|(lo, hi)| (hi - lo, array, axis)));
        for (length, array, axis) in lengths.unique_by(|it| it.0.clone()).collect_vec() {
            let message = format!("axis {axis} of `{}` has a negative length", self.program[array].name);
            self.require(Constraint::less(length, 0).into(), self.program[array].span, message, "pass larger sizes");
        }
        self.program.requirements.extend(others);
    }

    /// Shares out the core evenly, the longer blocks first.
    fn cut(&mut self, global: &Program, dimension: &Dimension) -> Edges {
        let (name, (lo, hi)) = (&dimension.name, &dimension.core);
        let [parts, part] = ["parts", "part"].map(|suffix| self.argument(format!("{name}.{suffix}")));
        let [length, zero, count, start] = [hi - lo, 0.into(), parts.into(), lo.clone()].map(|form| self.expr(form));
        let length = self.binary(BinaryOp::Max, length, zero);
        let [each, more] = [BinaryOp::FloorDiv, BinaryOp::Mod].map(|op| self.binary(op, length, count));
        let ends = self.outermost(global, dimension);
        let mut edge = |side: usize, names: [&str; 3]| {
            let before = self.expr(Affine::from(part) + side as i128);
            let (even, extra) = (self.binary(BinaryOp::Mul, each, before), self.binary(BinaryOp::Min, before, more));
            let index = self.program.exprs.fold(BinaryOp::Add, [start, even, extra]).expect("there are terms");
            let core = self.size(format!("{name}.{}", names[0]), index);
            let is_end = self.binary(BinaryOp::Eq, before, [zero, count][side]);
            let (far, near) = (self.expr(SIDES[side].1 * FAR), self.expr(core));
            let [owned, used] =
                [far, ends[side].unwrap_or(far)].map(|end| self.program.exprs.select(is_end, end, near));
            (core, self.size(format!("{name}.{}", names[1]), owned), self.size(format!("{name}.{}", names[2]), used))
        };
        let (below, above) = (edge(0, ["first", "lower", "lo"]), edge(1, ["end", "upper", "hi"]));
        let is_far =
            [lo, hi].into_iter().flat_map(|end| [Constraint::less(FAR / 2, end), Constraint::less(end, -FAR / 2)]);
        let (is_far, message) = (
            is_far.map(|it| Conjunction::universe().with(it)).collect(),
            format!("`{name}` goes too far from 0 to be split"),
        );
        self.require(is_far, Span::default(), message, "keep its magnitude below 2^43");
        let cut = Cut { name: name.clone(), parts, part, length };
        Edges { cut, owned: [below.1, above.1], core: [below.0, above.0], used: [below.2, above.2] }
    }

    /// An index before all places along a dimension and one after, unless data bound some loop along it.
    fn outermost(&mut self, global: &Program, dimension: &Dimension) -> [Option<ExprId>; 2] {
        let places = global.equation_ids().filter_map(|id| match dimension.place(id) {
            Place::At(place) => Some((id, place)),
            _ => None,
        });
        let ranges =
            places.unique_by(|&(id, place)| (&global[id].domain, place)).map(|(id, place)| global[id].ranges_of(place));
        let Some(ranges) = ranges.collect::<Option<Vec<_>>>() else { return [None; 2] };
        let ranges = ranges.into_iter().flatten().map(|(first, last)| [first, last + 1]);
        let ranges = ranges.chain([dimension.core.clone().into()]).collect_vec();
        [0, 1].map(|side| {
            let ends = ranges.iter().map(|range| &range[side]).unique().map(|end| self.expr(end)).collect_vec();
            self.program.exprs.fold(SIDES[1 - side].0, ends)
        })
    }

    /// Whether every block along a cut has at least this many indices, or needs no neighbour.
    pub fn fits(&mut self, cut: usize, is_periodic: bool, least: i128) -> ExprId {
        let Cut { parts, length, .. } = self.edges[cut].cut;
        let [parts, least, alone] =
            [parts.into(), least.into(), Affine::from(i128::from(!is_periodic))].map(|it| self.expr(it));
        let each = self.binary(BinaryOp::FloorDiv, length, parts);
        let (is_alone, is_long) = (self.binary(BinaryOp::Le, parts, alone), self.binary(BinaryOp::Ge, each, least));
        self.binary(BinaryOp::Or, is_alone, is_long)
    }

    /// Refuses the process grids whose blocks along a cut are shorter.
    pub fn require_fit(&mut self, cut: usize, dimension: &Dimension, least: i128) {
        let (name, fits) = (&dimension.name, self.fits(cut, dimension.is_periodic(), least));
        let fits = self.program.exprs.cast(Type::I64, fits);
        let fits = self.size(format!("{name}.fits"), fits);
        let needs = if least == 1 { "an index".into() } else { format!("{least} indices, for its neighbours' halos") };
        let message = format!("the grid is too small for the split: each block along `{name}` needs {needs}");
        self.require(
            Constraint::less(fits, 1).into(),
            Span::default(),
            message,
            "use fewer ranks along it, or a larger grid",
        );
    }

    fn stem(&self, edge: Symbol) -> String {
        self.program.param_name(edge).split('.').next().unwrap_or_default().into()
    }

    /// The inner one of `edge` and `form`.
    fn bound(&mut self, edge: Symbol, side: usize, form: Affine) -> Symbol {
        if let Some(&known) = self.bounds.get(&(edge, side, form.clone())) {
            return known;
        }
        let (op, outward) = SIDES[side];
        let (a, b) = (self.expr(&form), self.expr(edge));
        let (name, value) =
            (format!("{}.{}{}", self.stem(edge), ["from", "to"][side], self.bounds.len()), self.binary(op, a, b));
        let bound = self.size(name, value);
        self.program.context.add(Constraint::at_most(0, (&form - bound) * outward));
        for ((_, _, other), &known) in self.bounds.iter().filter(|it| (it.0.0, it.0.1) == (edge, side)) {
            if let Some(gap) = (&form - other).as_constant() {
                let apart = Affine::from(bound) - known;
                self.program
                    .context
                    .extend([Constraint::at_most(gap.min(0), &apart), Constraint::at_most(apart, gap.max(0))]);
            }
        }
        self.bounds.insert((edge, side, form), bound);
        bound
    }

    /// The points of `piece` whose `place` lies at most `widths` past `edges`. A bound of an index that `is_free`
    /// makes way for one that holds both.
    pub fn restrict(
        &mut self,
        mut piece: Conjunction,
        place: &Affine,
        (edges, widths): ([Symbol; 2], [i128; 2]),
        is_free: impl Fn(Symbol) -> bool,
    ) -> Conjunction {
        for (side, (_, outward)) in SIDES.into_iter().enumerate() {
            // Inside, `room(edge)` is not negative.
            let room = |edge: Affine| (edge - place) * outward + widths[side] - side as i128;
            let edge_of = |it: &Constraint| (it.form() - room(0.into())) * outward;
            let is_like = |it: &&Constraint| {
                it.relation() != Relation::Zero
                    && place.mentions(|symbol| !symbol.is_param())
                    && !place.mentions(|symbol| !symbol.is_param() && !is_free(symbol))
                    && !edge_of(it).mentions(|symbol| !symbol.is_param())
            };
            let edge = match piece.constraints().iter().filter(is_like).cloned().exactly_one() {
                Ok(own) => {
                    piece = piece.filtered(|form| form != own.form());
                    self.bound(edges[side], side, edge_of(&own))
                }
                Err(_) => edges[side],
            };
            piece.add(Constraint::at_most(0, room(edge.into())));
        }
        piece
    }
}
