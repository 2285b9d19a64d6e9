//! The reference interpreter, and the data of a call.
//!
//! It runs a kernel's statements in order, checks every access, and shares no analysis with the optimizer.
//!
//! ```
//! use pleach_interp::{Arguments, Tensor, interpret};
//!
//! let kernel = pleach_syntax::parse("kernel twice(n: i64, inout a: f64[n]) { forall i in 0..n { a[i] *= 2 } }")?;
//! let mut arguments = Arguments::new().with("n", 2).with("a", Tensor::from(vec![1.0, 4.0]));
//! interpret(&kernel, &mut arguments)?;
//! assert_eq!(arguments.tensor("a"), Some(&Tensor::from(vec![2.0, 8.0])));
//! # Ok::<(), pleach_kernel::Diagnostic>(())
//! ```

mod arguments;
mod count;
mod evaluate;
mod execute;
mod extent;
mod memory;
mod needs;
mod plan;
mod tensor;
mod widen;

pub use arguments::{Arguments, Call, Datum, check_array, convert};
pub use count::{Counts, count};
pub use execute::{Handler, interpret, interpret_with};
pub use extent::{integer, shape};
pub use memory::Memory;
pub use tensor::{Element, Tensor, dense_strides, offsets};
