//! Inlining: each read of a temp becomes the expression that was stored there.
//!
//! After `forall i { t[i] = a[i]*a[i] }`, the read `t[x+1]` becomes `a[x+1]*a[x+1]`, unless that element of `a` may be
//! written in between. A read that sees one writer here and another there becomes a `select` on its indices.

use crate::cover::at_instance;
use crate::relation::{Touch, swap_instances};
use crate::{AccessId, Action, Edits, EquationId, Obstacle, Program, Scope, Source};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};
use pleach_expr::{Affine, ArrayId, ExprId, Exprs, Node, Rewritten, Symbol, Type};
use pleach_space::{Conjunction, Constraint, Set};

/// A plan to replace all reads of a temp.
#[derive(Clone, Debug)]
pub struct Inlining {
    temp: ArrayId,
    /// The equations that write it, in source order.
    writers: Vec<EquationId>,
    reads: Vec<(AccessId, Vec<Definition>)>,
}

/// Where some instances of a read get their value.
#[derive(Clone, Debug)]
struct Definition {
    readers: Set,
    writer: EquationId,
    /// The writer's indices, in the reader's.
    instance: Vec<Affine>,
}

impl Inlining {
    /// The equations that it removes, in source order.
    pub fn writers(&self) -> &[EquationId] {
        &self.writers
    }
}

impl Scope<'_> {
    /// The plan to inline `temp`, if each instance of each read sees one known write whose inputs are still as they were.
    pub fn inlining(&self, temp: ArrayId) -> Result<Inlining, Obstacle> {
        let program = self.program;
        let writers = self.writes(temp).iter().map(|write| write.equation).collect_vec();
        let is_plain =
            |&access: &AccessId| program[access].element.is_some() && program.affine_subscripts(access).is_some();
        if !self.accesses(temp).iter().all(is_plain) {
            return Err(program.obstacle(temp, "has a subscript that is not affine, or is used by the caller's code"));
        } else if !self.writes(temp).iter().all(|&write| program.is_exact(write)) {
            return Err(program.obstacle(temp, "is written only where data decide"));
        } else if self.reads(temp).iter().any(|read| writers.contains(&read.equation)) {
            return Err(program.obstacle(temp, "is computed from its own values"));
        }
        let reads = self.reads(temp).iter().map(|&read| Ok((read, self.definitions(read)?))).try_collect()?;
        Ok(Inlining { temp, writers, reads })
    }

    fn definitions(&self, read: AccessId) -> Result<Vec<Definition>, Obstacle> {
        let (program, sources) = (self.program, self.sources(read));
        program.forbid(&sources.initial, read, None, "may be read before it is written")?;
        let mut definitions: Vec<Definition> = Vec::new();
        for source in &sources.writes {
            let is_alone =
                |it: &Definition| definitions.iter().all(|other| other.readers.intersect(&it.readers).is_empty());
            let Some(definition) = self.definition(read, source).filter(is_alone) else {
                program.forbid(
                    &source.pairs,
                    read,
                    Some(source.write),
                    "has a read whose subscripts do not name its writer",
                )?;
                continue;
            };
            self.require_unchanged(read, &definition)?;
            definitions.push(definition);
        }
        Ok(definitions)
    }

    fn definition(&self, read: AccessId, source: &Source) -> Option<Definition> {
        let instance = self.program.feed(source.write, source.level, read)?.instance;
        let graph = instance.iter().enumerate().map(|(depth, index)| Constraint::equal(Symbol::peer(depth), index));
        source.pairs.is_subset(&graph.collect::<Conjunction>().into()).then_some(())?;
        let at_writer = |symbol| if let Symbol::Peer(d) = symbol { Some(instance[d as usize].clone()) } else { None };
        Some(Definition { readers: source.pairs.substitute(&at_writer), writer: source.write.equation, instance })
    }

    /// Nothing that the writer reads is written between it and the read.
    fn require_unchanged(&self, read: AccessId, definition: &Definition) -> Result<(), Obstacle> {
        const WHY: &str = "is computed from values that may change before it is read";
        let (program, at_writer) = (self.program, at_instance(&definition.instance));
        for (input, access) in program.accesses(definition.writer).filter(|(_, access)| access.mode.reads()) {
            for &write in self.writes(access.array) {
                let after = program.precedes(definition.writer, write.equation).map(|it| it.1.substitute(&at_writer));
                let before = program.precedes(write.equation, read.equation).map(|it| it.1.substitute(&swap_instances));
                let between: Set = iproduct!(after, before.collect_vec()).map(|(a, b)| a.intersect(&b)).collect();
                if between.pieces().is_empty() {
                    continue;
                }
                let element = program.coordinates(input).iter().map(|form| form.substitute(&at_writer)).collect_vec();
                let writes = program.touching(write, &element, Touch::Maybe);
                let writes = writes.map_err(|_| program.obstacle(program[read].array, WHY))?;
                let readers = definition.readers.intersect(&program.instances(input).substitute(&at_writer));
                program.forbid(&readers.intersect(&between).intersect(&writes), read, Some(write), WHY)?;
            }
        }
        Ok(())
    }
}

impl Program {
    /// Carries out a plan that was made for this program. The writers go, so later equations get new ids; the edits are
    /// by the old ones.
    pub fn inline(&mut self, plan: &Inlining) -> Edits {
        let mut values = IndexMap::<EquationId, Rewritten>::new();
        for (read, definitions) in &plan.reads {
            let (element, value) = (self[*read].element, self.value_of(plan.temp, *read, definitions));
            values.entry(read.equation).or_default().extend(element.map(|element| (element, value)));
        }
        let edits = values.into_iter().map(|(id, values)| (id, self.edit(id, values, |_, node| node))).collect();
        let mut ids = self.equation_ids();
        self.equations.retain(|_| ids.next().is_some_and(|id| !plan.writers.contains(&id)));
        edits
    }

    fn value_of(&mut self, temp: ArrayId, read: AccessId, definitions: &[Definition]) -> ExprId {
        let (ty, known) = (self[temp].ty, self.instances(read).hull().intersect(&self.context));
        let chosen = definitions.iter().rev().fold(None, |otherwise, definition| {
            let stored = self.stored_by(definition);
            let stored = self.exprs.cast(ty, stored);
            Some(otherwise.map_or(stored, |otherwise| {
                let holds = definition.readers.coalesce().gist(&known).to_expr(&mut self.exprs);
                self.exprs.select(holds, stored, otherwise)
            }))
        });
        // A read that never runs has no writer.
        chosen.unwrap_or_else(|| {
            let zero = self.exprs.int(0);
            self.exprs.cast(ty.promoted(), zero)
        })
    }

    /// The writer's right side, in the reader's indices. Subscripts take their normal form, so equal reads are one node.
    fn stored_by(&mut self, definition: &Definition) -> ExprId {
        let Action::Assign { value, .. } = self[definition.writer].action else { unreachable!("it writes an element") };
        let exprs = &mut self.exprs;
        let index = |(depth, form)| (exprs.var(Symbol::index(depth), Type::I64), exprs.from_affine(form));
        let mut indices = definition.instance.iter().enumerate().map(index).collect();
        exprs.rewrite(value, &mut indices, |exprs: &mut Exprs, node| match exprs[node].clone() {
            Node::Load(_, subscripts) => {
                let tidy = |id| exprs.affine(id).map_or(id, |form| exprs.from_affine(&form));
                let subscripts = subscripts.into_iter().map(tidy).collect_vec();
                exprs.with_operands(node, &subscripts)
            }
            _ => node,
        })
    }
}
