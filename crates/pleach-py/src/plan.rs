//! All that a call needs and that follows from the shapes and strides of its arrays, worked out once for each geometry:
//! the sizes, the shapes of missing outputs, and the machine code for those layouts.

use crate::failure::Failure;
use crate::placement::{Placement, variant};
use crate::signature::{Given, sizes};
use pleach::expr::{Node, Symbol};
use pleach::kernel::Array;
use pleach::run::scalars_for_shapes;
use pleach::{BuildError, Executable, Jit, Kernel, Options, Value};
use pleach_interp::{check_array, dense_strides, shape};
use pyo3::Python;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many geometries are remembered. Machine code is kept whatever becomes of its plans.
const REMEMBERED: usize = 1024;

pub struct Planner {
    pub kernel: Kernel,
    pub options: Options,
    interpret: bool,
    is_size: Vec<bool>,
    plans: Mutex<FxHashMap<Vec<i64>, Arc<Plan>>>,
    /// Locked while compiling, and so never by a thread that holds the GIL.
    variants: Mutex<FxHashMap<Vec<Placement>, Arc<Executable>>>,
}

pub struct Plan {
    /// The scalars of the call that was planned, then the strides that the machine code takes.
    pub scalars: Vec<Value>,
    /// The shape of each array argument.
    pub shapes: Vec<Vec<usize>>,
    /// None if the kernel is interpreted.
    pub executable: Option<Arc<Executable>>,
}

/// An array's shape and its strides in elements, and whether it has the alignment that it declares.
struct Geometry {
    shape: Vec<usize>,
    strides: Vec<i64>,
    is_aligned: bool,
}

/// A panic leaves a map whole, so its lock is still good.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether an output that the call lacks is made in column-major order.
pub fn is_fortran(array: &Array) -> bool {
    array.layout.order.iter().rev().is_sorted()
}

fn is_aligned(array: &Array, first: usize) -> bool {
    array.layout.align.is_none_or(|bytes| first.is_multiple_of(bytes as usize))
}

impl Planner {
    pub fn new(kernel: Kernel, options: Options, interpret: bool) -> Self {
        let is_size = sizes(&kernel, true);
        Self { kernel, options, interpret, is_size, plans: Mutex::default(), variants: Mutex::default() }
    }

    pub fn interprets(&self) -> bool {
        self.interpret
    }

    /// How many layouts have machine code.
    pub fn variants(&self) -> usize {
        lock(&self.variants).len()
    }

    /// The array arguments, which come before the temps.
    pub fn arrays(&self) -> &[Array] {
        &self.kernel.arrays[..self.kernel.arrays.partition_point(|array| array.role.is_argument())]
    }

    /// The plan for a call whose arrays are all native.
    pub fn plan(&self, py: Python, given: &Given) -> Result<Arc<Plan>, Failure> {
        let key = self.key(given);
        if let Some(plan) = lock(&self.plans).get(&key) {
            return Ok(plan.clone());
        }
        let geometry = |(array, given): (&Array, &Option<crate::array::Ndarray>)| {
            given.as_ref().map(|given| Geometry {
                shape: given.shape().to_vec(),
                strides: given.strides().iter().map(|&bytes| bytes as i64 / array.ty.size() as i64).collect(),
                is_aligned: is_aligned(array, given.first),
            })
        };
        let geometries: Vec<_> = self.arrays().iter().zip(&given.arrays).map(geometry).collect();
        let scalars = given.scalars.clone();
        let plan = Arc::new(py.detach(|| self.work_out(scalars, geometries))?);
        let mut plans = lock(&self.plans);
        if plans.len() == REMEMBERED {
            plans.clear();
        }
        plans.insert(key, plan.clone());
        Ok(plan)
    }

    /// All that a plan depends on.
    fn key(&self, given: &Given) -> Vec<i64> {
        let mut key = Vec::with_capacity(2 * given.scalars.len() + 10 * given.arrays.len());
        for (value, &is_size) in given.scalars.iter().zip(&self.is_size) {
            key.push(value.is_some().into());
            key.extend(if let (Some(Value::Int(size)), true) = (value, is_size) { Some(size) } else { None });
        }
        for (array, given) in self.arrays().iter().zip(&given.arrays) {
            key.push(given.as_ref().map_or(-1, |given| given.shape().len() as i64));
            if let Some(given) = given {
                key.extend(given.shape().iter().map(|&length| length as i64));
                key.extend(given.strides().iter().map(|&stride| stride as i64));
                key.push(is_aligned(array, given.first).into());
            }
        }
        key
    }

    fn work_out(&self, mut given: Vec<Option<Value>>, geometries: Vec<Option<Geometry>>) -> Result<Plan, Failure> {
        let kernel = &self.kernel;
        self.read_strides(&mut given, &geometries);
        let known: Vec<_> = geometries.iter().map(|geometry| Some(&*geometry.as_ref()?.shape)).collect();
        let mut scalars = scalars_for_shapes(kernel, &given, &known)?;
        let (mut shapes, mut placements) = (Vec::new(), Vec::new());
        for (array, geometry) in self.arrays().iter().zip(geometries) {
            let wanted = shape(kernel, array, &scalars)?;
            let Geometry { shape, strides, is_aligned } = geometry.unwrap_or_else(|| Geometry::output(array, &wanted));
            check_array(array, &wanted, array.ty, &shape)?;
            placements.push(Placement::new(kernel, array, &shape, &strides, is_aligned, &mut scalars));
            shapes.push(shape);
        }
        Ok(Plan { scalars, shapes, executable: (!self.interpret).then(|| self.build(placements)).transpose()? })
    }

    /// Gives each missing scalar that is a declared stride, and is in no axis, the value that its array has.
    fn read_strides(&self, scalars: &mut [Option<Value>], geometries: &[Option<Geometry>]) {
        let is_in_axis = sizes(&self.kernel, false);
        for (array, geometry) in self.arrays().iter().zip(geometries) {
            let actual = geometry.iter().flat_map(|geometry| &geometry.strides);
            for (&declared, &actual) in array.layout.strides.iter().flatten().zip(actual) {
                if let Node::Var(Symbol::Param(k)) = self.kernel.exprs[declared]
                    && !is_in_axis[k as usize]
                {
                    scalars[k as usize].get_or_insert(Value::Int(actual));
                }
            }
        }
    }

    fn build(&self, placements: Vec<Placement>) -> Result<Arc<Executable>, Failure> {
        let mut variants = lock(&self.variants);
        if let Some(executable) = variants.get(&placements) {
            return Ok(executable.clone());
        }
        let kernel = variant(&self.kernel, &placements).map_err(Failure::Kernel)?;
        let jit = Jit::from_env().map_err(BuildError::from)?;
        let executable = Arc::new(Executable::build(&kernel, &self.options, &jit)?);
        variants.insert(placements, executable.clone());
        Ok(executable)
    }
}

impl Geometry {
    /// That of an output which the call is to make.
    fn output(array: &Array, shape: &[usize]) -> Self {
        let axes = 0..shape.len();
        let strides = if is_fortran(array) { dense_strides(shape, axes.rev()) } else { dense_strides(shape, axes) };
        Self { shape: shape.to_vec(), strides, is_aligned: array.layout.align.is_none() }
    }
}
