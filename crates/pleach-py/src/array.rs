//! A NumPy array that has the element type of its argument, and can be written if the kernel writes it.
#![expect(unsafe_code, reason = "an array's address and flags are fields of NumPy's C struct")]

use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, PyArrayObject_fields};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pleach::kernel::{Array, Role};
use pleach::{Diagnostic, Type};
use pyo3::prelude::*;

#[derive(Clone)]
pub struct Ndarray<'py> {
    pub object: Bound<'py, PyUntypedArray>,
    /// The address of the first element.
    pub first: usize,
    /// Whether C can use the elements where they lie: in this machine's byte order, and aligned to their size.
    pub is_native: bool,
}

/// NumPy's kind of a type, which with its size names a dtype.
fn kind(ty: Type) -> u8 {
    match ty {
        Type::Bool => b'b',
        Type::F32 | Type::F64 => b'f',
        _ => b'i',
    }
}

/// The name of a type's dtype in this machine's byte order.
pub fn dtype(ty: Type) -> String {
    format!("{}{}", kind(ty) as char, ty.size())
}

impl<'py> Ndarray<'py> {
    pub fn new(declared: &Array, object: Bound<'py, PyUntypedArray>) -> Result<Self, Diagnostic> {
        let refuse =
            |cause: &str, remedy| Diagnostic::new(declared.span, format!("`{}` {cause}", declared.name), remedy);
        let (dtype, size) = (object.dtype(), declared.ty.size());
        if dtype.kind() != kind(declared.ty) || dtype.itemsize() != size {
            let cause = format!("holds {dtype}, but is declared as {}", declared.ty);
            return Err(refuse(&cause, "convert it, or change the declaration"));
        }
        // SAFETY: `object` is a live NumPy array.
        let PyArrayObject_fields { data, flags, .. } = unsafe { &*_PyArray_GET_ITEM_DATA(object.as_array_ptr()) };
        let first = *data as usize;
        if declared.role != Role::In && flags & NPY_ARRAY_WRITEABLE == 0 {
            return Err(refuse("is written, but is read-only", "pass an array that can be written"));
        }
        let is_whole = |(&length, stride): (&usize, &isize)| length < 2 || stride.unsigned_abs().is_multiple_of(size);
        let is_aligned = first.is_multiple_of(size) && object.shape().iter().zip(object.strides()).all(is_whole);
        Ok(Self { first, is_native: is_aligned && dtype.is_native_byteorder() != Some(false), object })
    }

    /// Zeros, dense in row-major order or else in column-major order.
    pub fn zeros(
        py: Python<'py>,
        declared: &Array,
        shape: &[usize],
        is_fortran: bool,
    ) -> PyResult<Bound<'py, PyUntypedArray>> {
        let arguments = (shape, dtype(declared.ty), if is_fortran { "F" } else { "C" });
        Ok(py.import("numpy")?.call_method1("zeros", arguments)?.cast_into()?)
    }

    pub fn shape(&self) -> &[usize] {
        self.object.shape()
    }

    /// The distances in bytes along the axes.
    pub fn strides(&self) -> &[isize] {
        self.object.strides()
    }

    /// Whether two elements may share a byte: some stride does not clear all that the shorter ones reach.
    pub fn is_crowded(&self) -> bool {
        let axes = self.strides().iter().map(|stride| stride.unsigned_abs()).zip(self.shape());
        let mut axes: Vec<_> = axes.filter(|&(_, &length)| length > 1).collect();
        axes.sort_unstable();
        let clear = |reach: usize, (stride, length): (usize, &usize)| {
            (stride >= reach).then(|| reach.saturating_add(stride.saturating_mul(length - 1)))
        };
        !self.object.is_empty() && axes.into_iter().try_fold(self.object.dtype().itemsize(), clear).is_none()
    }
}
