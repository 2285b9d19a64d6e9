//! The grammar of isl's notation, and its syntax tree.
//!
//! Numbers and conditions share one kind of node, so that a `(` needs no guess at which of them follows. As in isl, `mod`,
//! `%` and `//` bind tighter than a product or a sign: `2i mod 3` is `2 * (i mod 3)`.

use crate::named::is_reserved;
use std::cell::Cell;

/// How deep brackets, signs, `not` and `exists` may nest.
pub const DEEPEST: usize = 64;

/// Something with the byte offset at which it starts.
pub struct At<T>(pub usize, pub T);

pub type Name<'t> = At<&'t str>;
pub type Node<'t> = At<Term<'t>>;

/// `[params] -> { parts }`
pub struct Text<'t> {
    pub params: Vec<Name<'t>>,
    pub parts: Vec<At<Part<'t>>>,
}

/// `tuple -> tuple : condition`
pub struct Part<'t> {
    pub tuples: Vec<At<Tuple<'t>>>,
    pub condition: Option<Node<'t>>,
}

pub struct Tuple<'t> {
    pub name: Option<&'t str>,
    pub shape: Shape<'t>,
}

pub enum Shape<'t> {
    Flat(Vec<Coordinate<'t>>),
    Pair(Box<[At<Tuple<'t>>; 2]>),
}

/// `label = value : last`, of which only the value is needed. With `last`, the value is the first of a range.
pub struct Coordinate<'t> {
    pub label: Option<Name<'t>>,
    pub value: Node<'t>,
    pub last: Option<Node<'t>>,
}

/// A number or a condition. Runs of one operator are lists, so that a long sum is not a deep tree.
pub enum Term<'t> {
    Number(&'t str),
    Name(&'t str),
    Negative(Box<Node<'t>>),
    Arithmetic(Box<Node<'t>>, Vec<(Operator, Node<'t>)>),
    /// The floor of the node for 1, and its ceiling for -1.
    Round(i128, Box<Node<'t>>),
    /// The maximum of the nodes for 1, and their minimum for -1.
    Extreme(i128, Vec<Node<'t>>),
    Truth(bool),
    /// Each member of a list is compared with each member of the next.
    Chain(Vec<Node<'t>>, Vec<(Order, Vec<Node<'t>>)>),
    Not(Box<Node<'t>>),
    All(Vec<Node<'t>>),
    Any(Vec<Node<'t>>),
    Exists(Vec<(Name<'t>, Option<Node<'t>>)>, Box<Node<'t>>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
}

#[derive(Clone, Copy)]
pub enum Order {
    Equal,
    Unequal,
    /// `sign * (right - left) >= gap`
    Apart {
        sign: i128,
        gap: i128,
    },
}

fn arithmetic<'t>(first: Node<'t>, rest: Vec<(Operator, Node<'t>)>) -> Node<'t> {
    if rest.is_empty() { first } else { At(first.0, Term::Arithmetic(Box::new(first), rest)) }
}

fn joined<'t>(mut nodes: Vec<Node<'t>>, join: fn(Vec<Node<'t>>) -> Term<'t>) -> Node<'t> {
    if nodes.len() == 1 { nodes.remove(0) } else { At(nodes[0].0, join(nodes)) }
}

peg::parser! {
    /// Rules take the depth `d` of nesting, and `too_deep` gets the place where that passed the limit.
    pub grammar notation(too_deep: &Cell<Option<usize>>) for str {
        pub rule text() -> Text<'input>
            = _ params:("[" _ names:name() ** comma() "]" _ "->" _ { names })?
              "{" _ parts:at(<part()>) ** (";" _) (";" _)? "}" _
            { Text { params: params.unwrap_or_default(), parts } }

        rule part() -> Part<'input>
            = tuples:tuple(0) **<1, 2> ("->" _) condition:(":" _ c:formula(0)? { c })?
              { Part { tuples, condition: condition.flatten() } }
            / ":" _ condition:formula(0)? { Part { tuples: Vec::new(), condition } }

        rule tuple(d: usize) -> At<Tuple<'input>>
            = at:position!() name:name()? "[" _ within(d) shape:shape(d + 1) "]" _
            { At(at, Tuple { name: name.map(|name| name.1), shape }) }

        rule shape(d: usize) -> Shape<'input>
            = from:tuple(d) "->" _ to:tuple(d) { Shape::Pair(Box::new([from, to])) }
            / coordinates:coordinate(d) ** comma() { Shape::Flat(coordinates) }

        rule coordinate(d: usize) -> Coordinate<'input>
            = label:(n:name() "=" _ { n })? value:sum(d) last:(":" _ s:sum(d) { s })?
            { Coordinate { label, value, last } }

        rule formula(d: usize) -> Node<'input>
            = within(d) premise:disjunction(d) conclusion:(word("implies") c:formula(d + 1) { c })? {
                match conclusion {
                    Some(then) => joined(vec![At(premise.0, Term::Not(Box::new(premise))), then], Term::Any),
                    None => premise,
                }
            }

        rule disjunction(d: usize) -> Node<'input>
            = nodes:conjunction(d) ++ (word("or") / quiet!{"||" / "\\/"} _) { joined(nodes, Term::Any) }

        rule conjunction(d: usize) -> Node<'input>
            = nodes:literal(d) ++ (word("and") / quiet!{"&&" / "/\\"} _) { joined(nodes, Term::All) }

        rule literal(d: usize) -> Node<'input>
            = at:position!() quiet!{keyword("not") / "!" _} within(d) node:literal(d + 1) { At(at, Term::Not(Box::new(node))) }
            / at:position!() keyword("exists") term:("(" _ t:binder(d + 1) ")" _ { t } / binder(d + 1)) { At(at, term) }
            / first:sum(d) rest:chain(d)? {
                match rest {
                    Some((others, links)) => At(first.0, Term::Chain([first].into_iter().chain(others).collect(), links)),
                    None => first,
                }
            }

        rule chain(d: usize) -> (Vec<Node<'input>>, Vec<(Order, Vec<Node<'input>>)>)
            = others:(comma() s:sum(d) { s })* links:(o:order() _ list:sum(d) ++ comma() { (o, list) })+ { (others, links) }

        rule binder(d: usize) -> Term<'input>
            = names:(n:name() value:("=" _ s:sum(d) { s })? { (n, value) }) ++ comma() ":" _ body:formula(d)
            { Term::Exists(names, Box::new(body)) }

        rule order() -> Order
            = quiet!{
                "<=" { Order::Apart { sign: 1, gap: 0 } } / "<" { Order::Apart { sign: 1, gap: 1 } }
                / ">=" { Order::Apart { sign: -1, gap: 0 } } / ">" { Order::Apart { sign: -1, gap: 1 } }
                / "=" "="? { Order::Equal } / "!=" { Order::Unequal }
            } / expected!("a comparison")

        rule sum(d: usize) -> Node<'input>
            = first:product(d) rest:(o:additive() n:product(d) { (o, n) })* { arithmetic(first, rest) }

        // A sign that touches its digits belongs to the number.
        rule additive() -> Operator
            = quiet!{ "+" _ { Operator::Add } / &("-" digit()) { Operator::Add } / "-" _ { Operator::Subtract } }
            / expected!("an operator")

        rule product(d: usize) -> Node<'input>
            = first:factor(d) rest:(o:multiplicative() n:factor(d) { (o, n) })* { arithmetic(first, rest) }

        rule multiplicative() -> Operator
            = quiet!{ "*" _ { Operator::Multiply } / "/" !"\\" _ { Operator::Divide } / &name() { Operator::Multiply } }

        rule factor(d: usize) -> Node<'input>
            = at:position!() quiet!{"-"} !digit() _ within(d) node:factor(d + 1) { At(at, Term::Negative(Box::new(node))) }
            / first:primary(d) rest:(o:division() n:primary(d) { (o, n) })* { arithmetic(first, rest) }

        rule division() -> Operator
            = quiet!{ (word("mod") / "%" _) { Operator::Modulo } / "//" _ { Operator::FloorDivide } }

        rule primary(d: usize) -> Node<'input>
            = "(" _ node:formula(d + 1) ")" _ { node }
            / at(<call(d + 1)>)
            / at(<atom()>)

        rule call(d: usize) -> Term<'input>
            = sign:sign("floor", "ceil") "(" _ within(d) node:sum(d) ")" _ { Term::Round(sign, Box::new(node)) }
            / sign:sign("floord", "ceild") "(" _ within(d) node:sum(d) comma() divisor:sum(d) ")" _
              { Term::Round(sign, Box::new(arithmetic(node, vec![(Operator::Divide, divisor)]))) }
            / sign:sign("max", "min") "(" _ within(d) nodes:sum(d) ++ comma() ")" _ { Term::Extreme(sign, nodes) }

        rule atom() -> Term<'input>
            = digits:quiet!{$("-"? digit()+)} _ { Term::Number(digits) }
            / sign:sign("true", "false") { Term::Truth(sign > 0) }
            / name:name() { Term::Name(name.1) }
            / expected!("a number")

        rule sign(plus: &'static str, minus: &'static str) -> i128 = quiet!{ word(plus) { 1 } / word(minus) { -1 } }

        rule name() -> Name<'input>
            = quiet!{ at:position!() text:letters() _ {? if is_reserved(text) { Err("") } else { Ok(At(at, text)) } } }
            / expected!("a name")

        rule word(wanted: &'static str) = keyword(wanted) / {? Err(wanted) }

        rule keyword(wanted: &'static str)
            = quiet!{ text:letters() _ {? if text.eq_ignore_ascii_case(wanted) { Ok(()) } else { Err("") } } }

        rule letters() -> &'input str
            = $(['a'..='z' | 'A'..='Z' | '_'] ['a'..='z' | 'A'..='Z' | '_' | '0'..='9']* "'"*)

        rule within(d: usize)
            = at:position!() {? if d < DEEPEST { Ok(()) } else { too_deep.set(Some(at)); Err("less nesting") } }

        rule at<T>(inner: rule<T>) -> At<T> = at:position!() value:inner() { At(at, value) }
        rule digit() = ['0'..='9']
        rule comma() = "," _
        rule _ = quiet!{ ([' ' | '\t' | '\r' | '\n'] / "#" [^ '\n']*)* }
    }
}
