//! Pleach as a library: the caller's own statements and syncs, the three doors to a kernel, and reordering alone.

mod common;

use common::{Closeness, compare, jit, real, seeded};
use pleach::builder::{AUTO, BinaryOp, Var, between};
use pleach::cluster::clusterize;
use pleach::kernel::{Opaque, StatementKind};
use pleach::lower::c::{self, Externals};
use pleach::run::interpret_with;
use pleach::scope::{Action, Scope};
use pleach::{Arguments, BuildError, Executable, Kernel, KernelBuilder, Options, Type, Value};
use pleach::{compile, interpret, parse};

/// Compiles only if threads can share everything that a caller may hold.
const _: () = {
    use pleach::{cluster, cost, dump, lower, run, scope, stree};
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Kernel, KernelBuilder, pleach::builder::Expr, Options, pleach::Schedule, pleach::Compiled)>();
    shareable::<(scope::Program, Scope, scope::Dependence, cluster::Cluster, stree::ScheduleTree, stree::Nest)>();
    shareable::<(lower::ir::Function, Externals, cost::Priced, dump::Outline, pleach::space::Set)>();
    shareable::<(Executable, pleach::Jit, Arguments, pleach::Tensor)>();
    shareable::<(pleach::Error, BuildError, pleach::Diagnostic, stree::Illegal, stree::Refusal, run::JitError)>();
};

/// `wrap` fills the halo from the far end, so its results show whether it ran between the right two steps.
fn diffusion(sync: &str) -> Kernel {
    let text = format!(
        "kernel diffusion(n: i64, nt: i64, inout u: f64[-1..n], inout v: f64[n]) {{
           assume n >= 1
           for t in 0..nt {{
             {sync}
             for i in 0..n {{ opaque blend reads u[i-1..i+1] writes v[i] cost 4 }}
             forall i in 0..n {{ u[i] = v[i]/2 }}
           }}
         }}"
    );
    parse(&text).unwrap()
}

const WRAP: &str = "sync wrap reads u[n-1] writes u[-1]";

/// A pointer is to the first element, which for `u` is `u[-1]`.
fn externals() -> Externals {
    let bodies = [("blend", "v[i] = u[i] + u[i + 1] + (double)t;"), ("wrap", "u[0] = u[n] - (double)t;")];
    Externals { bodies: bodies.map(|(id, body)| (id.into(), body.into())).into(), ..Externals::default() }
}

/// Runs `kernel` through the separate passes, with `sync` attached inside the time loop, against the kernel that has
/// the sync as a statement.
fn check_externals(kernel: &Kernel, sync: Option<&Opaque>, options: &Options) {
    let program = pleach::pipeline::equations(kernel, options).unwrap();
    let scope = Scope::new(&program);
    let mut clusters = clusterize(&scope, options.freedom());
    if let Some(sync) = sync {
        clusters[0].attach(1, sync.clone());
    }
    let tree = pleach::pipeline::tree(&scope, &clusters, options).unwrap();
    let file = c::print(&pleach::pipeline::loops(&scope, &tree, options).unwrap(), &externals());
    assert_eq!(file.undefined, [""; 0]);
    // SAFETY: this is the kernel's own C, and the externals touch only the regions that they declare.
    #[expect(unsafe_code, reason = "the caller answers for C of its own")]
    let executable =
        unsafe { Executable::from_c(kernel, &(file.source + &file.entry), file.failures, &jit()) }.unwrap();

    let n = 67;
    let mut actual = seeded(kernel, Arguments::new().with("n", n).with("nt", 5));
    let mut expected = actual.clone();
    executable.call(&mut actual, 3).unwrap();
    let outcome = interpret_with(&diffusion(WRAP), &mut expected, &mut |call, indices, memory| {
        let [u, v] = ["u", "v"].map(|name| memory.array(name).unwrap());
        let at = |i| memory.read(u, &[i]).map(real);
        let (array, index, value) = match (call.name.as_str(), indices) {
            ("blend", &[t, i]) => (v, i, at(i - 1)? + at(i)? + t as f64),
            ("wrap", &[t]) => (u, -1, at(n - 1)? - t as f64),
            other => panic!("unexpected call {other:?}"),
        };
        memory.write(array, &[index], Value::F64(value))
    });
    outcome.unwrap();
    assert_eq!(compare(kernel, &expected, &actual, Closeness::Bits), Ok(()), "{options:?}");
}

fn modes() -> [Options; 3] {
    let default = Options::default;
    [default(), Options { stress: true, ..default() }, Options { optimize: false, ..default() }]
}

#[test]
fn opaque_statements_and_syncs_run_in_order() {
    modes().iter().for_each(|options| check_externals(&diffusion(WRAP), None, options));
}

#[test]
fn an_attached_sync_runs_as_the_statement_would() {
    // The sync's regions are expressions of the kernel, so it is taken from the kernel that it is then attached to.
    let mut kernel = diffusion(WRAP);
    let StatementKind::For { body, .. } = &mut kernel.body[0].kind else { panic!("no time loop") };
    let StatementKind::Opaque(sync) = body.remove(0).kind else { panic!("no sync") };
    modes().iter().for_each(|options| check_externals(&kernel, Some(&sync), options));
}

#[test]
fn an_opaque_statement_without_a_body_is_declared_for_the_linker() {
    let (kernel, options) = (diffusion(""), Options::default());
    let file = compile(&kernel, &options).unwrap().c;
    assert!(file.source.contains("void blend(int64_t n, int64_t nt, int64_t t, int64_t i, "), "{}", file.source);
    assert!(matches!(Executable::build(&kernel, &options, &jit()), Err(BuildError::Opaque(name)) if name == "blend"));
}

const SMOOTH: &str = "kernel smooth(n: i64, c: f32, in a: f32[-1..n+1], inout b: f32[n]) {
  temp slope: f32[auto]
  forall i in 0..n {
    slope[i] = c*a[i] - c*a[i-1]
    let curve = slope[i+1] - slope[i]
    b[i] += curve
  }
}";

#[test]
fn builder_json_and_text_give_the_same_c() {
    let mut k = KernelBuilder::new("smooth");
    let (n, c, i) = (k.scalar("n", Type::I64), k.scalar("c", Type::F32), Var("i"));
    let (a, b) = (k.input("a", Type::F32, [between(-1, n + 1)]), k.inout("b", Type::F32, [n]));
    let slope = k.temp("slope", Type::F32, [AUTO]);
    k.forall([i.over(0, n)], |k| {
        k.assign(slope.at([i]), c * a.at([i]) - c * a.at([i - 1]));
        let curve = k.bind("curve", slope.at([i + 1]) - slope.at([i]));
        k.update(b.at([i]), BinaryOp::Add, curve);
    });
    let built = k.build().unwrap();
    let source = |kernel: &Kernel| compile(kernel, &Options::default()).unwrap().c.source;
    for other in [parse(SMOOTH), parse(&pleach::print(&built)), Kernel::from_json(&built.to_json())] {
        assert_eq!(source(&other.unwrap()), source(&built));
    }
}

#[test]
fn reordering_alone_keeps_each_statement_as_it_came() {
    let kernel = parse(SMOOTH).unwrap();
    let actions = |options: &Options| -> Vec<Action> {
        compile(&kernel, options).unwrap().program.equations.into_iter().map(|equation| equation.action).collect()
    };
    let written: Vec<_> =
        pleach::scope::Program::new(&kernel).unwrap().equations.into_iter().map(|e| e.action).collect();
    let options = Options { reorder_only: true, stress: true, ..Options::default() };
    assert_eq!(actions(&options), written);
    assert_ne!(actions(&Options::default()), written);

    let mut actual = seeded(&kernel, Arguments::new().with("n", 67).with("c", 0.3));
    let mut expected = actual.clone();
    interpret(&kernel, &mut expected).unwrap();
    Executable::build(&kernel, &options, &jit()).unwrap().call(&mut actual, 3).unwrap();
    assert_eq!(compare(&kernel, &expected, &actual, Closeness::Ulps(4.0)), Ok(()));
}
