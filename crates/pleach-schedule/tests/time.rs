//! Time tiling: the skews that are found, the shape of the tiled tree, and faults in it that the checker must catch.

use itertools::Itertools;
use pleach_cluster::{Choice, Freedom, Skew, carry_scalars, clusterize, with_variants};
use pleach_expr::{Affine, Direction, Symbol};
use pleach_schedule::{Target, finish, plan, tile_time};
use pleach_scope::{Program, Scope};
use pleach_space::Conjunction;
use pleach_stree::{Iteration, Kind, Mapping, Node, Rewrite, Schedule, ScheduleTree, Sharing, Sync, Violation, check};

const ARGUMENTS: &str = "n: i64, m: i64, in at: i64[2, m], in s: f32[n, m], inout r: f32[n, m+1],
    inout u: f32[ring 2, -4..n+4, -4..n+4], inout a: f32[-4..n+4, -4..n+4], inout b: f32[-4..n+4, -4..n+4],
    inout v: f32[ring 2, -4..n+4, -4..n+4, -4..n+4]";
const PLANE: &str = "forall x in 0..n, y in 0..n";
const SWEEP: &str = "forall x in 0..n, y in 0..n { u[t+1, x, y] = u[t, x-2, y] + u[t, x+2, y+3] }";
const CUBE: &str = "forall x in 0..n, y in 0..n, z in 0..n {
    v[t+1, x, y, z] = v[t, x-1, y-2, z] + v[t, x+1, y+2, z+3]
}";
const TORUS: &str = "forall x in 0..n, y in 0..n, z in 0..n {
    v[t+1, x, y, z] = v[t, (x-1) % n, y, z] + v[t, x, (y+2) % n, (z+3) % n]
}";
const INJECT: &str = "for p in 0..m { u[t+1, at[0, p], at[1, p]] += s[t, p] }";
const SAMPLE: &str = "for p in 0..m, k in 0..2 { r[t, p] += u[t, at[0, p]+k, at[1, p]] }";

fn stress() -> Target {
    Target { stress: true, ..Target::default() }
}

fn program(body: &str) -> Program {
    let kernel = pleach_syntax::parse(&format!("kernel k({ARGUMENTS}) {{\n{body}\n}}")).unwrap();
    let mut program = Program::new(&kernel).unwrap();
    carry_scalars(&mut program);
    program
}

fn steps(parts: &[&str]) -> String {
    format!("for t in 0..n {{\n{}\n}}", parts.join("\n"))
}

/// The skewed place of each equation of the loop, with a `!` where it is atomic. Empty if there is no skew.
fn places(body: &str, reassociate: bool) -> String {
    let original = program(body);
    let scope = Scope::new(&original);
    let clusters = clusterize(&scope, Freedom { reassociate, ..Freedom::default() });
    let skews = Skew::find(&scope, &clusters, reassociate);
    let always = |program: &mut Program, _: &Skew| Choice {
        condition: program.exprs.bool(true),
        facts: Conjunction::universe(),
    };
    let (program, skewed) = with_variants(&original, &clusters, &skews, always);
    let places = skewed.iter().flat_map(|skewed| skewed.forms().iter().map(move |place| (skewed, place)));
    let show = places.map(|(skewed, (&id, forms))| {
        let name = |symbol| match symbol {
            Symbol::Index(depth) => program[id].space.intervals[depth as usize].name.to_string(),
            _ => "n".to_owned(),
        };
        let mark = if skewed.atomic().contains(&id) { "!" } else { "" };
        forms[1..].iter().map(|form| form.show(&name)).join(", ") + mark
    });
    show.collect_vec().join("; ")
}

#[test]
fn the_slope_is_the_reach_along_each_tiled_axis() {
    assert_eq!(places(&steps(&[SWEEP]), true), "2*t + x");
    assert_eq!(places(&steps(&[CUBE]), true), "t + x, 2*t + y");
}

#[test]
fn steps_count_from_the_first_time_in_either_direction() {
    assert_eq!(places(&format!("for t in 3..n {{ {SWEEP} }}"), true), "2*t + x - 6");
    assert_eq!(places(&format!("for t in reverse 0..n {{ {SWEEP} }}"), true), "2*n + x - 2*t - 2");
}

#[test]
fn staggered_nests_are_shifted_and_share_the_slope() {
    let step = format!("{PLANE} {{ a[x, y] += b[x+1, y] - b[x, y]; b[x, y] += a[x+2, y] - a[x-1, y] }}");
    assert_eq!(places(&steps(&[&step]), true), "3*t + x; 3*t + x + 2");
}

#[test]
fn an_edge_lies_where_it_writes() {
    let edge = "forall y in 0..n { u[t+1, n, y] = u[t+1, n-1, y] }";
    assert_eq!(places(&steps(&[SWEEP, edge]), true), "2*t + x; n + 2*t");
}

#[test]
fn sparse_points_lie_in_their_rows_and_sum_atomically_across_them() {
    assert_eq!(places(&steps(&[SWEEP, INJECT, SAMPLE]), true), "2*t + x; 2*t + row; 2*t + row!");
    assert_eq!(places(&steps(&[SWEEP, INJECT]), false), "2*t + x; 2*t + row");
    assert_eq!(places(&steps(&[SWEEP, SAMPLE]), false), "");
}

#[test]
fn a_receiver_may_interpolate_a_derivative() {
    let slope = "for p in 0..m, k in 0..2 { r[t, p] += u[t+1, at[0, p]+k+1, 0] - u[t+1, at[0, p]-1+k, 0] }";
    assert_eq!(places(&steps(&[SWEEP, slope]), true), "2*t + x; 2*t + row + 2!");
}

#[test]
fn a_periodic_axis_is_folded_and_leans_twice_as_far() {
    for wrap in ["(x+2) % n", "(x+n-2) % n", "((x+1) % n + 1) % n", "select(x < 2, x+n-2, x-2)"] {
        let sweep = format!("{PLANE} {{ u[t+1, x, y] = u[t, {wrap}, y] + u[t, x, (y+3) % n] }}");
        assert_eq!(places(&steps(&[&sweep, INJECT]), true), "4*t + x_folded; 4*t + row_folded", "{wrap}");
    }
    let fixed = "forall x in 0..500, y in 0..n { u[t+1, x, y] = u[t, (x-1) % 500, y] + u[t, (x+1) % 500, y] }";
    assert_eq!(places(&steps(&[fixed]), true), "2*t + x_folded");
}

#[test]
fn halos_that_are_copied_from_the_far_end_fold_the_axis_too() {
    let halos = "for h in 0..2, y in 0..n { u[t+1, -1-h, y] = u[t+1, n-1-h, y]; u[t+1, n+h, y] = u[t+1, h, y] }";
    assert_eq!(places(&steps(&[SWEEP, halos]), true), "4*t + x_folded; 4*t + 3; 4*t + 2");
}

#[test]
fn subscripts_that_stop_at_the_edges_need_no_fold() {
    let sweep = format!("{PLANE} {{ u[t+1, x, y] = u[t, max(x-2, 0), y] + u[t, min(x+1, n-1), y] }}");
    assert_eq!(places(&steps(&[&sweep]), true), "2*t + x");
}

#[test]
fn what_reaches_across_the_grid_has_no_skew() {
    for obstacle in [
        "forall x in 0..n, y in 0..n { a[x, y] = u[t+1, x//2, y] }",
        "forall y in 0..n { u[t+1, -1, y] = u[t+1, n//2, y] }",
        "forall x in 0..n, y in 0..n { r[t, 0] += u[t, x, y] }",
        "for x in reverse 0..n, y in 0..n { u[t+1, x, y] += u[t+1, x+1, y] }",
        "for p in 0..m { u[t+1, at[0, p] + t, 0] += 1 }",
        "for p in 0..m { r[t, 0] = u[t, at[0, p], 0] }",
        "if u[t, 0, 0] > 0 { forall x in 0..n, y in 0..n { a[x, y] = 1 } }",
    ] {
        assert_eq!(places(&steps(&[SWEEP, obstacle]), true), "", "{obstacle}");
    }
}

#[test]
fn a_step_with_too_many_conflicts_to_prove_quickly_has_no_skew() {
    let updates = |count| steps(&[&format!("{PLANE} {{ {} }}", "u[t+1, x, y] += u[t, x+1, y]; ".repeat(count))]);
    assert_ne!(places(&updates(8), true), "");
    assert_eq!(places(&updates(40), true), "");
}

/// A tiled schedule, which the checker has passed.
#[derive(Clone)]
struct Tiled {
    program: Program,
    tree: ScheduleTree,
}

impl Tiled {
    fn new(body: &str, target: Target) -> Option<Self> {
        let mut schedule = Schedule::new(program(body), Freedom::default());
        schedule.draft(Rewrite::Cluster).unwrap();
        tile_time(&mut schedule, target).unwrap();
        schedule.steps().get(1)?;
        plan(&mut schedule, target).unwrap();
        let program = schedule.program().clone();
        let scope = Scope::new(&program);
        let tree = finish(&schedule, &scope, target).unwrap();
        assert_eq!(check(&scope, &tree, true), Ok(()));
        Some(Self { program, tree })
    }

    fn sketch(&self) -> String {
        self.tree.sketch(&self.program)
    }

    /// What the checker finds once each node has been through `edit`.
    fn fault(&self, edit: impl Fn(&mut Node)) -> Violation {
        let mut tree = self.tree.clone();
        tree.root.edit(&mut |node| edit(node));
        check(&Scope::new(&self.program), &tree, true).unwrap_err()
    }

    fn loop_fault(&self, name: &str, edit: impl Fn(&mut Iteration)) -> Violation {
        self.fault(|node| match &mut node.kind {
            Kind::Iteration(iteration) if iteration.name == name => edit(iteration),
            _ => {}
        })
    }
}

fn stressed(parts: &[&str]) -> Tiled {
    Tiled::new(&steps(parts), stress()).unwrap()
}

#[test]
fn tiles_are_the_tasks_and_stages_of_a_pipeline() {
    assert_eq!(stressed(&[SWEEP]).sketch(), "team(tasks t_tile(stage(wait(t(vector y(unrolled x(u)))))))");
    assert_eq!(stressed(&[CUBE]).sketch(), "team(tasks t_tile(tasks strip(stage(wait(t(x(y(vector z(v)))))))))");
}

#[test]
fn sparse_points_are_sorted_before_the_loop() {
    let sketch = stressed(&[SWEEP, INJECT]).sketch();
    let (sort, steps) = sketch.split_once("tasks ").unwrap();
    assert!(
        sort.contains("u.list") && steps.starts_with("t_tile(stage(wait(t(vector y(unrolled x(u)) row(entry(u))))))"),
        "{sketch}"
    );
}

#[test]
fn without_stress_the_sizes_choose_between_two_forms() {
    assert_eq!(
        Tiled::new(&steps(&[SWEEP]), Target::default()).unwrap().sketch(),
        "if(team(t(threads x(vector y(u)) |))) if(team(tasks t_tile(stage(wait(t(x(vector y(u))))))))"
    );
}

#[test]
fn a_few_steps_or_no_neighbours_are_left_untiled() {
    assert!(Tiled::new(&format!("for t in 0..3 {{ {SWEEP} }}"), Target::default()).is_none());
    assert!(Tiled::new(&steps(&[&format!("{PLANE} {{ u[t+1, x, y] = u[t, x, y+1] }}")]), stress()).is_none());
}

#[test]
fn too_small_a_skew_is_caught() {
    let leaning = |depth, slope: i128| {
        let form = (Affine::from(Symbol::Index(0)) * slope + Symbol::index(depth)).floor_div(4);
        move |tiles: &mut Iteration| tiles.schedule.values_mut().for_each(|old| *old = form.clone())
    };
    for (sweep, name, depth, slope) in [(SWEEP, "stage", 1, 1), (CUBE, "stage", 1, 0), (CUBE, "strip", 2, 1)] {
        let fault = stressed(&[sweep]).loop_fault(name, leaning(depth, slope));
        assert!(matches!(fault, Violation::Order(_) | Violation::Race(..)), "{fault}");
    }
}

#[test]
fn a_folded_axis_stays_one_loop_and_its_skew_is_checked() {
    let tiled = stressed(&[TORUS]);
    assert!(
        tiled.sketch().contains("wait(t(unfolded x_folded(unfolded y_folded(vector z(v)))))"),
        "{}",
        tiled.sketch()
    );
    let form = (Affine::from(Symbol::Index(0)) * 3 + Symbol::Index(2)).floor_div(4);
    let fault = tiled.loop_fault("strip", |tiles| tiles.schedule.values_mut().for_each(|old| *old = form.clone()));
    assert!(matches!(fault, Violation::Order(_) | Violation::Race(..)), "{fault}");
}

#[test]
fn the_checker_takes_no_landmark_on_trust() {
    let mut tiled = stressed(&[TORUS]);
    for landmark in &mut tiled.program.equations[0].landmarks {
        landmark.rank = Affine::default();
    }
    assert_eq!(check(&Scope::new(&tiled.program), &tiled.tree, true), Ok(()));
    let upright = Affine::from(Symbol::Index(1)).floor_div(2);
    let fault = tiled.loop_fault("stage", |tiles| tiles.schedule.values_mut().for_each(|old| *old = upright.clone()));
    assert!(matches!(fault, Violation::Order(_) | Violation::Race(..)), "{fault}");
}

#[test]
fn a_skew_that_only_one_thread_can_follow_is_caught() {
    // Each tile of steps leans enough, but starts further back than the one before.
    let fault = stressed(&[SWEEP]).loop_fault("stage", |stages| {
        let tile = Affine::from(Symbol::Index(0)).floor_div(3);
        stages.schedule.values_mut().for_each(|form| *form = &*form - &tile * 9);
    });
    assert!(matches!(fault, Violation::Race(..)), "{fault}");
}

#[test]
fn a_missing_or_misplaced_atomic_is_caught() {
    let tiled = stressed(&[CUBE, "for p in 0..m, k in 0..2 { r[t, p] += v[t, at[0, p], at[1, p]+k, 0] }"]);
    let set_all = |atomic| {
        tiled.fault(|node| {
            if let Kind::Expressions(leaves) = &mut node.kind {
                leaves.iter_mut().for_each(|leaf| leaf.atomic = atomic);
            }
        })
    };
    assert!(matches!(set_all(false), Violation::Race(..) | Violation::Order(_)), "{}", set_all(false));
    assert!(set_all(true).to_string().contains("only updates can be atomic"));
    assert!(check(&Scope::new(&tiled.program), &tiled.tree, false).is_err());
}

#[test]
fn a_missing_wait_is_caught() {
    let tiled = stressed(&[CUBE]);
    let no_wait = |node: &mut Node| {
        if let Kind::Sync(Sync::Neighbours) = node.kind {
            *node = node.children.remove(0);
        }
    };
    assert!(tiled.fault(no_wait).to_string().contains("a loop of stages and a wait"));
    let backward = tiled.loop_fault("stage", |stages| stages.direction = Direction::Descending);
    assert!(backward.to_string().contains("a loop of stages and a wait"), "{backward}");

    let free = tiled.fault(|node| {
        no_wait(node);
        if let Kind::Iteration(Iteration { mapping: Mapping::Threads(sharing), .. }) = &mut node.kind {
            *sharing = Sharing::Cyclic;
        }
    });
    assert!(matches!(free, Violation::Race(..)), "{free}");
}

#[test]
fn a_pipeline_inside_a_loop_is_caught() {
    let fault = stressed(&[CUBE]).loop_fault("t_tile", |tiles| tiles.mapping = Mapping::Serial);
    assert!(fault.to_string().contains("a pipeline is in a loop"), "{fault}");
}
