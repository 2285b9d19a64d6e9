//! The kernels of the affine and weather benchmarks get the schedules that they should, and their C agrees with the interpreter.

#[expect(dead_code, reason = "these kernels need data of their own")]
mod common;

use common::{Closeness, compare, filled, jit, real};
use pleach::cost::price;
use pleach::kernel::Role;
use pleach::{Arguments, Executable, Kernel, Options, Value, compile, interpret};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// About how many instances the deepest statement has in the largest run.
const INSTANCES: f64 = 200_000.0;

/// A test for each kernel, with parts of the sketch of its tree.
macro_rules! kernels {
    ($folder:literal: $($name:ident: $($part:literal),*;)*) => {
        $(#[test]
        fn $name() {
            check(include_str!(concat!("../crates/pleach/benches/peers/", $folder, "/", stringify!($name), ".pleach")), &[$($part),*]);
        })*
    };
}

kernels! {
    "affine":
    adi: "threads i_tile(", "j(vector i(p q))", "j(vector i(u))";
    alignment: "tasks i_task(", "j_front(unrolled i(cost))";
    atax: "vector j(unrolled i(Ax)) vector j(unrolled i(y))";
    bicg: "vector j(unrolled i(s q))";
    cholesky: "k_block(", "accumulated k(unrolled i(vector j(A)))";
    convolution: "accumulated c(unrolled o(vector x(result)))";
    correlation: "accumulated k(unrolled i(vector j(corr)))";
    covariance: "accumulated k(unrolled i(vector j(cov)))";
    deriche: "threads i_tile(", "threads j_tile(";
    doitgen: "threads r(", "accumulated s(unrolled q(vector p(row";
    durbin: "vector i(dot";
    fdtd2d: "vector j(hz)";
    floyd_warshall: "threads i_tile(vector j(unrolled i(path))";
    gemm: "k_panel(j_panel(threads i_tile(j_tile(accumulated k(unrolled i(vector j(C)))))";
    gemver: "vector j(unrolled i(A x))";
    gesummv: "vector j(unrolled i(Ax y))";
    gramschmidt: "vector j(";
    heat3d: "vector k(A)";
    jacobi1d: "vector i(A)";
    jacobi2d: "vector j(A)";
    kernel_sum: "threads i";
    lu: "k_block(", "accumulated k(unrolled i(vector j(A)))";
    ludcmp: "k_block(", "accumulated k(unrolled i(vector j(w";
    mm2: "accumulated k(unrolled i(vector j(AB)))", "accumulated k(unrolled i(vector j(D)))";
    mm3: "accumulated k(unrolled i(vector j(G)))";
    mvt: "vector j(unrolled i(x1 x2))";
    nussinov: "vector j(table)";
    seidel2d: "tasks t_task(", "j_front(unrolled i(A))";
    symm: "accumulated k(unrolled i(vector j(dot", "accumulated i(unrolled k(vector j(C)))";
    syr2k: "accumulated k(unrolled i(vector j(C)))";
    syrk: "accumulated k(unrolled i(vector j(C)))";
    transpose: "threads i_tile(vector j(unrolled i(C)))";
    trisolv: "i_block(", "vector j(unrolled i(x))";
    trmm: "k_block(", "accumulated k(unrolled i(vector j(B)))";
}

kernels! {
    "kernels":
    hdiff: "threads k(new lap,fy(j(vector i(lap fy u_new))))";
    hdiff_steps: "threads k(t(new lap";
    shallow_water: "threads k(new hu,", "(j(vector i(hu) ";
    transport: "threads k(new inner_x,", "(j(new face1,";
    vadv: "threads j(i_tile(";
}

#[test]
fn chains_of_temps_need_less_scratch_than_a_field() {
    let texts = [
        include_str!("../crates/pleach/benches/peers/kernels/transport.pleach"),
        include_str!("../crates/pleach/benches/peers/kernels/shallow_water.pleach"),
    ];
    for text in texts {
        let (kernel, sizes) =
            (pleach::parse(text).unwrap(), Arguments::new().with("ni", 48).with("nj", 48).with("nk", 32));
        let priced = price(&kernel, &Options::default(), &sizes).unwrap();
        let (least, most) = priced.cost.scratch.evaluate(&|size| priced.sizes.get(size).unwrap());
        assert!(least > 0.into() && most.unwrap() < (48 * 48 * 32 * 8 / 16).into(), "{least} bytes");
    }
}

fn check(text: &str, parts: &[&str]) {
    let kernel = pleach::parse(text).unwrap();
    let compiled = compile(&kernel, &Options::default()).unwrap();
    let sketch = compiled.tree.sketch(&compiled.program);
    assert!(parts.iter().all(|part| sketch.contains(part)), "{sketch}");

    let depth = compiled.program.equations.iter().map(|equation| equation.depth()).max().unwrap();
    let largest = INSTANCES.powf(1.0 / depth as f64).min(150.0) as i64;
    for stress in [false, true] {
        let executable = Executable::build(&kernel, &Options { stress, ..Options::default() }, &jit()).unwrap();
        for (size, threads) in [(largest, 2), (largest / 3 + 1, 3), (3, 1)] {
            let mut expected = arguments(&kernel, size);
            let mut actual = expected.clone();
            interpret(&kernel, &mut expected).unwrap();
            executable.call(&mut actual, threads).unwrap();
            assert_eq!(
                compare(&kernel, &expected, &actual, Closeness::Ulps(1e4)),
                Ok(()),
                "at {size}, stress {stress}"
            );
            let outputs = kernel.arrays.iter().filter_map(|array| expected.tensor(&array.name));
            assert!(outputs.flat_map(|tensor| tensor.values()).all(|value| real(value).is_finite()));
        }
    }
}

/// Unequal sizes that fall to `least`, and small numbers. The diagonal of a square matrix outweighs the rest of it.
fn arguments(kernel: &Kernel, least: i64) -> Arguments {
    let (mut scalars, mut size) = (Arguments::new(), least);
    for scalar in kernel.scalars.iter().rev() {
        if scalar.ty.is_float() {
            scalars.set(&scalar.name, 0.75);
        } else {
            scalars.set(&scalar.name, size);
            size += 1;
        }
    }
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut arguments = filled(kernel, scalars, |array| match array.ty.is_float() {
        true => Value::F64(random.random_range(-0.03..0.03)),
        false => Value::Int(random.random_range(0..4)),
    });
    for array in kernel.arrays.iter().filter(|array| array.role != Role::Temp && array.ty.is_float()) {
        let mut tensor = arguments.tensor(&array.name).unwrap().clone();
        if let &[rows, columns] = tensor.shape()
            && rows == columns
        {
            (0..rows).for_each(|row| tensor.set(row * (rows + 1), Value::F64(2.0)));
            arguments.set(&array.name, tensor);
        }
    }
    arguments
}
