//! The arrays of a running kernel, behind checked reads and writes by subscript.

use crate::arguments::Call;
use crate::extent::{Extent, extents};
use crate::tensor::Tensor;
use pleach_expr::{ArrayId, Value};
use pleach_kernel::{Diagnostic, Kernel, Role, Span};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A few integers: subscripts, or the slots they are stored at.
pub(crate) type Coordinates = SmallVec<[i64; 4]>;

/// Every array of a call, temps and streams included.
pub struct Memory<'a> {
    kernel: &'a Kernel,
    pub(crate) extents: Vec<Vec<Extent>>,
    stores: Vec<Store<'a>>,
}

enum Store<'a> {
    Argument(&'a mut Tensor),
    Temp(Tensor),
    /// The elements written so far, since an `auto` axis has no bounds.
    Widened(FxHashMap<Coordinates, Value>),
    Stream(Vec<Value>),
}

pub(crate) fn exhausted(span: Span, what: &str) -> Diagnostic {
    Diagnostic::new(span, format!("there is not enough memory for {what}"), "use smaller sizes")
}

impl<'a> Memory<'a> {
    pub(crate) fn new(kernel: &'a Kernel, call: Call<'a>) -> Result<Self, Diagnostic> {
        let mut memory = Self { kernel, extents: Vec::new(), stores: Vec::new() };
        for (array, tensor) in kernel.arrays.iter().zip(call.tensors) {
            let extents = extents(kernel, array, &call.scalars)?;
            memory.stores.push(match tensor {
                Some(tensor) => Store::Argument(tensor),
                None if array.role == Role::Stream => Store::Stream(Vec::new()),
                None => {
                    // One column of a widened temp must fit too.
                    let fixed = extents.iter().filter(|&&extent| extent != Extent::Auto);
                    let zeros = Tensor::zeros(array, &fixed.map(|extent| extent.len()).collect::<Vec<_>>())?;
                    if extents.contains(&Extent::Auto) {
                        Store::Widened(FxHashMap::default())
                    } else {
                        Store::Temp(zeros)
                    }
                }
            });
            memory.extents.push(extents);
        }
        Ok(memory)
    }

    /// The array of this name.
    pub fn array(&self, name: &str) -> Option<ArrayId> {
        self.kernel.arrays.iter().position(|array| array.name == name).map(ArrayId::new)
    }

    /// The element at these subscripts.
    ///
    /// # Errors
    /// The array has no such element.
    pub fn read(&self, id: ArrayId, subscripts: &[i64]) -> Result<Value, Diagnostic> {
        let extents = &self.extents[id.index()];
        let found = match &self.stores[id.index()] {
            Store::Argument(tensor) => position(extents, subscripts).map(|position| tensor.get(position)),
            Store::Temp(tensor) => position(extents, subscripts).map(|position| tensor.get(position)),
            Store::Widened(elements) => {
                let zero = Value::Int(0).cast(self.kernel.arrays[id.index()].ty);
                Some(elements.get(&self.slots(id, subscripts)?).copied().unwrap_or(zero))
            }
            Store::Stream(_) => None,
        };
        found.ok_or_else(|| self.slots(id, subscripts).expect_err("there is no such element"))
    }

    /// Stores `value`, converted to the array's type, at these subscripts.
    ///
    /// # Errors
    /// The array has no such element or is an `in` array, or there is not enough memory.
    pub fn write(&mut self, id: ArrayId, subscripts: &[i64], value: Value) -> Result<(), Diagnostic> {
        let (array, slots) = (&self.kernel.arrays[id.index()], self.slots(id, subscripts)?);
        if array.role == Role::In {
            let message = format!("`{}` is an `in` array and is never written", array.name);
            return Err(Diagnostic::new(array.span, message, "declare it as `inout`"));
        }
        let at = || position(&self.extents[id.index()], subscripts).expect("it has slots");
        match &mut self.stores[id.index()] {
            Store::Argument(tensor) => tensor.set(at(), value),
            Store::Temp(tensor) => tensor.set(at(), value),
            Store::Widened(elements) => {
                elements.try_reserve(1).map_err(|_| exhausted(array.span, &format!("`{}`", array.name)))?;
                elements.insert(slots, value.cast(array.ty));
            }
            Store::Stream(_) => unreachable!("a stream has no slots"),
        }
        Ok(())
    }

    /// The elements of a stream, the newest last.
    pub(crate) fn stream(&mut self, id: ArrayId) -> &mut Vec<Value> {
        let Store::Stream(elements) = &mut self.stores[id.index()] else { unreachable!("the kernel is checked") };
        elements
    }

    pub(crate) fn push(&mut self, id: ArrayId, value: Value) -> Result<(), Diagnostic> {
        let stream = &self.kernel.arrays[id.index()];
        let elements = self.stream(id);
        elements.try_reserve(1).map_err(|_| exhausted(stream.span, &format!("`{}`", stream.name)))?;
        elements.push(value);
        Ok(())
    }

    pub(crate) fn slots(&self, id: ArrayId, subscripts: &[i64]) -> Result<Coordinates, Diagnostic> {
        let (array, extents) = (&self.kernel.arrays[id.index()], &self.extents[id.index()]);
        let slots: Coordinates = extents.iter().zip(subscripts).map_while(|(extent, &i)| extent.slot(i)).collect();
        let cause = match extents.get(slots.len()) {
            _ if array.role == Role::Stream => "it is a stream".into(),
            _ if subscripts.len() != extents.len() => format!("the array has {} axes", extents.len()),
            Some(Extent::Range { lo, hi }) => format!("axis {} has the indices {lo}..{hi}", slots.len()),
            _ => return Ok(slots),
        };
        let message = format!("`{}{subscripts:?}` is out of bounds: {cause}", array.name);
        Err(Diagnostic::new(array.span, message, "guard the access, or make the array larger"))
    }
}

/// Where in a tensor an element lies, if there is one.
#[inline]
fn position(extents: &[Extent], subscripts: &[i64]) -> Option<usize> {
    let next = |position: usize, (extent, &index): (&Extent, &i64)| {
        // An empty array may have axes whose product overflows.
        position.checked_mul(extent.len())?.checked_add(extent.slot(index)? as usize)
    };
    extents.iter().zip(subscripts).try_fold(0, next).filter(|_| extents.len() == subscripts.len())
}
