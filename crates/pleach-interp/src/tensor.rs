//! Dense row-major arrays of any element type: `Tensor::new([2, 3], vec![0.0_f32; 6])`.

use num_traits::AsPrimitive;
use pleach_expr::{Type, Value};
use pleach_kernel::{Array, Diagnostic};

/// The elements of an array in logical row-major order, whatever layout the kernel declares.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    shape: Vec<usize>,
    data: Data,
}

use sealed::Data;
mod sealed {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Data {
        Bool(Vec<u8>),
        I8(Vec<i8>),
        I16(Vec<i16>),
        I32(Vec<i32>),
        I64(Vec<i64>),
        F32(Vec<f32>),
        F64(Vec<f64>),
    }

    pub trait Stored: Sized {
        fn wrap(elements: Vec<Self>) -> Data;
    }
}

/// The Rust types that arrays hold: the signed integers, the floats, and for `bool` a `u8` that is 0 or 1.
pub trait Element: bytemuck::Pod + sealed::Stored {
    /// The same type in the kernel language.
    const TYPE: Type;
}

macro_rules! elements {
    ($($rust:ty => $name:ident),*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$name;
        }

        impl sealed::Stored for $rust {
            fn wrap(elements: Vec<Self>) -> Data {
                Data::$name(elements)
            }
        }
    )*};
}
elements!(u8 => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64);

macro_rules! each_type {
    ($data:expr, $elements:ident => $body:expr) => {
        match $data {
            Data::Bool($elements) => $body,
            Data::I8($elements) => $body,
            Data::I16($elements) => $body,
            Data::I32($elements) => $body,
            Data::I64($elements) => $body,
            Data::F32($elements) => $body,
            Data::F64($elements) => $body,
        }
    };
}

fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1_usize, |count, &n| count.checked_mul(n)) }
}

impl Tensor {
    /// A tensor of these elements, unless their number does not suit the shape.
    pub fn new<T: Element>(shape: impl Into<Vec<usize>>, elements: Vec<T>) -> Option<Self> {
        let shape = shape.into();
        (element_count(&shape) == Some(elements.len())).then(|| Self { shape, data: T::wrap(elements) })
    }

    /// Zeros of the type of `array`. Their pages cost nothing until they are touched.
    ///
    /// # Errors
    /// There is not enough memory.
    pub fn zeros(array: &Array, shape: &[usize]) -> Result<Self, Diagnostic> {
        fn zeroed<T: Element>(shape: &[usize]) -> Option<Tensor> {
            Tensor::new(shape, bytemuck::try_zeroed_vec::<T>(element_count(shape)?).ok()?)
        }
        let tensor = match array.ty {
            Type::Bool => zeroed::<u8>(shape),
            Type::I8 => zeroed::<i8>(shape),
            Type::I16 => zeroed::<i16>(shape),
            Type::I32 => zeroed::<i32>(shape),
            Type::I64 => zeroed::<i64>(shape),
            Type::F32 => zeroed::<f32>(shape),
            Type::F64 => zeroed::<f64>(shape),
        };
        tensor.ok_or_else(|| crate::memory::exhausted(array.span, &format!("`{}`, of shape {shape:?}", array.name)))
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    #[inline]
    pub fn ty(&self) -> Type {
        fn of<T: Element>(_: &[T]) -> Type {
            T::TYPE
        }
        each_type!(&self.data, elements => of(elements))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        each_type!(&self.data, elements => elements.len())
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, if they are `T`s.
    pub fn elements<T: Element>(&self) -> Option<&[T]> {
        (self.ty() == T::TYPE).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// The elements as they lie in memory.
    pub fn bytes(&self) -> &[u8] {
        each_type!(&self.data, elements => bytemuck::cast_slice(elements))
    }

    /// The elements as they lie in memory, to be changed.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        each_type!(&mut self.data, elements => bytemuck::cast_slice_mut(elements))
    }

    /// The element at a row-major position, which must be below [`Tensor::len`].
    #[inline]
    pub fn get(&self, position: usize) -> Value {
        match &self.data {
            Data::Bool(elements) => Value::Bool(elements[position] != 0),
            Data::I8(elements) => Value::Int(elements[position].into()),
            Data::I16(elements) => Value::Int(elements[position].into()),
            Data::I32(elements) => Value::Int(elements[position].into()),
            Data::I64(elements) => Value::Int(elements[position]),
            Data::F32(elements) => Value::F32(elements[position]),
            Data::F64(elements) => Value::F64(elements[position]),
        }
    }

    /// Stores `value`, converted as by [`Value::cast`], at a row-major position, which must be below [`Tensor::len`].
    #[inline]
    pub fn set(&mut self, position: usize, value: Value) {
        let value = value.cast(self.ty());
        match (&mut self.data, value) {
            (Data::Bool(elements), Value::Bool(x)) => elements[position] = x.into(),
            (Data::I8(elements), Value::Int(x)) => elements[position] = x as i8,
            (Data::I16(elements), Value::Int(x)) => elements[position] = x as i16,
            (Data::I32(elements), Value::Int(x)) => elements[position] = x as i32,
            (Data::I64(elements), Value::Int(x)) => elements[position] = x,
            (Data::F32(elements), Value::F32(x)) => elements[position] = x,
            (Data::F64(elements), Value::F64(x)) => elements[position] = x,
            _ => unreachable!("a cast gives the type it is asked for"),
        }
    }

    /// Takes each element from its place in `buffer`, as [`offsets`] gives it.
    pub fn gather(&mut self, buffer: &Self, strides: &[i64], start: usize) {
        for (position, offset) in offsets(&self.shape.clone(), strides, start).enumerate() {
            self.set(position, buffer.get(offset));
        }
    }

    /// Every element in row-major order.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// The least, the greatest and the mean element, unless there is none. One NaN makes all three NaN.
    pub fn summary(&self) -> Option<[Value; 3]> {
        fn scan<T: Copy + PartialOrd>(elements: &[T], real: impl Fn(T) -> f64) -> Option<([usize; 2], f64)> {
            let (mut least, mut greatest, mut sum) = ((0, *elements.first()?), (0, elements[0]), 0.0);
            for (position, &element) in elements.iter().enumerate() {
                if real(element).is_nan() {
                    return Some(([position; 2], f64::NAN));
                } else if element < least.1 {
                    least = (position, element);
                } else if element > greatest.1 {
                    greatest = (position, element);
                }
                sum += real(element);
            }
            Some(([least.0, greatest.0], sum))
        }
        let (ends, sum) = each_type!(&self.data, elements => scan(elements, AsPrimitive::as_))?;
        let [least, greatest] = ends.map(|position| self.get(position));
        Some([least, greatest, Value::F64(sum / self.len() as f64)])
    }
}

impl<T: Element> From<Vec<T>> for Tensor {
    /// A tensor of one axis.
    fn from(elements: Vec<T>) -> Self {
        Self { shape: vec![elements.len()], data: T::wrap(elements) }
    }
}

/// The strides of a dense array whose axes lie in memory in `order`, the slowest first.
pub fn dense_strides(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> Vec<i64> {
    let mut strides = vec![0; shape.len()];
    order.rev().fold(1_i64, |stride, axis| {
        strides[axis] = stride;
        // Only an empty array can overflow, and its strides are never used.
        stride.wrapping_mul(shape[axis] as i64)
    });
    strides
}

/// Where each element of a `shape`, taken in row-major order, lies if the first is at `start` and neighbours are
/// `strides` apart. The caller sees to it that the results fit.
pub fn offsets(shape: &[usize], strides: &[i64], start: usize) -> impl Iterator<Item = usize> {
    let mut index = vec![0; shape.len()];
    std::iter::successors((!shape.contains(&0)).then_some(start), move |&(mut offset)| {
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                return Some(offset.wrapping_add_signed(strides[axis] as isize));
            }
            offset = offset.wrapping_add_signed(-(std::mem::take(&mut index[axis]) as isize * strides[axis] as isize));
        }
        None
    })
}
