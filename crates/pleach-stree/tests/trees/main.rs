//! Tree construction, rewrites and the legality checker.

mod build;
mod enumerate;
mod faults;
mod nests;

use pleach_cluster::{Cluster, Freedom, carry_scalars, clusterize};
use pleach_expr::{Affine, Symbol};
use pleach_scope::{EquationId, Program, Scope};
use pleach_stree::{Iteration, Kind, Node, ScheduleTree, Violation};

const ARGUMENTS: &str = "n: i64, p: f32, in u: f32[-9..n+9], in at: i64[-9..n+9], inout s: f32, inout count: i64,
    inout a: f32[-9..n+9], inout b: f32[-9..n+9], inout c: f32[-9..n+9], inout m: f32[-9..n+9, -9..n+9],
    inout r: f32[ring 2, -9..n+9]";

/// A program and a tree for it. Paths start below the root.
#[derive(Clone)]
struct Case {
    program: Program,
    tree: ScheduleTree,
}

impl Case {
    fn new(body: &str, reorder: bool, edit: impl FnOnce(&mut [Cluster])) -> Self {
        let kernel = pleach_syntax::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap();
        let mut program = Program::new(&kernel).unwrap();
        carry_scalars(&mut program);
        let mut clusters = clusterize(&Scope::new(&program), Freedom { reorder, ..Freedom::default() });
        edit(&mut clusters);
        let case = Self { tree: ScheduleTree::from_clusters(&program, &clusters), program };
        assert_eq!(case.check(), Ok(()), "{body}");
        case
    }

    fn written(body: &str) -> Self {
        Self::new(body, false, |_| ())
    }

    fn fused(body: &str) -> Self {
        Self::new(body, true, |_| ())
    }

    fn check(&self) -> Result<(), Violation> {
        pleach_stree::check(&Scope::new(&self.program), &self.tree, true)
    }

    fn sketch(&self) -> String {
        self.tree.sketch(&self.program)
    }

    fn node(&mut self, path: &[usize]) -> &mut Node {
        path.iter().fold(&mut self.tree.root, |node, &child| &mut node.children[child])
    }

    fn iteration(&mut self, path: &[usize]) -> &mut Iteration {
        let Kind::Iteration(iteration) = &mut self.node(path).kind else { panic!("no loop at {path:?}") };
        iteration
    }

    fn edit(mut self, path: &[usize], edit: impl FnOnce(&mut Node)) -> Self {
        edit(self.node(path));
        self
    }

    fn edit_loop(mut self, path: &[usize], edit: impl FnOnce(&mut Iteration)) -> Self {
        edit(self.iteration(path));
        self
    }

    fn reschedule(self, path: &[usize], equation: u32, form: Affine) -> Self {
        self.edit_loop(path, |iteration| drop(iteration.schedule.insert(EquationId(equation), form)))
    }

    /// Puts a new node between the one at `path` and its parent.
    fn wrap(self, path: &[usize], kind: Kind) -> Self {
        self.edit(path, |node| *node = Node::new(kind, vec![node.clone()]))
    }

    /// Moves the body of the next loop to the end of the loop at `path`.
    fn join(mut self, path: &[usize]) -> Self {
        let (position, parent) = path.split_last().unwrap();
        let next = self.node(parent).children.remove(position + 1);
        self.iteration(path).schedule.extend(next.iteration().unwrap().schedule.clone());
        self.edit(path, |node| node.children.extend(next.children))
    }
}

fn index(depth: usize) -> Affine {
    Symbol::index(depth).into()
}
