//! The values of some parameters, which the costs then hold as numbers.

use pleach_expr::{Affine, Node, Symbol, Value};
use pleach_kernel::{Diagnostic, Span};
use pleach_scope::Program;
use pleach_space::{Constraint, Set};

/// Values for any of a program's parameters. `Default` has none, which leaves every cost symbolic.
#[derive(Clone, Debug, Default)]
pub struct Sizes(Vec<Option<Value>>);

impl Sizes {
    /// The scalar arguments that `given` has a value for, by name, and the derived sizes that follow from those.
    ///
    /// # Errors
    /// The kernel would refuse to start at these sizes.
    pub fn new(program: &Program, given: impl Fn(&str) -> Option<Value>) -> Result<Self, Diagnostic> {
        let refusal = |cause: String| Diagnostic::new(Span::default(), cause, "set sizes that the kernel can run at");
        let mut sizes = Self::default();
        for param in &program.params {
            let is_open = |node: &Node| matches!(node, &Node::Var(symbol) if sizes.value(symbol).is_none());
            let value = match param.derived {
                None => given(&param.name).map(|value| value.cast(param.ty)),
                Some(formula) if program.exprs.any(formula, is_open) => None,
                Some(formula) => {
                    let value = program.exprs.evaluate(formula, |it| sizes.value(it).expect("no symbol is open"));
                    Some(value.map_err(|_| refusal("a size is divided by zero".into()))?)
                }
            };
            sizes.0.push(value);
        }
        let fails = |needed: &&Constraint| needed.substitute(&|it| sizes.form(it)).as_constant() == Some(false);
        if let Some(needed) = program.context.constraints().iter().find(fails) {
            return Err(refusal(format!("the kernel needs `{}`", needed.show(&|it| program.param_name(it)))));
        }
        match program.requirements.iter().find(|it| sizes.fix(&it.violated).is_universe()) {
            Some(requirement) => Err(requirement.diagnostic.clone()),
            None => Ok(sizes),
        }
    }

    /// The value of an integer parameter, if it has one.
    pub fn get(&self, symbol: Symbol) -> Option<i128> {
        if let Value::Int(value) = self.value(symbol)? { Some(value.into()) } else { None }
    }

    /// [`Sizes::get`] as a substitution.
    pub fn form(&self, symbol: Symbol) -> Option<Affine> {
        self.get(symbol).map(Affine::constant)
    }

    pub(crate) fn fix(&self, set: &Set) -> Set {
        set.substitute(&|symbol| self.form(symbol))
    }

    fn value(&self, symbol: Symbol) -> Option<Value> {
        if let Symbol::Param(number) = symbol { *self.0.get(number as usize)? } else { None }
    }
}
