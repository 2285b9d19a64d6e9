//! Puts a row-major tensor where compiled code expects its elements, and takes the results back.
//!
//! A 2 x 3 array declared with the order `[1, 0]` has the strides `[1, 2]`, and so is copied. A row-major one is not.

use pleach_expr::Value;
use pleach_interp::{Tensor, dense_strides, integer, offsets};
use pleach_kernel::{Array, Diagnostic, Kernel, Role};

/// An array argument in its declared layout.
pub struct Placed<'a> {
    tensor: &'a mut Tensor,
    role: Role,
    copy: Option<Packed>,
}

struct Packed {
    buffer: Tensor,
    /// The position in `buffer` of the first element.
    start: usize,
    strides: Vec<i64>,
}

impl<'a> Placed<'a> {
    /// Places a tensor that has the type and shape of `array`.
    pub fn new(kernel: &Kernel, array: &Array, scalars: &[Value], tensor: &'a mut Tensor) -> Result<Self, Diagnostic> {
        let (shape, layout) = (tensor.shape(), &array.layout);
        let strides = match &layout.strides {
            None => dense_strides(shape, layout.order.iter().copied()),
            Some(strides) => {
                let strides = strides.iter().map(|&stride| integer(kernel, stride, scalars)).collect::<Option<_>>();
                let message = || format!("a stride of `{}` divides by zero", array.name);
                strides.ok_or_else(|| Diagnostic::new(array.span, message(), "pass a divisor that is not zero"))?
            }
        };
        let align = layout.align.map_or(1, |bytes| bytes as usize);
        let suits =
            strides == dense_strides(shape, 0..shape.len()) && tensor.bytes().as_ptr().addr().is_multiple_of(align);
        let copy = if suits { None } else { Some(Packed::new(array, tensor, strides, align)?) };
        Ok(Self { tensor, role: array.role, copy })
    }

    /// The address of the first element, good for all of them.
    pub fn first(&mut self) -> *mut u8 {
        match &mut self.copy {
            Some(copy) => copy.buffer.bytes_mut().as_mut_ptr().wrapping_add(copy.start * self.tensor.ty().size()),
            None => self.tensor.bytes_mut().as_mut_ptr(),
        }
    }

    /// Brings what the kernel wrote into the tensor.
    pub fn finish(self) {
        if let Some(copy) = self.copy.filter(|_| self.role != Role::In) {
            self.tensor.gather(&copy.buffer, &copy.strides, copy.start);
        }
    }
}

impl Packed {
    fn new(array: &Array, tensor: &Tensor, strides: Vec<i64>, align: usize) -> Result<Self, Diagnostic> {
        let size = array.ty.size();
        // How far the elements reach from the first in one direction. Saturated lengths fail to allocate.
        let reach = |sign: i64| {
            let axes = tensor.shape().iter().zip(&strides).filter(|axis| axis.1.signum() == sign && !tensor.is_empty());
            axes.map(|(n, stride)| (n - 1).saturating_mul(stride.unsigned_abs() as usize))
                .fold(0, usize::saturating_add)
        };
        let length = reach(-1).saturating_add(reach(1)).saturating_add(1 + align / size);
        let mut buffer = Tensor::zeros(array, &[length])?;
        let unaligned = buffer.bytes().as_ptr().addr() + reach(-1) * size;
        let start = reach(-1) + (unaligned.next_multiple_of(align) - unaligned) / size;
        // A byte for each place shows whether two elements share it. Only equal elements of an input may.
        let mut claims = Tensor::zeros(array, &[length])?;
        for (position, offset) in offsets(tensor.shape(), &strides, start).enumerate() {
            let element = &tensor.bytes()[position * size..][..size];
            let place = &mut buffer.bytes_mut()[offset * size..][..size];
            let is_taken = std::mem::replace(&mut claims.bytes_mut()[offset], 1) == 1;
            if is_taken && (array.role != Role::In || place != element) {
                let message = format!("the strides {strides:?} make elements of `{}` overlap", array.name);
                return Err(Diagnostic::new(array.span, message, "pass strides that give each element its own place"));
            }
            place.copy_from_slice(element);
        }
        Ok(Self { buffer, start, strides })
    }
}
