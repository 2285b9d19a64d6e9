//! From a syntax tree to a union.
//!
//! A variable of `exists` is a `Symbol::Aux` that is projected out where its scope ends, so `not` only ever meets plain
//! sets. So is the value of a `min` or a `max`: `x = min(a, b)` is `exists m : x = m and m <= a, b and (m = a or m = b)`.

use super::Fault;
use super::grammar::{self, At, Coordinate, Name, Node, Operator, Order, Part, Shape, Term, Text};
use crate::form::{DEEPEST_FLOOR, MOST_TERMS, SMALL, common_factor, map_numbers, tame};
use crate::named::{MOST_NAMES, budget, coordinate};
use crate::solver::Budget;
use crate::{Conjunction, Constraint, Error, GaveUp, Set, Tuple, Union};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};
use num_integer::Integer;
use pleach_expr::{Affine, Symbol};

type Result<T> = std::result::Result<T, Fault>;

pub fn union<const N: usize>(text: &Text) -> Result<Union<N>> {
    let mut reader = Reader { names: IndexMap::new(), demands: Vec::new(), hidden: 0, budget: budget() };
    for (name, at) in text.params.iter().zip(0..) {
        reader.declare(name, Symbol::Param(at).into())?;
    }
    let parts: Vec<_> = text.parts.iter().map(|part| reader.part(part)).try_collect()?;
    Union::new(&text.params.iter().map(|name| name.1).collect_vec(), parts).at(0)
}

/// Gives an error its place in the text.
trait Place<T> {
    fn at(self, at: usize) -> Result<T>;
}

impl<T, E: Into<Error>> Place<T> for std::result::Result<T, E> {
    fn at(self, at: usize) -> Result<T> {
        self.map_err(|error| match error.into() {
            Error::GaveUp(GaveUp::Overflow) => Fault::new(at, "a number here passes 2^62", "use smaller numbers"),
            Error::GaveUp(GaveUp::OutOfBudget) => Fault::new(
                at,
                "this is too large to work out",
                format!("use fewer alternatives and existentials, {MOST_TERMS} terms a sum and floors {DEEPEST_FLOOR} deep at most"),
            ),
            _ => Fault::new(at, "this tuple is too large", "give it at most 1024 coordinates and 32 nested pairs"),
        })
    }
}

/// A form over a positive denominator, in lowest terms.
#[derive(Clone)]
struct Quotient {
    top: Affine,
    bottom: i128,
}

impl<T: Into<Affine>> From<T> for Quotient {
    fn from(form: T) -> Self {
        Self { top: form.into(), bottom: 1 }
    }
}

impl Quotient {
    /// `self - other`, times a positive number.
    fn lead_over(&self, other: &Self) -> Affine {
        &self.top * other.bottom - &other.top * self.bottom
    }

    fn as_integer(&self) -> Option<i128> {
        self.top.as_constant().filter(|_| self.bottom == 1)
    }
}

struct Reader<'t> {
    /// What is in scope, innermost last.
    names: IndexMap<&'t str, Affine>,
    /// What the open scopes demand of their symbols, beside their conditions.
    demands: Vec<Set>,
    /// How many `Symbol::Aux` are in use.
    hidden: u32,
    budget: Budget,
}

impl<'t> Reader<'t> {
    fn declare(&mut self, &At(at, name): &Name<'t>, value: Affine) -> Result<()> {
        if self.names.insert(name, value).is_some() {
            return Err(Fault::new(at, format!("`{name}` is already in use"), format!("call this one `{name}'`")));
        }
        if self.names.len() > MOST_NAMES * 3 {
            return Err(Fault::new(at, format!("more than {} names are in use", MOST_NAMES * 3), "use fewer"));
        }
        Ok(())
    }

    fn hidden_symbol(&mut self) -> Symbol {
        self.hidden += 1;
        Symbol::Aux(self.hidden - 1)
    }

    /// The set that `read` gives, with the demands that it made, and without the names and symbols that it brought in.
    fn scope(&mut self, at: usize, read: impl FnOnce(&mut Self) -> Result<Set>) -> Result<Set> {
        let (names, demands, hidden) = (self.names.len(), self.demands.len(), self.hidden);
        let set = read(self)?;
        self.names.truncate(names);
        let mut sets = self.demands.split_off(demands);
        sets.push(set);
        let set = self.intersection(sets).at(at)?;
        if std::mem::replace(&mut self.hidden, hidden) == hidden {
            return Ok(set);
        }
        let set = set.project_within(&|symbol| symbol >= Symbol::Aux(hidden), &self.budget).at(at)?;
        set.check_tame().at(at).map(|()| set)
    }

    /// Intersects in a balanced tree, so that a long conjunction is not copied once for each constraint.
    fn intersection(&self, sets: Vec<Set>) -> std::result::Result<Set, GaveUp> {
        let all = sets.into_iter().map(Ok).tree_reduce(|a, b| a?.intersect_within(&b?, &self.budget));
        all.unwrap_or_else(|| Ok(Set::universe()))
    }

    fn part<const N: usize>(&mut self, At(at, part): &At<Part<'t>>) -> Result<([Tuple; N], Set)> {
        let mut tuples = Vec::new();
        let set = self.scope(*at, |reader| {
            for (side, tuple) in part.tuples.iter().enumerate() {
                tuples.push(reader.tuple(tuple, side, 0)?);
            }
            part.condition.as_ref().map_or_else(|| Ok(Set::universe()), |condition| reader.condition(condition))
        })?;
        let kinds = ["a condition on parameters", "a set", "a relation"];
        let remedy =
            ["write `{ : n > 0 }`", "write one tuple, as in `{ S[i] }`", "write two tuples, as in `{ S[i] -> A[i] }`"];
        let mismatch =
            |_| Fault::new(*at, format!("this is {}, not {}", kinds[part.tuples.len()], kinds[N]), remedy[N]);
        Ok((tuples.try_into().map_err(mismatch)?, set))
    }

    /// Reads a tuple whose coordinates count from `first` on their side of the part.
    fn tuple(&mut self, At(at, tuple): &At<grammar::Tuple<'t>>, side: usize, first: usize) -> Result<Tuple> {
        let shape = match &tuple.shape {
            Shape::Flat(coordinates) => {
                let symbols = (first..=MOST_NAMES).map(|at| coordinate(side, at));
                let labels: Vec<_> =
                    coordinates.iter().zip(symbols).map(|(c, s)| self.coordinate(c, s)).try_collect()?;
                Tuple::labelled(labels)
            }
            Shape::Pair(pair) => {
                let from = self.tuple(&pair[0], side, first)?;
                let to = self.tuple(&pair[1], side, first + from.arity())?;
                Tuple::wrapping(from, to)
            }
        };
        shape.and_then(|shape| tuple.name.into_iter().try_fold(shape, Tuple::named)).at(*at)
    }

    /// Binds or constrains `symbol`, and gives its label.
    fn coordinate(
        &mut self,
        Coordinate { label, value, last }: &Coordinate<'t>,
        symbol: Symbol,
    ) -> Result<Option<&'t str>> {
        if let (None, &At(at, Term::Name(name)), None) = (label, value, last)
            && !self.names.contains_key(name)
        {
            return self.declare(&At(at, name), symbol.into()).map(|()| Some(name));
        }
        let (ours, first) = (Quotient::from(symbol), self.number(value)?);
        let demand = match last {
            None => self.compare(&first, Order::Equal, &ours, value.0)?,
            Some(node) => {
                let (last, rising) = (self.number(node)?, Order::Apart { sign: 1, gap: 0 });
                self.compare(&first, rising, &ours, value.0)?.intersect(&self.compare(&ours, rising, &last, node.0)?)
            }
        };
        self.demands.push(demand);
        label.as_ref().map(|label| self.declare(label, symbol.into()).map(|()| label.1)).transpose()
    }

    fn condition(&mut self, At(at, term): &Node<'t>) -> Result<Set> {
        match term {
            Term::Truth(holds) => Ok(Constraint::constant(*holds).into()),
            Term::Not(node) => Set::universe().subtract_within(&self.condition(node)?, &self.budget).at(*at),
            Term::All(nodes) => {
                let sets = nodes.iter().map(|node| self.condition(node)).try_collect()?;
                self.intersection(sets).at(*at)
            }
            Term::Any(nodes) => {
                nodes.iter().map(|node| Ok(self.condition(node)?.pieces().to_vec())).flatten_ok().collect()
            }
            Term::Exists(names, body) => self.scope(*at, |reader| {
                names.iter().try_for_each(|(name, value)| reader.existential(name, value.as_ref()))?;
                reader.condition(body)
            }),
            Term::Chain(first, links) => self.scope(*at, |reader| {
                let lefts = [first].into_iter().chain(links.iter().map(|link| &link.1));
                lefts.zip(links).try_for_each(|(left, (order, right))| reader.link(left, *order, right, *at))?;
                Ok(Set::universe())
            }),
            _ => Err(Fault::new(*at, "this is a number, not a condition", "compare it with something, as in `i >= 0`")),
        }
    }

    fn existential(&mut self, name: &Name<'t>, definition: Option<&Node<'t>>) -> Result<()> {
        let value = match definition.map(|node| self.number(node)).transpose()? {
            Some(Quotient { top, bottom: 1 }) => top,
            fraction => {
                let symbol = self.hidden_symbol();
                let demand = fraction.map(|value| self.compare(&value, Order::Equal, &symbol.into(), name.0));
                self.demands.extend(demand.transpose()?);
                symbol.into()
            }
        };
        self.declare(name, value)
    }

    /// Demands one link of a chain of comparisons.
    fn link(&mut self, left: &[Node<'t>], order: Order, right: &[Node<'t>], at: usize) -> Result<()> {
        let sign = if let Order::Apart { sign, .. } = order { sign } else { 0 };
        let (left, right) = (self.operands(left, sign)?, self.operands(right, -sign)?);
        for (left, right) in iproduct!(&left, &right) {
            self.demands.push(self.compare(left, order, right, at)?);
        }
        Ok(())
    }

    /// The values of a list. An extreme of the given sign counts as a list too: `max(a, b) <= i` is `a, b <= i`.
    fn operands(&mut self, nodes: &[Node<'t>], sign: i128) -> Result<Vec<Quotient>> {
        let values = nodes.iter().map(|node| match &node.1 {
            Term::Extreme(theirs, nodes) if *theirs == sign => self.operands(nodes, sign),
            _ => Ok(vec![self.number(node)?]),
        });
        values.flatten_ok().collect()
    }

    fn compare(&self, left: &Quotient, order: Order, right: &Quotient, at: usize) -> Result<Set> {
        let lead = self.quotient(right.lead_over(left), 1, at)?.top;
        self.budget.charge(1000).at(at)?;
        Ok(match order {
            Order::Equal => Constraint::equal(lead, 0).into(),
            Order::Unequal => Constraint::equal(lead, 0).negations().map(|c| Conjunction::from_iter([c])).collect(),
            Order::Apart { sign, gap } => Constraint::at_most(gap, lead * sign).into(),
        })
    }

    /// `top / bottom`, unless that is too large to go on with.
    fn quotient(&self, top: Affine, bottom: i128, at: usize) -> Result<Quotient> {
        let common = common_factor(&top, bottom.gcd(&top.offset())) * bottom.signum();
        let (top, bottom) =
            if common == 1 { (top, bottom) } else { (map_numbers(&top, |n| n / common), bottom / common) };
        let terms = if bottom.unsigned_abs() > SMALL { Err(GaveUp::Overflow) } else { tame(&top) };
        terms.and_then(|terms| self.budget.charge(32 * terms)).at(at).map(|()| Quotient { top, bottom })
    }

    fn number(&mut self, &At(at, ref term): &Node<'t>) -> Result<Quotient> {
        let (top, bottom) = match term {
            Term::Number(digits) => {
                (digits.parse::<i64>().map(i128::from).map_err(|_| GaveUp::Overflow).at(at)?.into(), 1)
            }
            Term::Name(name) => {
                let remedy =
                    || format!("declare it in a tuple, with `exists`, or as a parameter: `[{name}] -> {{ ... }}`");
                let unknown = || Fault::new(at, format!("`{name}` is not declared"), remedy());
                (self.names.get(name).ok_or_else(unknown)?.clone(), 1)
            }
            Term::Negative(node) => self.number(node).map(|value| (-value.top, value.bottom))?,
            Term::Round(sign, node) => {
                self.number(node).map(|value| ((value.top * *sign).floor_div(value.bottom) * *sign, 1))?
            }
            Term::Extreme(sign, nodes) => return self.extreme(*sign, nodes, at),
            Term::Arithmetic(first, rest) => {
                return rest.iter().try_fold(self.number(first)?, |left, (operator, node)| {
                    let (top, bottom) = apply(left, *operator, self.number(node)?, node.0)?;
                    self.quotient(top, bottom, node.0)
                });
            }
            _ => return Err(Fault::new(at, "this is a condition, not a number", "join conditions with `and` or `or`")),
        };
        self.quotient(top, bottom, at)
    }

    fn extreme(&mut self, sign: i128, nodes: &[Node<'t>], at: usize) -> Result<Quotient> {
        let values = self.operands(nodes, sign)?;
        let mut extreme = Quotient::from(self.hidden_symbol());
        for value in &values {
            extreme = self.quotient(extreme.top, extreme.bottom.lcm(&value.bottom), at)?;
        }
        let mut reached = Set::empty();
        for value in &values {
            self.demands.push(self.compare(value, Order::Apart { sign, gap: 0 }, &extreme, at)?);
            reached.append(self.compare(value, Order::Equal, &extreme, at)?);
        }
        self.demands.push(reached);
        Ok(extreme)
    }
}

/// The numerator and the denominator of `left operator right`, where `right` starts at `at`.
fn apply(left: Quotient, operator: Operator, right: Quotient, at: usize) -> Result<(Affine, i128)> {
    let bottom = left.bottom * right.bottom;
    let divisor = || {
        let fault = || Fault::new(at, "this divisor is not a positive integer", "divide by a constant such as 4");
        right.as_integer().filter(|&divisor| divisor > 0).ok_or_else(fault)
    };
    Ok(match operator {
        Operator::Add => (left.top * right.bottom + right.top * left.bottom, bottom),
        Operator::Subtract => (left.lead_over(&right), bottom),
        Operator::Multiply => match (left.top.as_constant(), right.top.as_constant()) {
            (Some(factor), _) => (right.top * factor, bottom),
            (_, Some(factor)) => (left.top * factor, bottom),
            _ => return Err(Fault::new(at, "this multiplies two variables", "make one factor a constant")),
        },
        Operator::Divide => (left.top, bottom * divisor()?),
        Operator::FloorDivide => (left.top.floor_div(bottom * divisor()?), 1),
        Operator::Modulo => (left.top.modulo(bottom * divisor()?), bottom),
    })
}
