//! Automatic schedules have the expected shape, pass the checker, and need each of their barriers.

use itertools::iproduct;
use pleach_cluster::{Freedom, carry_scalars, clusterize, reduce_flops};
use pleach_schedule::{Target, finish, plan};
use pleach_scope::{Program, Scope};
use pleach_stree::{Kind, Node, Schedule, ScheduleTree, Sync, Violation, check};

const ARGUMENTS: &str = "n: i64, in at: i64[n], inout s: f32, inout a: f32[-1..n+1], inout b: f32[-1..n+1],
    inout m: f32[n, n], inout u: f32[ring 3, -1..n+1], inout v: f32[ring 2, -1..n+1, -1..n+1, -1..n+1]";

/// The node with one barrier taken out, for each barrier under it.
fn without_a_barrier(node: &Node) -> Vec<Node> {
    let mut variants = Vec::new();
    for (position, child) in node.children.iter().enumerate() {
        let removed = matches!(child.kind, Kind::Sync(Sync::Barrier)).then(|| child.children.clone());
        for replacement in without_a_barrier(child).into_iter().map(|child| vec![child]).chain(removed) {
            let mut variant = node.clone();
            variant.children.splice(position..=position, replacement);
            variants.push(variant);
        }
    }
    variants
}

/// Checks the schedule under all options, and compares the default one with `sketch`.
#[track_caller]
fn schedules(body: &str, sketch: &str) {
    let kernel = pleach_syntax::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap();
    let mut program = Program::new(&kernel).unwrap();
    carry_scalars(&mut program);
    reduce_flops(&mut program);
    let scope = Scope::new(&program);
    for (reorder, reassociate, stress) in iproduct!([true, false], [true, false], [false, true]) {
        let freedom = Freedom { reorder, reassociate, privatize: true };
        let clusters = clusterize(&scope, freedom);
        let mut schedule = Schedule::from_clusters(program.clone(), clusters, freedom);
        let target = Target { stress, ..Target::default() };
        plan(&mut schedule, target).unwrap();
        let tree = finish(&schedule, &scope, target).unwrap();
        let found = tree.sketch(&program);
        assert!(!reorder || !reassociate || stress || found == sketch, "{found}");
        assert_eq!(check(&scope, &tree, reassociate), Ok(()), "{found}");
        for root in without_a_barrier(&tree.root) {
            let tree = ScheduleTree { root };
            assert!(
                matches!(check(&scope, &tree, reassociate), Err(Violation::Barrier(_))),
                "{}",
                tree.sketch(&program)
            );
        }
    }
}

#[test]
fn a_stencil_is_blocked_inside_one_team() {
    schedules(
        "for t in 0..n { forall x in 0..n, y in 0..n, z in 0..n { v[t+1, x, y, z] = v[t, x-1, y, z] + v[t, x+1, y+1, z] } }",
        "team(t(threads y_tile(threads x(y(vector z(v)))) |))",
    );
}

#[test]
fn the_contiguous_axis_goes_innermost() {
    schedules("for j in 0..n, i in 0..n { m[i, j] = 1 }", "team(threads i(vector j(m)))");
}

#[test]
fn sampling_does_not_wait_for_injection() {
    schedules(
        "for t in 0..n {
            forall x in 0..n { u[t+1, x] = u[t, x-1] + u[t, x+1] - u[t-1, x] }
            for p in 0..n { u[t+1, at[p]] += a[p] }
            for p in 1..n { m[t, p] = u[t, at[p]] }
        }",
        "team(t(threads x_tile(vector x(u)) | single(p(u)) threads p_tile(vector p(m)) |))",
    );
}

#[test]
fn a_barrier_in_an_inner_loop_serves_the_outer_one() {
    schedules(
        "for t in 0..n, k in 0..n { forall x in 0..n { a[x] = b[x-1]; b[x] = a[x+1] } }",
        "team(t(k(threads x_tile(vector x(a)) | threads x_tile(vector x(b)) |)))",
    );
    schedules(
        "forall x in 0..n { b[x] = 0 }; for t in 0..n { forall x in 0..n { a[x] += 1; b[x] += a[x+1] } }",
        "team(threads x_tile(vector x(b)) t(threads x_tile(vector x(a)) | threads x_tile(vector x(b)) |))",
    );
}

#[test]
fn private_temps_need_no_barrier() {
    schedules(
        "temp w: f32; for i in 0..n { w = a[i]; a[i] = w*w }; for i in 1..n { w = b[i]; b[i] = w*w }",
        "team(threads i_tile(vector i(new w(w a))) threads i_tile(vector i(new w(w b))))",
    );
}

#[test]
fn a_reduction_is_finished_before_it_is_read() {
    schedules(
        "for i in 0..n { s += a[i] }; for i in 0..n { a[i] /= s }",
        "team(threads i_tile(vector i(s)) | threads i_tile(vector i(a)))",
    );
}

#[test]
fn recurrences_and_scatters_stay_serial() {
    schedules("for i in 0..n { a[i] += a[i-1] }; for i in 1..n { b[at[i]] += 1 }", "i(a) i(b)");
}

#[test]
fn syncs_whiles_and_masks_stay_outside_teams() {
    let update = "forall x in 0..n { a[x] += 1 }";
    let team = "team(threads x_tile(vector x(a)))";
    schedules(&format!("for t in 0..n {{ {update}; sync halo reads a[0] }}"), &format!("t({team} halo)"));
    schedules(&format!("while a[0] < 9 {{ {update} }}"), &format!("trip(test {team})"));
    schedules(&format!("if s > 0 {{ {update} }}"), &format!("if({team})"));
}

#[test]
fn rows_with_run_time_bounds_are_shared_out() {
    schedules("for i in 0..n { for j in 0..at[i] { a[i] += b[j] } }", "team(threads i(vector j(a)))");
}

#[test]
fn rows_of_a_matrix_computation_stay_on_one_thread() {
    schedules("for i in 0..n, j in 0..i { a[i] -= m[i, j]*a[j] }", "i(vector j(a))");
    schedules("for i in 0..n, j in 0..n { a[j] += m[i, j] }", "i(vector j(a))");
}
