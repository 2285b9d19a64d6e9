//! Flop reduction by factoring: float sums are viewed as rational sums of products, and common factors pulled out.
//!
//! ```text
//! 4/3*u[x-1]/h**2 + 4/3*u[x+1]/h**2 - 5/2*u[x]/h**2     =>     (5/2/h**2)*(8/15*(u[x-1] + u[x+1]) - u[x])
//! ```
//!
//! Factors that are fixed for the whole call gather into one, which lowering hoists, and a division by them becomes a
//! product with the reciprocal. Nothing cancels: `x - x`, `0*x` and `x/x` stay, so that NaN and infinity propagate.

use crate::tighten::tighten;
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{BinaryOp, ExprId, ExprMap, Exprs, Node, Rational, Type, UnaryOp};
use pleach_scope::{Action, Program};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// A product with more factors stays in pieces, so that shared products are not copied without end.
const MOST_FACTORS: usize = 8;
/// Factors are pulled out at most this many levels deep.
const MOST_NESTING: usize = 8;
/// A summand of more sums is not grouped with others.
const MOST_HOMES: usize = 8;

/// Factors the right side of every assignment. The accesses stay as they are.
pub fn reduce_flops(program: &mut Program) {
    let mut values = program
        .equations
        .iter_mut()
        .filter_map(|equation| if let Action::Assign { value, .. } = &mut equation.action { Some(value) } else { None })
        .collect_vec();
    let fixed = &mut Fixed::default();
    let factored = factor(&mut program.exprs, fixed, &values.iter().map(|value| **value).collect_vec());
    let factored = tighten(&mut program.exprs, fixed, &factored);
    values.iter_mut().zip(factored).for_each(|(value, new)| **value = new);
}

/// Whether each expression, by id, is made of parameters and constants alone.
#[derive(Default)]
pub(crate) struct Fixed(Vec<bool>);

impl Fixed {
    /// Whether `id` is.
    pub fn holds(&mut self, exprs: &Exprs, id: ExprId) -> bool {
        for next in (self.0.len()..=id.index()).map(ExprId::new) {
            self.0.push(match &exprs[next] {
                Node::Load(..) => false,
                Node::Var(symbol) => symbol.is_param(),
                node => node.operands().iter().all(|operand| self.0[operand.index()]),
            });
        }
        self.0[id.index()]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Factor {
    base: ExprId,
    divides: bool,
}

#[derive(Clone)]
struct Term {
    coefficient: Rational,
    factors: SmallVec<[Factor; 4]>,
}

impl From<ExprId> for Term {
    fn from(base: ExprId) -> Self {
        Self { coefficient: 1.into(), factors: [Factor { base, divides: false }].into_iter().collect() }
    }
}

impl Term {
    fn negated_if(self, minus: bool) -> Self {
        if minus { Self { coefficient: -&self.coefficient, ..self } } else { self }
    }
}

/// An operand of a sum, and whether it is subtracted.
pub(crate) type Summand = (ExprId, bool);

type Homes = SmallVec<[Summand; 2]>;

struct Factorizer<'a> {
    exprs: &'a mut Exprs,
    /// How many nodes and roots use each source node.
    uses: ExprMap<usize>,
    /// What each source node has become. Products and sums are built only on demand.
    built: ExprMap<ExprId>,
    /// The view of each source product, constant and whole sum as one term.
    products: ExprMap<Term>,
    /// The summands of each whole sum, and whether each is subtracted.
    summands: ExprMap<Vec<Summand>>,
    /// For a summand of several sums, those sums, with its sign in each against that in the first.
    homes: ExprMap<Homes>,
    fixed: &'a mut Fixed,
}

fn factor(exprs: &mut Exprs, fixed: &mut Fixed, roots: &[ExprId]) -> Vec<ExprId> {
    let order = exprs.post_order(roots.iter().copied());
    let mut uses = ExprMap::default();
    let mut summed = ExprMap::default();
    for &id in &order {
        for operand in exprs[id].operands() {
            *uses.entry(operand).or_default() += 1;
            summed.insert(operand, is_sum(exprs, id));
        }
    }
    roots.iter().for_each(|&root| *uses.entry(root).or_default() += 2);
    let is_inner = |id| is_sum(exprs, id) && uses[&id] == 1 && summed[&id];
    let order = order.into_iter().filter(|&id| !is_inner(id)).collect_vec();
    let (mut sums, mut homes) = (ExprMap::default(), ExprMap::<Homes>::default());
    for &id in order.iter().filter(|&&id| is_sum(exprs, id)) {
        let all = summands(exprs, id, is_inner);
        for &(summand, minus) in all.iter().filter(|summand| (2..=MOST_HOMES).contains(&uses[&summand.0])) {
            homes.entry(summand).or_default().push((id, minus));
        }
        sums.insert(id, all);
    }
    homes.retain(|summand, homes| homes.len() == uses[summand] && homes.iter().map(|home| home.0).all_unique());
    let (built, products) = Default::default();
    let mut state = Factorizer { exprs, uses, built, products, summands: sums, homes, fixed };
    order.into_iter().for_each(|id| state.visit(id));
    roots.iter().map(|&root| state.value(root)).collect()
}

/// Whether the operands of `id` stay as they are. A load then remains the access that the analysis knows, and `floor(x/h)`
/// is the same whole number in a value as in a subscript or a condition.
pub(crate) fn is_verbatim(exprs: &Exprs, id: ExprId) -> bool {
    match exprs[id] {
        Node::Load(..) | Node::Binary(BinaryOp::Fmod, ..) => true,
        Node::Unary(op, _) => op.is_rounding(),
        Node::Cast(ty, _) => !ty.is_float(),
        _ => false,
    }
}

pub(crate) fn is_sum(exprs: &Exprs, id: ExprId) -> bool {
    exprs.ty(id).is_float() && matches!(exprs[id], Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
}

/// The operands of the sum `root` and of the sums in it that `is_inner` picks, from the left.
pub(crate) fn summands(exprs: &Exprs, root: ExprId, is_inner: impl Fn(ExprId) -> bool) -> Vec<Summand> {
    let (mut summands, mut stack) = (Vec::new(), vec![(root, false)]);
    while let Some((id, minus)) = stack.pop() {
        match exprs[id] {
            Node::Binary(op, a, b) if id == root || is_inner(id) => {
                stack.extend([(b, minus != (op == BinaryOp::Sub)), (a, minus)]);
            }
            _ => summands.push((id, minus)),
        }
    }
    summands
}

/// Whether a coefficient keeps its precision in `ty`, with room to spare, and stays cheap to compute with.
fn is_tame(coefficient: &Rational, ty: Type) -> bool {
    coefficient.bits() < 512 && (1e-12..1e12).contains(&coefficient.rounded(ty).abs())
}

impl Factorizer<'_> {
    fn visit(&mut self, id: ExprId) {
        let ty = self.exprs.ty(id);
        if let Some(summands) = self.summands.remove(&id) {
            let terms = self.terms(summands, ty);
            let sum = self.sum(terms, ty, 0);
            self.products.insert(id, sum);
        } else if let Some(term) = self.as_product(id) {
            self.products.insert(id, term);
        } else {
            let operands = if is_verbatim(self.exprs, id) { SmallVec::new() } else { self.exprs[id].operands() };
            let new: SmallVec<[ExprId; 4]> = operands.iter().map(|&operand| self.value(operand)).collect();
            let rebuilt = if new == operands { id } else { self.exprs.with_operands(id, &new) };
            self.built.insert(id, rebuilt);
        }
    }

    fn value(&mut self, id: ExprId) -> ExprId {
        if let Some(&built) = self.built.get(&id) {
            return built;
        }
        let built = self.product(&self.products[&id].clone(), self.exprs.ty(id));
        self.built.insert(id, built);
        built
    }

    /// Whether `id` is a product that costs more than a multiplication to repeat.
    fn is_costly(&mut self, id: ExprId) -> bool {
        let factors = self.products.get(&id).map(|term| term.factors.clone()).unwrap_or_default();
        let varying: SmallVec<[Factor; 4]> = factors.into_iter().filter(|factor| !self.is_fixed(factor.base)).collect();
        varying.len() > 1 || varying.iter().any(|factor| factor.divides)
    }

    /// The view of `id` as one term. A costly product that is shared stays whole.
    fn term(&mut self, id: ExprId) -> Term {
        let term = self.products.get(&id).filter(|term| term.factors.len() <= MOST_FACTORS).cloned();
        term.filter(|_| self.uses[&id] == 1 || !self.is_costly(id)).unwrap_or_else(|| self.value(id).into())
    }

    fn as_product(&mut self, id: ExprId) -> Option<Term> {
        let ty = self.exprs.ty(id);
        let term = match self.exprs[id].clone() {
            _ if !ty.is_float() => return None,
            Node::Real(coefficient) => Term { coefficient, factors: SmallVec::new() },
            Node::Unary(UnaryOp::Neg, a) => self.term(a).negated_if(true),
            Node::Binary(op @ (BinaryOp::Mul | BinaryOp::Div), a, b) => {
                let (mut left, mut right) = (self.term(a), self.term(b));
                if op == BinaryOp::Div {
                    // A divisor stays one factor, so that it costs one division.
                    right = if right.factors.is_empty() { right } else { self.value(b).into() };
                    right.coefficient = right.coefficient.recip()?;
                    right.factors.iter_mut().for_each(|factor| factor.divides = true);
                }
                left.factors.extend(right.factors);
                Term { coefficient: &left.coefficient * &right.coefficient, factors: left.factors }
            }
            _ => return None,
        };
        is_tame(&term.coefficient, ty).then_some(term)
    }

    /// The terms of a sum. Costly products that all stand in the same sums, and nowhere else, are factored apart from
    /// the rest, so that each of those sums gets the same node for them.
    fn terms(&mut self, summands: Vec<Summand>, ty: Type) -> Vec<Term> {
        let (mut terms, mut common) = (Vec::new(), IndexMap::<Homes, Vec<Summand>, FxBuildHasher>::default());
        for (id, minus) in summands {
            match self.homes.get(&id).cloned().filter(|_| self.is_costly(id)) {
                Some(homes) => {
                    let signs = homes.iter().map(|&(sum, other)| (sum, other != homes[0].1)).collect();
                    common.entry(signs).or_default().push((id, minus));
                }
                None => terms.push(self.term(id).negated_if(minus)),
            }
        }
        for mut group in common.into_values() {
            group.sort();
            let inner = group.iter().map(|&(id, minus)| self.products[&id].clone().negated_if(minus != group[0].1));
            let sum = self.sum(inner.collect(), ty, 0);
            terms.push(Term::from(self.product(&sum, ty)).negated_if(group[0].1));
        }
        terms
    }

    fn is_fixed(&mut self, id: ExprId) -> bool {
        self.fixed.holds(self.exprs, id)
    }

    /// A sum as one term: first factors are pulled out of the terms that share them, then coefficients.
    fn sum(&mut self, terms: Vec<Term>, ty: Type, nesting: usize) -> Term {
        let terms = if nesting == 0 { self.merge_like_terms(terms, ty) } else { terms };
        let terms = if nesting < MOST_NESTING { self.pull_factors(terms, ty, nesting) } else { terms };
        let mut by_size = IndexMap::<Rational, Vec<Term>, FxBuildHasher>::default();
        let mut groups = Vec::new();
        for term in terms {
            // A fixed factor takes in the coefficient for free.
            match term.factors.iter().map(|factor| self.is_fixed(factor.base)).all_equal() {
                true => by_size.entry(term.coefficient.abs()).or_default().push(term),
                false => groups.push(term),
            }
        }
        for (size, mut terms) in by_size {
            if terms.len() > 1 && !size.is_one() {
                terms.iter_mut().for_each(|term| term.coefficient = sign(term.coefficient.is_negative()));
                let sum = self.add(terms, ty);
                groups.push(Term { coefficient: &size * &sum.coefficient, ..sum });
            } else {
                groups.extend(terms);
            }
        }
        let Some(scale) = self.spare_weight(&groups, ty) else { return self.add(groups, ty) };
        let inverse = scale.recip().expect("it is tame");
        groups.iter_mut().for_each(|term| term.coefficient = &term.coefficient * &inverse);
        let sum = self.add(groups, ty);
        Term { coefficient: &scale * &sum.coefficient, ..sum }
    }

    /// The greatest weight of a sum whose every term has one. Pulled out, it merges with the sum's own factor or with
    /// the addition around it, which saves a multiplication: `k*(a*x + b*y)` is `(k*a)*(x + b/a*y)`.
    fn spare_weight(&mut self, terms: &[Term], ty: Type) -> Option<Rational> {
        let mut is_weighted = |term: &Term| {
            !term.coefficient.abs().is_one()
                && !term.factors.is_empty()
                && term.factors.iter().all(|factor| !self.is_fixed(factor.base))
        };
        (terms.len() > 1 && terms.iter().all(&mut is_weighted)).then_some(())?;
        let weights = terms.iter().map(|term| term.coefficient.abs());
        let scale = weights.max_by(|a, b| a.rounded(ty).total_cmp(&b.rounded(ty)))?;
        let inverse = scale.recip()?;
        let ratios = terms.iter().map(|term| &term.coefficient * &inverse).collect_vec();
        // `3*x + 2*y` is exact for small whole numbers, and stays so.
        let is_exact = |weight: &Rational| Rational::from_float(weight.rounded(ty)).as_ref() == Some(weight);
        let spoils = terms.iter().all(|term| is_exact(&term.coefficient)) && !ratios.iter().all(is_exact);
        (!spoils && ratios.iter().all(|ratio| is_tame(ratio, ty))).then_some(scale)
    }

    /// Terms of one sign that differ only in fixed factors become one, as those of the centre of a Laplacian do.
    fn merge_like_terms(&mut self, terms: Vec<Term>, ty: Type) -> Vec<Term> {
        let mut alike = IndexMap::<_, Vec<Term>, FxBuildHasher>::default();
        for (position, term) in terms.into_iter().enumerate() {
            let only = term.factors.iter().copied().filter(|factor| !self.is_fixed(factor.base)).exactly_one();
            let kind = only.map(|factor| (factor, term.coefficient.is_negative())).map_err(|_| position);
            alike.entry(kind).or_default().push(term);
        }
        let merged = |(kind, mut terms): (Result<(Factor, bool), _>, Vec<Term>)| match kind {
            Ok((factor, _)) if terms.len() > 1 => {
                terms.iter_mut().for_each(|term| term.factors.retain(|other| *other != factor));
                let (numbers, mut terms): (Vec<_>, Vec<_>) = terms.into_iter().partition(|it| it.factors.is_empty());
                terms.extend(
                    numbers.into_iter().reduce(|a, b| Term { coefficient: &a.coefficient + &b.coefficient, ..a }),
                );
                let mut merged = self.sum(terms, ty, 1);
                merged.factors.push(factor);
                merged
            }
            _ => terms.remove(0),
        };
        alike.into_iter().map(merged).collect()
    }

    /// Greedily, the factor that most terms share first, and a fixed one before a varying one.
    fn pull_factors(&mut self, terms: Vec<Term>, ty: Type, nesting: usize) -> Vec<Term> {
        let mut holders = IndexMap::<(Factor, bool), Vec<usize>, FxBuildHasher>::default();
        for (position, term) in terms.iter().enumerate() {
            let varying = term.factors.iter().filter(|factor| !self.is_fixed(factor.base)).count();
            for &factor in term.factors.iter().sorted().dedup() {
                // `2*x - x` is NaN at infinity, so like terms merge only if their signs agree.
                let apart = varying == 1 && !self.is_fixed(factor.base) && term.coefficient.is_negative();
                holders.entry((factor, apart)).or_default().push(position);
            }
        }
        holders.retain(|_, positions| positions.len() > 1);
        holders
            .sort_by_cached_key(|(factor, _), positions| (usize::MAX - positions.len(), !self.is_fixed(factor.base)));
        let mut terms = terms.into_iter().map(Some).collect_vec();
        for ((factor, _), mut positions) in holders {
            positions.retain(|&position| terms[position].is_some());
            if positions.len() > 1 {
                let mut rest = positions.iter().filter_map(|&position| terms[position].take()).collect_vec();
                for term in &mut rest {
                    term.factors.remove(term.factors.iter().position(|&other| other == factor).expect("a holder"));
                }
                let mut pulled = self.sum(rest, ty, nesting + 1);
                pulled.factors.push(factor);
                terms.push(Some(pulled));
            }
        }
        terms.into_iter().flatten().collect()
    }

    /// Adds terms in an order that depends on them alone, so that equal sums become one node: fixed terms first, and a
    /// positive one in the lead.
    fn add(&mut self, mut terms: Vec<Term>, ty: Type) -> Term {
        if terms.len() == 1 {
            return terms.remove(0);
        }
        let negated = terms.iter().all(|term| term.coefficient.is_negative());
        let mut parts = Vec::new();
        for term in terms {
            let minus = term.coefficient.is_negative() != negated;
            let id = self.product(&Term { coefficient: term.coefficient.abs(), ..term }, ty);
            parts.push((!self.is_fixed(id), minus, id));
        }
        parts.sort();
        let lead = parts.iter().position(|part| !part.1).expect("some term is positive");
        let first = parts.remove(lead).2;
        let op = |minus| if minus { BinaryOp::Sub } else { BinaryOp::Add };
        let base = parts.into_iter().fold(first, |sum, (_, minus, id)| self.exprs.binary(op(minus), sum, id));
        Term::from(base).negated_if(negated)
    }

    /// The coefficient and the fixed factors as one value, times the varying factors in source order. That value goes to
    /// a load if there is one, which is ready soonest and is the likeliest to be scaled alike elsewhere.
    fn product(&mut self, term: &Term, ty: Type) -> ExprId {
        let (fixed, mut varying): (Vec<Factor>, Vec<Factor>) = term.factors.iter().partition(|f| self.is_fixed(f.base));
        let load = varying.iter().position(|it| !it.divides && matches!(self.exprs[it.base], Node::Load(..)));
        if let Some(load) = load.filter(|_| !fixed.is_empty()) {
            varying[..=load].rotate_right(1);
        }
        let negate = fixed.is_empty() && !varying.is_empty() && (-&term.coefficient).is_one();
        let mut value = (!term.coefficient.is_one() && !negate).then(|| self.exprs.real(term.coefficient.clone(), ty));
        let lead = varying.iter().position(|factor| !factor.divides).filter(|_| value.is_none() && fixed.is_empty());
        let rest = varying.iter().enumerate().filter(|(position, _)| Some(*position) != lead).map(|(_, f)| f);
        for factor in fixed.iter().chain(lead.map(|position| &varying[position])).chain(rest) {
            value = Some(match (value, factor.divides) {
                (None, false) => factor.base,
                (Some(value), false) => self.exprs.binary(BinaryOp::Mul, value, factor.base),
                (value, true) => {
                    let dividend = value.unwrap_or_else(|| self.exprs.real(1.into(), ty));
                    self.exprs.binary(BinaryOp::Div, dividend, factor.base)
                }
            });
        }
        let value = value.unwrap_or_else(|| self.exprs.real(1.into(), ty));
        if negate { self.exprs.unary(UnaryOp::Neg, value) } else { value }
    }
}

fn sign(negative: bool) -> Rational {
    Rational::from(if negative { -1 } else { 1 })
}
