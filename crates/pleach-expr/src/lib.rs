//! Symbols, scalar types, a hash-consed expression DAG with exact rational constants, and affine forms.
//!
//! Every stage of Pleach uses this one expression type. It knows nothing of loops.
//!
//! ```
//! use pleach_expr::{Affine, BinaryOp, Exprs, Symbol, Type};
//!
//! let mut exprs = Exprs::new();
//! let (i, one) = (exprs.var(Symbol::Index(0), Type::I64), exprs.int(1));
//! let next = exprs.binary(BinaryOp::Add, i, one);
//! assert_eq!(next, exprs.binary(BinaryOp::Add, i, one));
//! assert_eq!(exprs.affine(next), Some(Affine::from(Symbol::Index(0)) + 1));
//! ```

mod affine;
mod convert;
mod dag;
mod op;
mod polynomial;
mod precedence;
mod rational;
mod show;
mod symbol;
mod table;
mod value;

pub use affine::{Affine, Atom};
pub use dag::{ExprId, Exprs, Node, Rewritten};
pub use op::{BinaryOp, Type, UnaryOp};
pub use polynomial::Polynomial;
pub use precedence::Precedence;
pub use rational::Rational;
pub use show::{Names, Shown};
pub use symbol::{ArrayId, Direction, Symbol};
pub use table::{ExprMap, ExprSet, IdHasher};
pub use value::{DivisionByZero, Value};
