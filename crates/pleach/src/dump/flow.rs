//! Dependences, and the writes that each read sees.

use super::equations::{equation, heading, number, reference};
use super::notation::{access_name, equation_name};
use super::{Edge, Notation, Outline};
use itertools::Itertools;
use pleach_scope::{AccessId, Dependence, Distance, EquationId, Level, Program, Scope, Source};
use pleach_space::Set;
use serde_json::{Value, json};

/// The equations, their dependences, and the sources of each read of an array that is written.
pub fn dependences(scope: &Scope) -> Outline {
    let program = scope.program();
    let equations =
        program.equation_ids().map(|id| Outline { id: Some(equation_name(program, id)), ..equation(program, id) });
    let found = scope.dependences().into_iter().sorted_by_key(|dependence| dependence.array);
    let accesses = program.equation_ids().flat_map(|id| program.accesses(id));
    let reads = accesses.filter(|(_, access)| access.mode.reads() && scope.last_write(access.array).is_some());
    heading("dependences", program).with([
        Outline::new("equations", "equations").with(equations),
        Outline::new("pairs", "pairs").with(found.map(|found| dependence(program, &found))),
        Outline::new("reads", "what each read sees").with(reads.map(|(id, _)| sources(scope, id))),
    ])
}

/// The name of the loop of `equation` that carries a dependence at `level`.
fn carrier(program: &Program, equation: EquationId, level: Level) -> Option<String> {
    if let Level::Carried(depth) = level { Some(program[equation].space.intervals[depth].name.clone()) } else { None }
}

fn dependence(program: &Program, found: &Dependence) -> Outline {
    let &Dependence { kind, array, source, sink, level, ref distances, .. } = found;
    let (array, carrier) = (&program[array].name, carrier(program, sink.equation, level));
    let [from, to] = [source, sink].map(|access| equation_name(program, access.equation));
    let label = format!("{kind} {array}{}", carrier.as_ref().map_or(String::new(), |name| format!(" by {name}")));
    let outline = Outline::new(
        "dependence",
        format!("{kind} {} -> {}", access_name(program, source), access_name(program, sink)),
    );
    Outline { edge: Some(Edge { from, to, label, certain: found.is_proven() }), ..outline }
        .field("type", kind.to_string())
        .field("array", array)
        .field("source", reference(program, source))
        .field("sink", reference(program, sink))
        .field("distances", distances.iter().copied().map(distance).collect_vec())
        .note((!distances.is_empty()).then(|| format!("distance ({})", distances.iter().format(", "))))
        .field("depth", if let Level::Carried(depth) = level { Some(depth) } else { None })
        .told("carried_by", "carried by", carrier)
        .field("proven", found.is_proven())
        .note([if found.is_proven() { "proven" } else { "possible" }])
}

fn distance(distance: Distance) -> Value {
    let (min, max, step) = match distance {
        Distance::Constant(only) => (Some(only), Some(only), 1),
        Distance::Range { min, max, step } => (min, max, step),
        Distance::Unknown => (None, None, 1),
    };
    json!({ "min": min.map(number), "max": max.map(number), "step": number(step) })
}

fn sources(scope: &Scope, read: AccessId) -> Outline {
    let (program, sources) = (scope.program(), scope.sources(read));
    let (names, instances) = (Notation::of(program, read.equation), program.instances(read));
    // Only what goes beyond being an instance of the read is worth telling.
    let condition = |names: Notation, set: &Set| {
        let news = match instances.pieces() {
            [known] => {
                set.coalesce().pieces().iter().map(|piece| piece.gist(&known.intersect(&program.context))).collect()
            }
            _ => set.coalesce(),
        };
        (!news.is_universe()).then(|| names.domain(&news))
    };
    let write = |source: &Source| {
        let names = Notation { peer: Some(&program[source.write.equation].space), ..names };
        let outline = Outline::new("source", access_name(program, source.write));
        outline.field("write", reference(program, source.write)).told("pairs", "where", condition(names, &source.pairs))
    };
    let initial = (!sources.initial.is_empty()).then(|| {
        Outline::new("initial", "the initial value").told("readers", "where", condition(names, &sources.initial))
    });
    Outline::new("read", access_name(program, read))
        .field("read", reference(program, read))
        .field("exact", sources.exact)
        .note((!sources.exact).then_some("at most these"))
        .with(sources.writes.iter().map(write).chain(initial))
}
