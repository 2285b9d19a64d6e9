//! Between integer expressions and affine forms.

use crate::{Affine, Atom, BinaryOp, ExprId, Exprs, Node, Type, UnaryOp};
use rustc_hash::FxHashMap;

/// An expression of more nodes is converted through a table, which does shared parts once and needs no recursion.
const FEW_STEPS: usize = 32;

impl Affine {
    /// Whether analysis can take this form as exact: past these sizes, 64-bit wrapping would show at ordinary indices.
    /// The count of atoms keeps shared floor divisions from growing into a huge tree.
    pub fn is_modest(&self) -> bool {
        fn atoms(form: &Affine) -> usize {
            let inside = |atom: &Atom| if let Atom::Floor(floor) = atom { atoms(&floor.0) } else { 0 };
            form.terms().iter().map(|term| 1 + inside(&term.0)).sum()
        }
        self.largest_coefficient() <= 1 << 20 && self.offset().abs() <= 1 << 56 && atoms(self) <= 64
    }

    /// `a op b`, if that is affine and [modest](Affine::is_modest).
    pub fn combine(op: BinaryOp, a: &Self, b: &Self) -> Option<Self> {
        let divisor = || b.as_constant().filter(|&divisor| divisor != 0);
        let form = match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => b.as_constant().map(|c| a * c).or_else(|| a.as_constant().map(|c| b * c))?,
            BinaryOp::FloorDiv => a.floor_div(divisor()?),
            BinaryOp::Mod => a.modulo(divisor()?),
            _ => return None,
        };
        form.is_modest().then_some(form)
    }
}

impl Exprs {
    /// The affine form of an integer expression, if it has a [modest](Affine::is_modest) one.
    pub fn affine(&self, root: ExprId) -> Option<Affine> {
        let mut steps = FEW_STEPS;
        let form = self.affine_of_tree(root, &mut steps);
        if steps > 0 {
            return form;
        }
        let mut forms = FxHashMap::<ExprId, Affine>::default();
        for id in self.post_order([root]) {
            let form = self.affine_node(id, |operand| Some(forms[&operand].clone()))?;
            forms.insert(id, form);
        }
        forms.remove(&root)
    }

    /// The same with no table, for an expression that takes fewer than `steps` if its shared parts count each time.
    fn affine_of_tree(&self, id: ExprId, steps: &mut usize) -> Option<Affine> {
        *steps = steps.checked_sub(1)?;
        self.affine_node(id, |operand| self.affine_of_tree(operand, steps))
    }

    fn affine_node(&self, id: ExprId, mut operand: impl FnMut(ExprId) -> Option<Affine>) -> Option<Affine> {
        match self[id] {
            Node::Int(value) => Some(Affine::constant(value.into())).filter(Affine::is_modest),
            Node::Var(symbol) if self.ty(id) == Type::I64 => Some(symbol.into()),
            Node::Unary(UnaryOp::Neg, a) => Some(-operand(a)?),
            Node::Binary(op, a, b) => Affine::combine(op, &operand(a)?, &operand(b)?),
            _ => None,
        }
    }

    /// An expression for `form`. Coefficients wrap to 64 bits, as the language's arithmetic does.
    pub fn from_affine(&mut self, form: &Affine) -> ExprId {
        // `e - d*(e//d)` is what `e % d` became.
        for (atom, coefficient) in form.terms() {
            if let Atom::Floor(floor) = atom
                && coefficient % floor.1 == 0
                && let times = -coefficient / floor.1
                && let rest = form - floor.0.modulo(floor.1) * times
                && rest.terms().len() + 1 < form.terms().len()
            {
                let (dividend, divisor) = (self.from_affine(&floor.0), self.int(floor.1 as i64));
                let (sum, remainder) = (self.from_affine(&rest), self.binary(BinaryOp::Mod, dividend, divisor));
                return self.add_multiple(sum, times, remainder);
            }
        }
        let [positive, negative] = [1, -1].map(|sign| form.terms().iter().filter(move |term| term.1.signum() == sign));
        let leading = if positive.clone().next().is_none() { form.offset() } else { 0 };
        let mut sum = self.int(leading as i64);
        for (atom, coefficient) in positive.chain(negative) {
            let factor = match atom {
                Atom::Symbol(symbol) => self.var(*symbol, Type::I64),
                Atom::Floor(floor) => {
                    let (dividend, divisor) = (self.from_affine(&floor.0), self.int(floor.1 as i64));
                    self.binary(BinaryOp::FloorDiv, dividend, divisor)
                }
            };
            sum = self.add_multiple(sum, *coefficient, factor);
        }
        let one = self.int(1);
        self.add_multiple(sum, form.offset() - leading, one)
    }

    /// `sum + times*term` for integers, written with a minus where `times` is negative.
    pub fn add_multiple(&mut self, sum: ExprId, times: i128, term: ExprId) -> ExprId {
        if times == 0 {
            return sum;
        }
        let magnitude = self.int(times.abs() as i64);
        let product = self.binary(BinaryOp::Mul, magnitude, term);
        match (times < 0, &self[sum]) {
            (true, Node::Int(0)) => self.unary(UnaryOp::Neg, product),
            (true, _) => self.binary(BinaryOp::Sub, sum, product),
            (false, _) => self.binary(BinaryOp::Add, sum, product),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Affine, BinaryOp, Exprs, Node, Symbol};

    #[test]
    fn forms_survive_the_round_trip() {
        let (i, n) = (Affine::from(Symbol::Index(0)), Affine::from(Symbol::Param(0)));
        let mut exprs = Exprs::new();
        for form in [-&i + 3, (&i - &n).modulo(3) * 2 + &n, (&n + 3).floor_div(4) - 1, Affine::constant(-2)] {
            let id = exprs.from_affine(&form);
            assert_eq!(exprs.affine(id), Some(form));
        }
        let slot = exprs.from_affine(&(&i + 1).modulo(3));
        assert!(matches!(exprs[slot], Node::Binary(BinaryOp::Mod, ..)));
    }
}
