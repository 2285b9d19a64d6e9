//! A compiled kernel behind a safe call: arguments are checked and laid out as declared before C sees a pointer.
#![expect(unsafe_code, reason = "this module is the safe wrapper around generated code")]

use crate::layout::Placed;
use crate::{Compiled, Error, Machine, Options, compile};
use pleach_expr::{ArrayId, Type, Value};
use pleach_interp::{Arguments, Call};
use pleach_jit::{Host, Jit, Library};
use pleach_kernel::{Argument, Diagnostic, Kernel, Span};
use std::ffi::c_void;

/// A kernel as machine code, ready to be called any number of times and from any thread.
#[derive(Clone, Debug)]
pub struct Executable {
    kernel: Kernel,
    library: Library,
    failures: Vec<Diagnostic>,
    /// The room that its profile needs, or 0.
    report_bytes: usize,
}

/// Why a kernel did not become machine code.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// It did not become C.
    #[error(transparent)]
    Compile(#[from] Error),
    /// It has an opaque statement or sync, whose code only its author has.
    #[error("`{0}` is opaque, so the kernel cannot run by itself; emit the C and link it with a definition of `{0}`")]
    Opaque(String),
    /// The C could not be built or loaded.
    #[error(transparent)]
    Jit(#[from] pleach_jit::Error),
}

/// Room for a scalar argument in its declared type.
#[repr(C)]
union Cell {
    i8: i8,
    i16: i16,
    i32: i32,
    i64: i64,
    f32: f32,
    f64: f64,
}

impl Cell {
    fn new(value: Value, ty: Type) -> Self {
        match value {
            Value::Int(value) if ty == Type::I8 => Self { i8: value as i8 },
            Value::Int(value) if ty == Type::I16 => Self { i16: value as i16 },
            Value::Int(value) if ty == Type::I32 => Self { i32: value as i32 },
            Value::Int(i64) => Self { i64 },
            Value::F32(f32) => Self { f32 },
            Value::F64(f64) => Self { f64 },
            Value::Bool(_) => unreachable!("no scalar argument is a truth value"),
        }
    }
}

impl Executable {
    /// Optimizes `kernel`, and builds its C or takes that from the cache.
    ///
    /// # Errors
    /// Those of [`compile`] and of [`Executable::from_c`].
    pub fn build(kernel: &Kernel, options: &Options, jit: &Jit) -> Result<Self, BuildError> {
        Self::load(kernel, compile(kernel, &Options { split: None, ..options.clone() })?, jit)
    }

    /// Like [`Executable::build`], for [`Executable::profile`].
    ///
    /// # Errors
    /// Those of [`Executable::build`].
    pub fn profiled(kernel: &Kernel, options: &Options, source: &crate::Source, jit: &Jit) -> Result<Self, BuildError> {
        Self::load(kernel, crate::profiled(kernel, &Options { split: None, ..options.clone() }, source)?, jit)
    }

    pub(crate) fn load(kernel: &Kernel, Compiled { c, function, .. }: Compiled, jit: &Jit) -> Result<Self, BuildError> {
        let report_bytes = function.profile.as_deref().map_or(0, pleach_lower::c::report_bytes);
        if let Some(name) = c.undefined.first() {
            return Err(BuildError::Opaque(name.clone()));
        }
        // SAFETY: this is the C of `kernel`, which checks every access that is not proven to be in bounds.
        Ok(Self { report_bytes, ..unsafe { Self::from_c(kernel, &(c.source + &c.entry), c.failures, jit) }? })
    }

    /// Builds C of the caller's own for `kernel`. A result `k` of 1 or more stands for `failures[k - 1]`.
    ///
    /// # Errors
    /// The C compiler is missing or fails, or its output cannot be loaded.
    ///
    /// # Safety
    /// `source` defines `int pleach_call(void **arguments, int threads)`, which takes the arguments of `kernel`, touches
    /// only their elements, writes no `in` array, and is re-entrant.
    pub unsafe fn from_c(
        kernel: &Kernel,
        source: &str,
        failures: Vec<Diagnostic>,
        jit: &Jit,
    ) -> Result<Self, pleach_jit::Error> {
        // SAFETY: the caller answers for `source`.
        Ok(unsafe { Self::from_library(kernel, jit.load(source)?, failures) })
    }

    /// Like [`Executable::from_c`], for C that is loaded already, such as one of several kernels in a file.
    ///
    /// # Safety
    /// The entry point is what [`Executable::from_c`] asks of `pleach_call`.
    pub unsafe fn from_library(kernel: &Kernel, library: Library, failures: Vec<Diagnostic>) -> Self {
        Self { kernel: kernel.clone(), library, failures, report_bytes: 0 }
    }

    /// Runs the kernel on `threads` threads, or OpenMP's default number if that is 0, and leaves its results in
    /// `arguments`. An array is copied only if its declared layout differs from a tensor's.
    ///
    /// # Errors
    /// The arguments do not suit the kernel, or the kernel fails at entry or while running.
    pub fn call(&self, arguments: &mut Arguments, threads: u16) -> Result<(), Diagnostic> {
        self.profile(arguments, threads).map(drop)
    }

    /// Like [`Executable::call`], and gives the table of the sections. That is empty unless the kernel is
    /// [profiled](Executable::profiled).
    ///
    /// # Errors
    /// Those of [`Executable::call`].
    pub fn profile(&self, arguments: &mut Arguments, threads: u16) -> Result<String, Diagnostic> {
        let mut report = vec![0_u64; self.report_bytes.div_ceil(8)];
        // SAFETY: `bind` has checked each type and shape, and the report has its room.
        unsafe { self.call_bound(arguments.bind(&self.kernel)?, threads, &mut report) }?;
        let text: Vec<_> = report.into_iter().flat_map(u64::to_ne_bytes).take_while(|&byte| byte != 0).collect();
        Ok(String::from_utf8_lossy(&text).into())
    }

    /// Runs the kernel on tensors of the types and shapes that the C expects, with the words of [`Executable::enter`].
    pub(crate) unsafe fn call_bound(&self, call: Call, threads: u16, words: &mut [u64]) -> Result<(), Diagnostic> {
        let kernel = &self.kernel;
        let place = |(array, tensor): (_, Option<_>)| tensor.map(|t| Placed::new(kernel, array, &call.scalars, t));
        let placed = kernel.arrays.iter().zip(call.tensors).map(place).map(Option::transpose);
        let mut arrays = placed.collect::<Result<Vec<_>, _>>()?;
        let first = |id: ArrayId| arrays[id.index()].as_mut().expect("no scalar argument is a temp").first();
        // SAFETY: the caller answers for the shapes, `Placed` gives the declared layout, and all is borrowed
        // exclusively until the call returns.
        unsafe { self.enter(&call.scalars, first, threads, words) }?;
        arrays.into_iter().flatten().for_each(Placed::finish);
        Ok(())
    }

    /// Like [`Executable::call`], on memory of the caller's: `first` gives the address of an array's first element.
    ///
    /// # Errors
    /// The kernel fails at entry or while running.
    ///
    /// # Safety
    /// `scalars` has the value of each of [`Kernel::scalars`] in its declared type. Each array has the type, shape and
    /// layout that is declared for those values, and can be written unless it is an `in` array.
    pub unsafe fn call_in_place(
        &self,
        scalars: &[Value],
        first: impl FnMut(ArrayId) -> *mut u8,
        threads: u16,
    ) -> Result<(), Diagnostic> {
        // SAFETY: the caller answers for the same.
        unsafe { self.enter(scalars, first, threads, &mut vec![0; self.report_bytes.div_ceil(8)]) }
    }

    /// [`Executable::call_in_place`], with one more pointer: to the room for a profile, or to a rank's request.
    pub(crate) unsafe fn enter(
        &self,
        scalars: &[Value],
        mut first: impl FnMut(ArrayId) -> *mut u8,
        threads: u16,
        words: &mut [u64],
    ) -> Result<(), Diagnostic> {
        let mut cells: Vec<_> = scalars.iter().zip(&self.kernel.scalars).map(|(&v, s)| Cell::new(v, s.ty)).collect();
        let cells = cells.as_mut_ptr();
        let pointer = |argument: &Argument| match *argument {
            Argument::Scalar(k) => cells.wrapping_add(k).cast::<c_void>(),
            Argument::Array(id) => first(id).cast(),
        };
        let mut pointers: Vec<_> = self.kernel.arguments.iter().map(pointer).collect();
        pointers.push(words.as_mut_ptr().cast());
        // SAFETY: the caller answers for the arrays, and each cell holds its declared type.
        let code = unsafe { self.library.call(&mut pointers, threads) };
        if code == 0 {
            return Ok(());
        }
        let known = usize::try_from(code).ok().and_then(|code| self.failures.get(code - 1)).cloned();
        let unknown = format!("the kernel returned the unknown code {code}");
        Err(known.unwrap_or_else(|| Diagnostic::new(Span::default(), unknown, "report this as a bug")))
    }
}

/// The machine that this process runs on, for [`Options::machine`].
pub fn host_machine() -> Machine {
    let Host { vector_bytes, l1_bytes, l2_bytes, l3_bytes, .. } = pleach_jit::host();
    Machine { vector_bytes, l1_bytes, l2_bytes, l3_bytes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pleach_interp::Tensor;
    use pleach_kernel::Layout;

    /// Adds `c` times its offset in memory to each element, and fails if the array is not aligned to `align`.
    const SOURCE: &str = "
        int pleach_call(void **a, int threads) {
          int s0 = *(int *)a[0], s1 = *(int *)a[1];
          float c = *(float *)a[2];
          double *u = a[4];
          if ((unsigned long)u % *(long *)a[3]) return 1;
          for (int i = 0; i < 2; i++) for (int j = 0; j < 3; j++) u[i*s0 + j*s1] += c*(i*s0 + j*s1);
          return 0;
        }";

    fn call(layout: impl Fn(&mut Kernel) -> Layout, strides: [i64; 2], align: i64) -> Result<Vec<f64>, Diagnostic> {
        let mut kernel = crate::parse("kernel k(s0: i32, s1: i32, c: f32, align: i64, inout u: f64[2, 3]) { }")?;
        kernel.arrays[0].layout = layout(&mut kernel);
        let jit = Jit { cache: None, ..Jit::from_env().unwrap() };
        let failures = vec![Diagnostic::new(Span::default(), "misaligned", "")];
        // SAFETY: each test passes the strides that its layout has.
        let executable = unsafe { Executable::from_c(&kernel, SOURCE, failures, &jit) }.unwrap();
        let u = Tensor::new([2, 3], vec![0.0, 1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        let data = vec![strides[0].into(), strides[1].into(), 10.into(), align.into(), u.into()];
        let mut arguments = Arguments::positional(&kernel, data)?;
        executable.call(&mut arguments, 1)?;
        Ok(arguments.tensor("u").unwrap().elements().unwrap().to_vec())
    }

    fn strided(strides: [i64; 2]) -> Result<Vec<f64>, Diagnostic> {
        let layout = |kernel: &mut Kernel| Layout {
            strides: Some(strides.map(|stride| kernel.exprs.int(stride)).to_vec()),
            align: Some(4096),
            ..Layout::row_major(2)
        };
        call(layout, strides.map(|stride| stride.min(100)), 4096)
    }

    #[test]
    fn arrays_arrive_in_their_declared_layout() {
        assert_eq!(call(|_| Layout::row_major(2), [3, 1], 8).unwrap(), [0.0, 11.0, 22.0, 33.0, 44.0, 55.0]);
        let fortran = |_: &mut Kernel| Layout { order: vec![1, 0], ..Layout::row_major(2) };
        assert_eq!(call(fortran, [1, 2], 8).unwrap(), [0.0, 21.0, 42.0, 13.0, 34.0, 55.0]);
        assert_eq!(strided([-8, 2]).unwrap(), [0.0, 21.0, 42.0, -77.0, -56.0, -35.0]);
    }

    #[test]
    fn failures_come_back_as_diagnostics() {
        assert_eq!(call(|_| Layout::row_major(2), [3, 1], i64::MAX).unwrap_err().message, "misaligned");
        assert!(strided([1, 1]).unwrap_err().message.contains("overlap"));
        assert!(strided([i64::MAX, 1]).unwrap_err().message.contains("memory"));
    }
}
