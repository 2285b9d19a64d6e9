//! Pleach inside another compiler: that compiler keeps its statements and prints its own loops, here as Fortran.
//!
//! Pleach is told only what each statement touches in some strided arrays. It fuses the nests as far as their
//! dependences allow, and finds the loop that threads can share. Run it with `cargo run --example opaque_loops`.

use pleach::builder::{Var, between};
use pleach::cluster::clusterize;
use pleach::dump::Notation;
use pleach::expr::{Affine, Direction, Names};
use pleach::scope::{Action, Program, Scope};
use pleach::stree::{Kind, Leaf, LoopRange, Mapping, Nest, Node, check};
use pleach::{Diagnostic, Error, Kernel, KernelBuilder, Options, Type};

/// Two pointwise steps and a backward scan along each row, on arrays with a leading dimension.
fn kernel() -> Result<Kernel, Diagnostic> {
    let mut k = KernelBuilder::new("physics");
    let [n, m, ld] = ["n", "m", "ld"].map(|name| k.scalar(name, Type::I64));
    let [heat, wet, rain] = ["heat", "wet", "rain"].map(|name| k.inout(name, Type::F64, [n, m]));
    [heat, wet, rain].into_iter().for_each(|array| k.strides(array, (ld, 1)));
    k.assume(ld.ge(m));
    let [i, j] = ["i", "j"].map(Var);
    k.for_loop([i.over(0, n), j.over(0, m)], |k| k.opaque("radiate", [heat.reads([i, j]), heat.writes([i, j])], 200));
    k.for_loop([i.over(0, n), j.over(0, m)], |k| k.opaque("condense", [heat.reads([i, j]), wet.writes([i, j])], 50));
    k.for_loop([i.over(0, n), j.over(0, m - 1).reverse()], |k| {
        k.opaque("fall", [wet.reads((i, between(j, j + 2))), rain.reads((i, j + 1)), rain.writes([i, j])], 10)
    });
    k.build()
}

struct Fortran<'a> {
    program: &'a Program,
    lines: Vec<String>,
}

impl<'a> Fortran<'a> {
    fn line(&mut self, depth: usize, text: &str) {
        self.lines.push(format!("{}{text}", "  ".repeat(depth)));
    }

    fn node(&mut self, nest: &Nest<'a>, node: &'a Node) {
        let (depth, (inner, range)) = (nest.loops().len(), nest.enter(node));
        let loops: Vec<_> = inner.loops().iter().map(|iteration| iteration.name.clone()).collect();
        let names = Notation { loops: &loops, ..Notation::new(self.program) };
        match &node.kind {
            Kind::Iteration(iteration) => {
                let is_nested = nest.loops().iter().any(|outer| matches!(outer.mapping, Mapping::Threads(_)));
                if node.is_threaded() && !is_nested {
                    self.line(depth, "!$omp parallel do");
                }
                let range = range.expect("the kernel's bounds are affine");
                self.line(depth, &format!("do {} = {}", iteration.name, control(names, &range, iteration.direction)));
            }
            Kind::Expressions(leaves) => leaves.iter().for_each(|leaf| self.line(depth, &call(names, nest, leaf))),
            // Each `parallel do` is a team and ends in a barrier. The kernel has no conditions, temps or syncs.
            _ => {}
        }
        node.children.iter().for_each(|child| self.node(&inner, child));
        if node.iteration().is_some() {
            self.line(depth, "end do");
        }
    }
}

/// `first, last` or `first, last, step`.
fn control(names: Notation, LoopRange { lower, upper, step }: &LoopRange, direction: Direction) -> String {
    let bound = |function, forms: &[Affine]| match forms {
        [only] => names.form(only),
        _ => format!("{function}({})", list(names, forms)),
    };
    match (bound("max", lower), bound("min", upper), step * direction.sign()) {
        (low, high, 1) => format!("{low}, {high}"),
        (low, high, step @ 2..) => format!("{low}, {high}, {step}"),
        (low, high, step) => format!("{high}, {low}, {step}"),
    }
}

/// The statement at its original indices, under whatever test the loops have left.
fn call(names: Notation, nest: &Nest, leaf: &Leaf) -> String {
    let Action::Opaque(statement) = &names.program[leaf.equation].action else { unreachable!("all are opaque") };
    let place = nest.place(leaf).expect("the checker has passed the tree");
    let call = format!("call {}({})", statement.name, list(names, &place.indices));
    let test = place.points.show(&|symbol| names.symbol(symbol)).replace(" and ", " .and. ").replace(" or ", " .or. ");
    if place.points.is_universe() { call } else { format!("if ({test}) {call}") }
}

fn list(names: Notation, forms: &[Affine]) -> String {
    forms.iter().map(|form| names.form(form)).collect::<Vec<_>>().join(", ")
}

fn fortran() -> Result<String, Error> {
    let options = Options { reorder_only: true, ..Options::default() };
    let program = pleach::pipeline::equations(&kernel()?, &options)?;
    let scope = Scope::new(&program);
    let clusters = clusterize(&scope, options.freedom());
    let tree = pleach::pipeline::tree(&scope, &clusters, &options)?;
    check(&scope, &tree, true).map_err(|found| pleach::stree::Illegal::of(&program, found))?;

    let heading = format!("! {} statements in {} clusters", program.equations.len(), clusters.len());
    let mut printer = Fortran { program: &program, lines: vec![heading] };
    printer.node(&Nest::new(&program), &tree.root);
    Ok(printer.lines.join("\n"))
}

fn main() -> Result<(), Error> {
    println!("{}", fortran()?);
    Ok(())
}

#[test]
fn the_nests_fuse_under_one_parallel_loop() {
    let expected = "\
! 3 statements in 2 clusters
!$omp parallel do
do i = 0, n - 1
  do j = 0, m - 1
    call radiate(i, j)
    call condense(i, j)
  end do
  do j = m - 2, 0, -1
    call fall(i, j)
  end do
end do";
    assert_eq!(fortran().unwrap(), expected);
}
