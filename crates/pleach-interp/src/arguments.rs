//! The values that a caller passes, and the checks at entry that match them to a kernel's declarations.

use crate::extent::{extents, integer, shape};
use crate::tensor::Tensor;
use indexmap::IndexMap;
use pleach_expr::{Type, Value};
use pleach_kernel::{Argument, Array, Diagnostic, Kernel, Role, Scalar, Span};
use rustc_hash::FxHashMap;

/// The value of one argument.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// A number. An integer suits any type that holds it, and a float any float type that does.
    Scalar(Value),
    /// An array, of exactly the declared type and shape.
    Tensor(Tensor),
}

macro_rules! data {
    ($($from:ty => $convert:expr),* $(,)?) => {$(
        impl From<$from> for Datum {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}
data! {
    Tensor => Self::Tensor,
    Value => Self::Scalar,
    i32 => |x| Self::from(i64::from(x)),
    i64 => |x| Self::Scalar(Value::Int(x)),
    f32 => |x| Self::Scalar(Value::F32(x)),
    f64 => |x| Self::Scalar(Value::F64(x)),
}

/// The arguments of a call by name. A call leaves its results in them, and ignores names that the kernel lacks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments(IndexMap<String, Datum>);

/// Arguments that have passed the checks at entry.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The value of each of [`Kernel::scalars`], in its declared type.
    pub scalars: Vec<Value>,
    /// The elements of each of [`Kernel::arrays`]; none for a temp.
    pub tensors: Vec<Option<&'a mut Tensor>>,
}

impl Arguments {
    /// No arguments.
    pub fn new() -> Self {
        Self::default()
    }

    /// Arguments in the order of their declaration.
    ///
    /// # Errors
    /// The kernel takes another number of them.
    pub fn positional(kernel: &Kernel, data: Vec<Datum>) -> Result<Self, Diagnostic> {
        if data.len() != kernel.arguments.len() {
            let message = format!("`{}` takes {} arguments, not {}", kernel.name, kernel.arguments.len(), data.len());
            return Err(Diagnostic::new(Span::default(), message, "pass one value for each argument"));
        }
        let name = |argument: &Argument| match *argument {
            Argument::Scalar(k) => kernel.scalars[k].name.clone(),
            Argument::Array(id) => kernel.arrays[id.index()].name.clone(),
        };
        Ok(Self(kernel.arguments.iter().map(name).zip(data).collect()))
    }

    /// Sets or replaces an argument.
    pub fn set(&mut self, name: impl Into<String>, datum: impl Into<Datum>) {
        self.0.insert(name.into(), datum.into());
    }

    /// Like [`Arguments::set`], for chaining.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, datum: impl Into<Datum>) -> Self {
        self.set(name, datum);
        self
    }

    /// Whether there is a value of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The scalar of this name.
    pub fn scalar(&self, name: &str) -> Option<Value> {
        if let Datum::Scalar(value) = self.0.get(name)? { Some(*value) } else { None }
    }

    /// The array of this name.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        if let Datum::Tensor(tensor) = self.0.get(name)? { Some(tensor) } else { None }
    }

    /// The value of each of [`Kernel::scalars`] in its declared type.
    ///
    /// # Errors
    /// One is missing or does not suit its type, an assumption fails, or an axis has no valid length.
    pub fn scalars(&self, kernel: &Kernel) -> Result<Vec<Value>, Diagnostic> {
        let value = |scalar: &Scalar| match self.scalar(&scalar.name) {
            Some(given) => convert(scalar, given),
            None => Err(missing("scalar", &scalar.name, scalar.span)),
        };
        let scalars: Vec<Value> = kernel.scalars.iter().map(value).collect::<Result<_, _>>()?;
        if let Some(broken) = kernel.assumptions.iter().find(|a| integer(kernel, a.condition, &scalars) != Some(1)) {
            let message = format!("the assumption `{}` does not hold", broken.text);
            return Err(Diagnostic::new(broken.span, message, "pass values that satisfy it"));
        }
        kernel.arrays.iter().try_for_each(|array| extents(kernel, array, &scalars).map(drop))?;
        Ok(scalars)
    }

    /// Adds zeros for each `out` array that is not there.
    ///
    /// # Errors
    /// Those of [`Arguments::scalars`], or there is not enough memory.
    pub fn add_outputs(&mut self, kernel: &Kernel) -> Result<(), Diagnostic> {
        let scalars = self.scalars(kernel)?;
        for array in &kernel.arrays {
            if array.role == Role::Out && !self.contains(&array.name) {
                self.set(&array.name, Tensor::zeros(array, &shape(kernel, array, &scalars)?)?);
            }
        }
        Ok(())
    }

    /// Matches the arguments to the kernel's declarations.
    ///
    /// # Errors
    /// Those of [`Arguments::scalars`], or an array is missing or has the wrong type or shape.
    pub fn bind(&mut self, kernel: &Kernel) -> Result<Call<'_>, Diagnostic> {
        self.bind_shaped(kernel, |position, scalars| shape(kernel, &kernel.arrays[position], scalars))
    }

    /// Like [`Arguments::bind`], with the shape of each array, by its position, from the caller.
    ///
    /// # Errors
    /// Those of [`Arguments::bind`] and of `shape`.
    pub fn bind_shaped(
        &mut self,
        kernel: &Kernel,
        shape: impl Fn(usize, &[Value]) -> Result<Vec<usize>, Diagnostic>,
    ) -> Result<Call<'_>, Diagnostic> {
        let scalars = self.scalars(kernel)?;
        let mut unused: FxHashMap<_, _> = self.0.iter_mut().collect();
        let tensor = |(position, array): (usize, &Array)| match unused.remove(&array.name) {
            _ if !array.role.is_argument() => Ok(None),
            Some(Datum::Tensor(tensor)) => {
                check_array(array, &shape(position, &scalars)?, tensor.ty(), tensor.shape()).map(|()| Some(tensor))
            }
            _ => Err(missing("array", &array.name, array.span)),
        };
        let tensors = kernel.arrays.iter().enumerate().map(tensor).collect::<Result<_, _>>()?;
        Ok(Call { scalars, tensors })
    }
}

/// `given` in the declared type of `scalar`.
///
/// # Errors
/// The type cannot hold it.
pub fn convert(scalar: &Scalar, given: Value) -> Result<Value, Diagnostic> {
    let value = given.cast(scalar.ty);
    let remedy = match (given, value) {
        (Value::F32(_) | Value::F64(_), Value::Int(_)) => "pass an integer",
        (Value::Int(a), Value::Int(b)) if a != b => "pass a smaller value, or declare it as i64",
        (Value::F64(a), Value::F32(b)) if a.is_finite() && !b.is_finite() => {
            "pass a smaller value, or declare it as f64"
        }
        _ => return Ok(value),
    };
    let message = format!("`{}` is declared as {}, which cannot hold {given}", scalar.name, scalar.ty);
    Err(Diagnostic::new(scalar.span, message, remedy))
}

fn missing(kind: &str, name: &str, span: Span) -> Diagnostic {
    Diagnostic::new(span, format!("the {kind} `{name}` is not given"), "pass it under that name")
}

/// Holds an array of `ty` and `shape` to the declared type of `array` and to the shape that it is `wanted` in.
///
/// # Errors
/// Either differs.
pub fn check_array(array: &Array, wanted: &[usize], ty: Type, shape: &[usize]) -> Result<(), Diagnostic> {
    let (cause, remedy) = if ty != array.ty {
        (format!("holds {ty}, but is declared as {}", array.ty), "convert it, or change the declaration")
    } else if shape != wanted {
        (format!("has shape {shape:?}, but its axes have lengths {wanted:?}"), "pass that shape, or sizes that agree")
    } else {
        return Ok(());
    };
    Err(Diagnostic::new(array.span, format!("`{}` {cause}", array.name), remedy))
}
