//! The memory that optimization adds to the propagators of the benchmarks, by default and under a cap.

use pleach::run::shape;
use pleach::{Arguments, Kernel, Options};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/kernels");
const SIDE: i64 = 300;

/// Each kernel, with the arrays of the grid's size that Devito 4.8.23 adds to it.
const KERNELS: [(&str, u8); 10] = [
    ("heat2d", 0),
    ("heat3d", 0),
    ("acoustic2d-so8", 0),
    ("acoustic3d-so4", 0),
    ("acoustic3d-so8", 0),
    ("acoustic3d-so16", 0),
    ("elastic3d-so4", 0),
    ("viscoelastic3d-so4", 4),
    ("tti3d-so8", 4),
    ("gradient3d-so8", 0),
];

fn load(name: &str) -> Kernel {
    pleach::parse(&std::fs::read_to_string(format!("{FOLDER}/{name}.pleach")).unwrap()).unwrap()
}

/// The bytes of the scratch and of the arguments, on a grid that takes time tiles.
fn bytes(kernel: &Kernel, max_scratch: Option<u32>) -> (f64, f64) {
    let side = if kernel.scalars.iter().any(|scalar| scalar.name == "nz") { SIDE } else { SIDE * 20 };
    let value = |name: &str| match name {
        "nx" | "ny" | "nz" => side,
        "nt" => 400,
        "nrec" => 5000,
        _ => 1,
    };
    let given = kernel.scalars.iter().fold(Arguments::new(), |all, it| all.with(&it.name, value(&it.name)));
    let (scalars, options) = (given.scalars(kernel).unwrap(), Options { max_scratch, ..Options::default() });
    let arguments = kernel.arrays.iter().filter(|array| array.role.is_argument());
    // Snapshots would make room for anything.
    let arguments = arguments.filter(|array| array.name != "snap");
    let arguments = arguments.map(|it| shape(kernel, it, &scalars).unwrap().iter().product::<usize>() * it.ty.size());
    let priced = pleach::cost::price(kernel, &options, &given).unwrap();
    let (_, most) = priced.cost.scratch.evaluate(&|size| priced.sizes.get(size).unwrap());
    (most.unwrap().to_string().parse().unwrap(), arguments.sum::<usize>() as f64)
}

#[test]
fn scratch_is_at_most_half_the_arguments_beyond_devitos() {
    for (name, devitos) in KERNELS {
        let (scratch, arguments) = bytes(&load(name), None);
        let allowed = arguments / 2.0 + f64::from(devitos) * (SIDE.pow(3) * 4) as f64;
        assert!(scratch <= allowed, "{name}: {scratch} bytes beside {arguments}");
    }
}

#[test]
fn a_cap_is_kept_to_and_one_that_is_not_reached_changes_nothing() {
    let kernel = load("tti3d-so8");
    let (usual, arguments) = bytes(&kernel, None);
    assert!(usual > 0.3 * arguments);
    assert_eq!(bytes(&kernel, Some(100)).0, usual);
    for percent in [30, 10, 0] {
        // Buffers of a few rows or planes do not count.
        let (scratch, _) = bytes(&kernel, Some(percent));
        assert!(scratch <= (f64::from(percent) + 1.0) / 100.0 * arguments, "{scratch} bytes at {percent}%");
    }
}
