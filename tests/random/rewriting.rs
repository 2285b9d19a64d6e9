//! Random rewrites, with tiny and unequal tiles. Those that are refused are dropped.

use itertools::Itertools;
use pleach::expr::{Affine, Direction, Symbol};
use pleach::kernel::Role;
use pleach::pipeline::source_order;
use pleach::space::{Conjunction, Constraint};
use pleach::stree::{Item, Kind, Leaf, Node, Sharing, Statement};
use pleach::{Kernel, Loop, Options, Rewrite, Schedule};
use rand::seq::{IndexedRandom, IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The rewrites that are tried on a kernel. The first half reshape, and the others map loops and place storage.
pub const TRIES: usize = 24;

pub fn schedule(kernel: &Kernel, options: &Options, seed: u64) -> Schedule {
    let (mut rng, mut schedule) = (ChaCha8Rng::seed_from_u64(seed), source_order(kernel, options).unwrap());
    for pass in [Rewrite::Simplify(Default::default()), Rewrite::Cluster]
        .into_iter()
        .filter(|_| rng.random_bool(0.4))
        .collect_vec()
    {
        schedule.apply(pass).ok();
    }
    for number in 0..TRIES {
        let Some(mut site) = Site::choose(&schedule, &mut rng) else { break };
        let steps = if number < TRIES / 2 { site.reshaping(number) } else { site.mapping() };
        let (before, mut next) = (schedule.to_string(), schedule.clone());
        match steps.as_deref() {
            Some([only]) => assert!(schedule.apply(only.clone()).is_ok() || schedule.to_string() == before),
            Some(all)
                if all.iter().try_for_each(|step| next.draft(step.clone())).and_then(|()| next.check()).is_ok() =>
            {
                schedule = next
            }
            _ => {}
        }
    }
    schedule
}

/// A leaf in a loop, for which rewrites are made up.
struct Site<'a> {
    schedule: &'a Schedule,
    rng: &'a mut ChaCha8Rng,
    leaf: &'a Leaf,
    /// The loops around it, outermost first.
    loops: Vec<&'a Node>,
}

/// Each leaf under `node`, with the loops around it.
fn leaves<'a>(node: &'a Node, around: &[&'a Node]) -> Vec<(&'a Leaf, Vec<&'a Node>)> {
    let around = around.iter().copied().chain(node.iteration().map(|_| node)).collect_vec();
    match &node.kind {
        Kind::Expressions(own) => own.iter().map(|leaf| (leaf, around.clone())).collect(),
        _ => node.children.iter().flat_map(|child| leaves(child, &around)).collect(),
    }
}

fn name(node: &Node) -> String {
    node.iteration().unwrap().name.clone()
}

impl<'a> Site<'a> {
    fn choose(schedule: &'a Schedule, rng: &'a mut ChaCha8Rng) -> Option<Self> {
        let (leaf, loops) = leaves(&schedule.tree().root, &[]).into_iter().filter(|it| !it.1.is_empty()).choose(rng)?;
        Some(Self { schedule, rng, leaf, loops })
    }

    fn statement(&self) -> Statement {
        self.schedule.statement_of(self.leaf)
    }

    fn at(&self, level: usize) -> Loop {
        Loop::new(self.statement(), name(self.loops[level]))
    }

    fn size(&mut self) -> u32 {
        *[1, 2, 2, 3, 3, 4, 5, 7].choose(self.rng).unwrap()
    }

    fn index(&mut self, leaf: &Leaf) -> Affine {
        Symbol::index(self.rng.random_range(0..self.schedule.program()[leaf.equation].depth().max(1))).into()
    }

    fn reshaping(&mut self, number: usize) -> Option<Vec<Rewrite>> {
        let level = self.rng.random_range(0..self.loops.len());
        let (at, around) = (self.at(level), self.statement());
        let band = self.loops[level].band().take(self.rng.random_range(2..=3));
        let mut band = band.map(|iteration| iteration.name.clone()).collect_vec();
        // Each loop more makes the proofs and the C dearer.
        let may_grow = self.loops.len() < 6;
        Some(vec![match self.rng.random_range(0..14) {
            0 | 1 => {
                band.shuffle(self.rng);
                Rewrite::Interchange(around, band)
            }
            2 => Rewrite::Reverse(at),
            3 => {
                let by = name(self.loops.choose(self.rng)?);
                Rewrite::Skew { at, by, factor: *[1, 1, 2, -1].choose(self.rng)? }
            }
            4 => Rewrite::Shift(at, self.rng.random_range(-2..=2).into()),
            5 | 6 if may_grow => Rewrite::Tile(around, band.into_iter().map(|name| (name, self.size())).collect()),
            7 => Rewrite::Distribute(at),
            8 => {
                let others = leaves(&self.schedule.tree().root, &[]);
                let is_apart =
                    |loops: &[&Node]| loops.get(level).is_some_and(|it| !std::ptr::eq(*it, self.loops[level]));
                let (leaf, loops) = others.into_iter().filter(|(_, loops)| is_apart(loops)).choose(self.rng)?;
                Rewrite::Fuse(at, Loop::new(self.schedule.statement_of(leaf), name(loops[level])))
            }
            9 => {
                let (index, other) = (self.index(self.leaf), self.index(self.leaf));
                let tests = [
                    Constraint::less(&index, 3),
                    Constraint::at_most(&index, other),
                    Constraint::multiple_of(index, 2),
                ];
                let condition = Conjunction::universe().with(tests.choose(self.rng)?.clone());
                Rewrite::Split { statement: around, condition, part: format!("p{number}") }
            }
            10 => Rewrite::Wavefront(around, band),
            11 if may_grow => Rewrite::UnrollAndJam(at, self.size()),
            12 => Rewrite::Nest(vec![self.item(self.loops[0], &[])]),
            _ => match (self.temp()?, self.rng.random()) {
                (temp, true) => Rewrite::Expand { at, temp },
                (temp, false) => Rewrite::Inline { temp },
            },
        }])
    }

    /// A loop written out anew, with some statements moved and some values changed.
    fn item(&mut self, node: &'a Node, around: &[&'a Node]) -> Item {
        let around = [around, &[node]].concat();
        let direction =
            if self.rng.random_bool(0.1) { Direction::Descending } else { node.iteration().unwrap().direction };
        let (mut body, mut open) = (Vec::new(), node.children.iter().rev().collect_vec());
        while let Some(child) = open.pop() {
            match &child.kind {
                Kind::Iteration(_) => body.push(self.item(child, &around)),
                Kind::Expressions(leaves) => body.extend(leaves.iter().map(|leaf| self.scheduled(leaf, &around))),
                _ => open.extend(child.children.iter().rev()),
            }
        }
        if self.rng.random_bool(0.2) {
            body.shuffle(self.rng);
        }
        Item::Loop { name: name(node), direction, body }
    }

    fn scheduled(&mut self, leaf: &Leaf, around: &[&Node]) -> Item {
        let mut forms =
            around.iter().map(|node| node.iteration().unwrap().schedule[&leaf.equation].clone()).collect_vec();
        let [a, b] = [(); 2].map(|()| self.rng.random_range(0..forms.len()));
        match self.rng.random_range(0..8) {
            0 => forms.swap(a, b),
            1 => forms[a] = &forms[a] * 2 + 1,
            2 => forms[a] = &forms[a] + self.index(leaf),
            _ => {}
        }
        Item::Statement(self.schedule.statement_of(leaf), forms)
    }

    /// A declared temp that the statement uses.
    fn temp(&mut self) -> Option<String> {
        let program = self.schedule.program();
        let arrays = program[self.leaf.equation].accesses.iter().map(|access| access.array);
        let temps =
            arrays.filter(|&array| program[array].role == Role::Temp && array.index() < program.declared_arrays);
        temps.choose(self.rng).map(|temp| program[temp].name.clone())
    }

    fn mapping(&mut self) -> Option<Vec<Rewrite>> {
        let (level, last) = (self.rng.random_range(0..self.loops.len()), self.loops.len() - 1);
        let (at, bytes) = (self.at(level), *[16, 32, 64].choose(self.rng)?);
        Some(vec![match self.rng.random_range(0..14) {
            0 | 1 => Rewrite::Parallelize(at, Sharing::Blocks),
            2 => Rewrite::Parallelize(at, Sharing::Cyclic),
            3 => Rewrite::Parallelize(self.at(0), Sharing::Pipeline),
            4 | 5 => Rewrite::Vectorize(self.at(last), bytes),
            6 => Rewrite::Vectorize(at, bytes),
            7 if level % 2 == 0 => Rewrite::Unfold(at),
            7 => Rewrite::Unroll(at),
            8 => Rewrite::Accumulate(at),
            9 => {
                let program = self.schedule.program();
                let read = program[self.leaf.equation].accesses.choose(self.rng)?;
                Rewrite::Pack { at, array: program.user_name(read.array).into(), read: 0 }
            }
            10 | 11 => return self.register_tile(bytes),
            _ => match (self.temp()?, self.rng.random_range(0..3)) {
                (temp, 0) => Rewrite::Privatize { at, temp },
                (temp, 1) => Rewrite::Contract { at, temp },
                (temp, _) => Rewrite::ComputeAt { at, temp },
            },
        }])
    }

    /// Turns the three innermost loops into a tile of rows and lanes that stays in registers.
    fn register_tile(&mut self, bytes: usize) -> Option<Vec<Rewrite>> {
        let mut names = self.loops.last_chunk::<3>().filter(|_| self.loops.len() < 6)?.map(name);
        names.shuffle(self.rng);
        let (around, [depth, rows, lanes]) = (self.statement(), names.clone());
        let at = |name: &str| Loop::new(around.clone(), name);
        Some(vec![
            Rewrite::Interchange(around.clone(), vec![rows.clone(), lanes.clone(), depth.clone()]),
            Rewrite::Tile(around.clone(), vec![(rows.clone(), self.size()), (lanes.clone(), 8)]),
            Rewrite::Interchange(around.clone(), names.to_vec()),
            Rewrite::Unroll(at(&rows)),
            Rewrite::Vectorize(at(&lanes), bytes),
            Rewrite::Accumulate(at(&depth)),
        ])
    }
}
