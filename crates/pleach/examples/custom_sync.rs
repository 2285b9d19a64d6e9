//! A sync of one's own: a pass finds the clusters that read past their own point, and has the halo filled before each.
//!
//! A distributed compiler would exchange halos there. This one wraps the array around, in a line of C. Run it with
//! `cargo run --example custom_sync`.

use pleach::expr::{ArrayId, BinaryOp};
use pleach::kernel::{Axis, Effect, Opaque, Region};
use pleach::lower::c::{self, Externals};
use pleach::pipeline::{Pass, Phase};
use pleach::scope::{Access, Program, Subscript};
use pleach::{Arguments, Error, Executable, Jit, Options, Schedule, Tensor};

const KERNEL: &str = "kernel drift(n: i64, nt: i64, inout u: f64[-1..n], inout v: f64[n]) {
  assume n >= 1
  for t in 0..nt { forall i in 0..n { v[i] = u[i-1]; u[i] = v[i] } }
}";

fn reads_to_the_left(access: &Access) -> bool {
    access.mode.reads() && matches!(&access.subscripts[..], [Subscript::Affine(form)] if form.offset() < 0)
}

/// The sync that copies the last element of `array` to its first.
fn wrap(program: &mut Program, array: ArrayId) -> Opaque {
    let Axis::Range { lo, hi } = program[array].axes[0] else { unreachable!("the kernel's axes are ranges") };
    let (span, one) = (program[array].span, program.exprs.int(1));
    let (second, last) = (program.exprs.binary(BinaryOp::Add, lo, one), program.exprs.binary(BinaryOp::Sub, hi, one));
    let region = |effect, range| Region { array, effect, ranges: vec![range], span };
    let regions = vec![region(Effect::Reads, (last, hi)), region(Effect::Writes, (lo, second))];
    Opaque { name: format!("wrap_{}", program[array].name), is_sync: true, regions, cost: 1 }
}

fn fill_halos(schedule: &mut Schedule, options: &Options) -> Result<(), Error> {
    let (mut program, mut clusters) = schedule.clone().into_parts();
    for cluster in &mut clusters {
        let mut accesses = cluster.equations.iter().flat_map(|&equation| &program[equation].accesses);
        if let Some(array) = accesses.find(|access| reads_to_the_left(access)).map(|access| access.array) {
            // Inside the time loop, before the loop over space.
            cluster.attach(1, wrap(&mut program, array));
        }
    }
    *schedule = Schedule::from_clusters(program, clusters, options.freedom());
    Ok(())
}

/// The values after two steps.
fn drifted(values: [f64; 4]) -> Result<Vec<f64>, Box<dyn std::error::Error>> {
    let kernel = pleach::parse(KERNEL)?;
    let passes = vec![Pass::after(Phase::Cluster, fill_halos)];
    let compiled = pleach::compile(&kernel, &Options { passes, ..Options::default() })?;
    // The C function gets a pointer to the first element, which is `u[-1]`.
    let externals = Externals { bodies: [("wrap_u".into(), "u[0] = u[n];".into())].into(), ..Externals::default() };
    let file = c::print(&compiled.function, &externals);
    // SAFETY: this is the kernel's own C, and the sync touches only the regions that it declares.
    #[expect(unsafe_code, reason = "the caller answers for C of its own")]
    let executable =
        unsafe { Executable::from_c(&kernel, &(file.source + &file.entry), file.failures, &Jit::from_env()?) }?;

    let (u, v) = (Tensor::from([&[0.0], &values[..]].concat()), Tensor::from(vec![0.0; 4]));
    let mut arguments = Arguments::new().with("n", 4).with("nt", 2).with("u", u).with("v", v);
    executable.call(&mut arguments, 0)?;
    Ok(arguments.tensor("v").and_then(Tensor::elements).ok_or("`v` is lost")?.to_vec())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("{:?}", drifted([1.0, 2.0, 3.0, 4.0])?);
    Ok(())
}

#[test]
fn values_that_leave_on_the_right_come_back_on_the_left() {
    assert_eq!(drifted([1.0, 2.0, 3.0, 4.0]).unwrap(), [3.0, 4.0, 1.0, 2.0]);
}
