//! What each name stands for: nested scopes in which a later name hides an earlier one, and the built-in functions.

use crate::Diagnostic;
use crate::diagnostic::{Result, refuse};
use crate::source::{Name, TYPES};
use pleach_expr::{ArrayId, BinaryOp, ExprId, Type, UnaryOp};
use rustc_hash::FxHashMap;

/// What a name stands for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Binding {
    /// A scalar argument, a `let` or a loop index, as its `Node::Var`.
    Scalar(ExprId),
    Array(ArrayId),
    Stream(ArrayId),
    /// A `def`, by its position in the checker's table.
    Macro(usize),
    /// The argument at this position of the `def` being expanded.
    Parameter(usize),
}

/// A built-in function.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Unary(UnaryOp),
    /// `min` or `max`.
    Extremum(BinaryOp),
    Cast(Type),
    /// `pow` or `fmod`.
    Binary(BinaryOp),
    Select,
}

impl Function {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let unary = UnaryOp::FUNCTIONS.map(|op| (op.name(), Self::Unary(op)));
        let extrema = [BinaryOp::Min, BinaryOp::Max].map(|op| (op.name(), Self::Extremum(op)));
        let casts = TYPES.map(|ty| (ty.name(), Self::Cast(ty)));
        let binary = [("pow", Self::Binary(BinaryOp::Pow)), ("fmod", Self::Binary(BinaryOp::Fmod))];
        unary.into_iter().chain(extrema).chain(casts).chain(binary).chain([("select", Self::Select)])
    }

    pub fn named(name: &Name) -> Option<Self> {
        Self::all().find(|function| function.0 == name.as_str()).map(|function| function.1)
    }
}

/// The names in scope.
#[derive(Default)]
pub(super) struct Names<'a> {
    visible: FxHashMap<&'a str, Binding>,
    /// Each name in the order of binding, with what it hides.
    hidden: Vec<(&'a str, Option<Binding>)>,
}

impl<'a> Names<'a> {
    pub fn bind(&mut self, name: &'a Name, binding: Binding) {
        self.hidden.push((name.as_str(), self.visible.insert(name.as_str(), binding)));
    }

    pub fn get(&self, name: &Name) -> Option<Binding> {
        self.visible.get(name.as_str()).copied()
    }

    pub fn resolve(&self, name: &Name) -> Result<Binding> {
        self.get(name).ok_or_else(|| self.unknown(name, "name", self.visible.keys().copied()))
    }

    /// The stream that `name` stands for.
    pub fn stream(&self, name: &Name) -> Result<ArrayId> {
        let streams = self.visible.iter().filter(|entry| matches!(entry.1, Binding::Stream(_)));
        match self.get(name) {
            Some(Binding::Stream(stream)) => Ok(stream),
            Some(_) => refuse!(name.span(), "`{name}` is not a stream", "name one that `stream` has declared"),
            None => Err(self.unknown(name, "stream", streams.map(|entry| *entry.0))),
        }
    }

    /// A point that [`Names::leave`] can return to.
    pub fn mark(&self) -> usize {
        self.hidden.len()
    }

    /// Forgets the names bound since `mark`.
    pub fn leave(&mut self, mark: usize) {
        for (name, hidden) in self.hidden.drain(mark..).rev() {
            match hidden {
                Some(binding) => self.visible.insert(name, binding),
                None => self.visible.remove(name),
            };
        }
    }

    /// The refusal of a call of what is neither a `def` nor a function.
    pub fn not_callable(&self, name: &Name) -> Diagnostic {
        let remedy = match self.get(name) {
            Some(Binding::Array(_) | Binding::Parameter(_)) => format!("write subscripts in brackets: `{name}[…]`"),
            Some(_) => format!("to multiply, write `{name}*(…)`"),
            None => {
                let macros = self.visible.iter().filter(|entry| matches!(entry.1, Binding::Macro(_)));
                let candidates =
                    macros.map(|entry| *entry.0).chain(Function::all().map(|function| -> &str { function.0 }));
                return self.unknown(name, "function", candidates);
            }
        };
        Diagnostic::new(name.span(), format!("`{name}` is called, but it is not a function"), remedy)
    }

    fn unknown(&self, name: &Name, what: &str, candidates: impl Iterator<Item = &'a str>) -> Diagnostic {
        let (text, length) = (name.as_str().to_lowercase(), name.as_str().chars().count());
        // The distance takes quadratic time, and nobody mistypes a name longer than this.
        let comparable = candidates.filter(|candidate| candidate.len().max(length) <= 200);
        let closest =
            comparable.map(|candidate| (strsim::osa_distance(&text, &candidate.to_lowercase()), candidate)).min();
        let remedy = match closest {
            Some((distance, candidate)) if distance <= (length + 1) / 3 => format!("did you mean `{candidate}`?"),
            _ if what == "function" => "define it with `def` before this line".to_owned(),
            _ if what == "stream" => format!("declare it first, as in `stream {name}: i64`"),
            _ => "declare it first, as an argument or with `temp` or `let`".to_owned(),
        };
        Diagnostic::new(name.span(), format!("unknown {what} `{name}`"), remedy)
    }
}

/// Refuses a name that stands twice in `names`.
pub(super) fn distinct<'a>(names: impl IntoIterator<Item = &'a Name>) -> Result<()> {
    let mut seen = FxHashMap::default();
    for name in names {
        if let Some(first) = seen.insert(name.as_str(), name.span()) {
            let refusal = Diagnostic::new(name.span(), format!("`{name}` is declared twice"), "rename one of the two");
            return Err(refusal.with_related(first, "first declared here"));
        }
    }
    Ok(())
}
