//! The loop IR: structured statements over flat buffers. It knows no target language.
//!
//! Expressions are those of [`pleach_expr`]. A variable is a `Symbol::Local` and a buffer an `ArrayId`, both positions in
//! the function's tables, and a load has one of the forms of [`Fetch`]. An expression is a vector if an operand is; its
//! scalar operands then stand for every lane. Any part of an expression may be evaluated before its statement: `//` and
//! `%` by zero give 0, and a check is a statement of its own.

mod edit;
mod walk;

pub use walk::all_statements;

use pleach_expr::{ArrayId, BinaryOp, Direction, ExprId, Exprs, Node, Symbol, Type};
use pleach_kernel::Diagnostic;

pleach_expr::id! {
    /// A variable, by the number of its `Symbol::Local`.
    VariableId
}

/// A kernel, lowered.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The kernel's name.
    pub name: String,
    /// The expressions.
    pub exprs: Exprs,
    /// The arguments in order.
    pub parameters: Vec<Parameter>,
    /// The bytes of each array argument, in variables of the entry checks.
    pub footprints: Vec<AddressRange>,
    /// How to take the scratch from the caller, if that is offered.
    pub workspace: Option<Workspace>,
    /// How to tell a rank its block, if this is the function of one rank among several.
    pub blocks: Option<Blocks>,
    /// Every variable. Each is declared by one statement, or is a parameter.
    pub variables: Vec<Variable>,
    /// Every buffer, likewise.
    pub buffers: Vec<Buffer>,
    /// What can go wrong. The result code `k` means `failures[k - 1]`.
    pub failures: Vec<Diagnostic>,
    /// The bytes of the widest vectors, or 0.
    pub vector_bytes: usize,
    /// Whether each operation must round as written, subnormals included.
    pub strict_fp: bool,
    /// The statements.
    pub body: Vec<Stmt>,
    /// What became of the tree's leaves.
    pub trace: crate::trace::Trace,
    /// The sections that its probes measure, if it is profiled.
    pub profile: Option<Vec<Section>>,
}

/// A node of the tree that a profile measures.
#[derive(Clone, Debug)]
pub struct Section {
    /// The way to it.
    pub path: pleach_stree::Path,
    /// What the report calls it.
    pub name: String,
    /// Its flops, bytes accessed, memory traffic and points, as `f64` in the program's parameters. Negative if unknown.
    pub figures: [ExprId; 4],
    /// How the counts compare with the truth: equal, or a bound where data decide.
    pub bound: std::cmp::Ordering,
}

/// A step of measuring a [`Section`], which goes by its position in the profile.
#[derive(Clone, Debug)]
pub enum Probe {
    /// Reads this thread's clock and counters.
    Start,
    /// Adds what has passed since then to the section.
    Stop(usize),
    /// Reports the section's figures.
    Figures(usize, [ExprId; 4]),
}

/// A second way to call a function, in which each [`Stmt::Allocate`] takes the next cache lines of the caller's bytes.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The statements that compute how many bytes that takes, from the scalar parameters. They declare variables of the
    /// function's body once more.
    pub query: Vec<Stmt>,
    /// The buffer of one integer that they store the answer to.
    pub result: ArrayId,
    /// The result code if the caller has fewer.
    pub too_small: usize,
    /// The result code if they overlap an argument.
    pub overlaps: usize,
}

/// What the function of a rank has besides. Its last parameters are the number of ranks and its place along each cut, and
/// the state of the run time. Each of its [`Stmt::Call`]s goes to that run time, and stores a result code to its first buffer.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The names of the axes of the process grid.
    pub cuts: Vec<String>,
    /// The name and the number of axes of each array argument that has any.
    pub arrays: Vec<(String, usize)>,
    /// The statements that check the scalars and tell the block: for each cut its ranks, the place and its length, then for
    /// each axis of each array the range that is held and the one that is owned.
    pub query: Vec<Stmt>,
    /// The buffer of integers that they store those to.
    pub result: ArrayId,
    /// The first of the run time's own result codes.
    pub first_failure: usize,
}

/// A value or a buffer that a function or a call is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// By value.
    Scalar(VariableId),
    /// As the address of its first element.
    Buffer(ArrayId),
}

/// A scalar or vector variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// A name for readers; not unique. Empty for an intermediate value.
    pub name: String,
    /// The type of a lane.
    pub ty: Type,
    /// 1 for a scalar.
    pub lanes: usize,
    /// What else is known of it.
    pub kind: VariableKind,
}

/// What is known of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableKind {
    /// It keeps the value that it is declared with.
    Constant,
    /// It is stored to.
    Mutable,
    /// A constant whose magnitude is at most this, once the entry checks have passed.
    Bounded(u64),
    /// A constant count of elements in a buffer. Arithmetic on offsets does not overflow.
    Offset,
}

/// A run of elements in memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// A name for readers; not unique.
    pub name: String,
    /// The type of an element.
    pub ty: Type,
    /// Whether it is never stored to.
    pub read_only: bool,
    /// What it is.
    pub kind: BufferKind,
}

/// What a buffer is. Buffers that are stored to overlap only as views of one base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferKind {
    /// Memory of its own.
    Memory,
    /// This many elements on the stack, which start on a cache line.
    Stack(usize),
    /// A part of another buffer.
    View(ArrayId),
    /// A map from this many integers to an element, which is reached through [`Stmt::Slot`].
    Table(usize),
    /// Any number of elements in no order. Threads may push to it at once.
    Stream,
}

/// The forms of a `Node::Load`, which has the flat index and then perhaps more operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetch {
    /// One element.
    One,
    /// This many neighbours, as a vector. The second operand is an integer literal.
    Lanes(usize),
    /// This many elements, as a vector, each that far after the one before. The distance is the third operand.
    Strided(usize, ExprId),
    /// One element if the condition holds; else zero, and memory is not touched.
    If(ExprId),
}

/// A statement.
#[derive(Clone, Debug)]
pub enum Stmt {
    /// Words for readers.
    Comment(String),
    /// Measures.
    Probe(Probe),
    /// Declares a variable.
    Let(VariableId, ExprId),
    /// Declares a variable with a value that no expression can give.
    Builtin(VariableId, Builtin),
    /// Stores to a mutable variable or to elements.
    Store {
        /// A `Node::Var` or a `Node::Load`.
        target: ExprId,
        /// Of the target's type.
        value: ExprId,
    },
    /// A store of neighbouring lanes, which need not stay in any cache. Other threads see it once the section has ended.
    Bypass {
        /// A `Node::Load`.
        target: ExprId,
        /// Of the target's type.
        value: ExprId,
        /// A scalar. Unless it holds, this is a plain store.
        when: ExprId,
    },
    /// Replaces an element by `target op value`, atomically.
    Atomic {
        /// A `Node::Load`.
        target: ExprId,
        /// The operator of an update.
        op: BinaryOp,
        /// An integer or a float, as the target is. The operation has the wider of their types.
        value: ExprId,
    },
    /// Declares an empty stream, which lives until the function ends. It stands in no loop.
    Stream {
        /// The stream.
        stream: ArrayId,
        /// The result code if there is no memory.
        failure: usize,
    },
    /// Adds an element to a stream.
    Push {
        /// The stream.
        stream: ArrayId,
        /// The element.
        value: ExprId,
        /// The result code if there is no memory.
        failure: usize,
    },
    /// Runs a section on each worker of a stream.
    Consume(Workers),
    /// Orders the tasks of a pipeline.
    Pipeline(Pipeline),
    /// Chooses a block.
    If {
        /// A scalar.
        condition: ExprId,
        /// The block for true.
        then: Vec<Stmt>,
        /// The block for false.
        otherwise: Vec<Stmt>,
    },
    /// A counted loop.
    For(Loop),
    /// Repeats a block until a [`Stmt::Break`].
    Repeat(Vec<Stmt>),
    /// Leaves the nearest loop, which is a [`Stmt::Repeat`].
    Break,
    /// Ends the call with this result code. In a team, the other threads skip their remaining sections.
    Fail(ExprId),
    /// Declares a view that starts at this offset in its base.
    View(ArrayId, ExprId),
    /// Declares a buffer that starts at this address. While it lives, what is stored in it is reached in no other way.
    At(ArrayId, ExprId),
    /// Says that an element, which need not exist, will soon be used.
    Prefetch {
        /// The buffer.
        buffer: ArrayId,
        /// The flat index.
        index: ExprId,
        /// Whether that is so soon that the first cache can keep it.
        is_near: bool,
    },
    /// Declares a buffer of one zero, zeros on the stack, or an empty table.
    Local(ArrayId),
    /// Declares a buffer on the heap, which lives until the section or function ends. Unless it serves [`Workers`], it
    /// stands in no block, before all loops.
    Allocate {
        /// The buffer.
        buffer: ArrayId,
        /// How many elements.
        count: ExprId,
        /// Whether they start as zeros.
        zeroed: bool,
        /// The result code if there is no memory.
        failure: usize,
    },
    /// Declares a view of the element that its base, a table, has for a key.
    Slot {
        /// The view.
        view: ArrayId,
        /// The integers.
        key: Vec<ExprId>,
        /// The result code if there is no memory.
        failure: usize,
    },
    /// Work with no synchronization inside, which stores to no variable from outside.
    Section(Vec<Stmt>),
    /// Runs a block on every thread of a team, and waits for all.
    Team {
        /// Whether to use more than one thread.
        worthwhile: ExprId,
        /// The block.
        body: Vec<Stmt>,
    },
    /// Waits for the whole team.
    Barrier,
    /// Runs a block on one thread of the team after another, in their order.
    InTurn(Vec<Stmt>),
    /// Calls the caller's code.
    Call {
        /// The id of the opaque statement or sync.
        name: String,
        /// The kernel's scalar arguments, then the indices around the call, with their names and types.
        scalars: Vec<(String, Type, ExprId)>,
        /// The arrays that it touches.
        buffers: Vec<ArrayId>,
    },
}

/// Threads that take the elements of one stream. The caller's thread runs the body as a team of one, and perhaps a
/// larger team then runs it again. When the body ends on one thread, the stream is no longer ready for any.
#[derive(Clone, Debug)]
pub struct Workers {
    /// The stream.
    pub stream: ArrayId,
    /// The most threads.
    pub most: ExprId,
    /// The most elements that one takes from another at a time.
    pub chunk: ExprId,
    /// Whether the larger team starts at once, and not only when the work has proved long.
    pub eager: ExprId,
    /// The buffers of which several may touch one element at once. A load or store of such an element is indivisible.
    pub shared: Vec<ArrayId>,
    /// Like that of a [`Stmt::Section`].
    pub body: Vec<Stmt>,
}

/// A step of a pipeline. Its tasks stand in rows, and all threads of a team go through all of them in one order.
#[derive(Clone, Debug)]
pub enum Pipeline {
    /// Starts it, with a buffer of 48 zeros for each thread.
    Begin(ArrayId),
    /// Starts a row, whose tasks have these places.
    Row {
        /// The first place.
        first: ExprId,
        /// The last place.
        last: ExprId,
    },
    /// Waits until the tasks before the claimed one in its row, and those up to its place in earlier rows, have posted this
    /// stage or a later one.
    Await(ExprId),
    /// Says that the claimed task has passed this stage, for which it must have waited.
    Post(ExprId),
}

/// A loop from `first` in steps of `step` for as long as the variable has not passed `last`.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Its variable.
    pub variable: VariableId,
    /// The first value.
    pub first: ExprId,
    /// The bound, included.
    pub last: ExprId,
    /// Positive.
    pub step: ExprId,
    /// Whether the step is added or subtracted.
    pub direction: Direction,
    /// What is known of the number of trips.
    pub trips: Trips,
    /// The block.
    pub body: Vec<Stmt>,
}

/// What is known of how often a loop runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trips {
    /// Nothing.
    Any,
    /// At least once.
    Some,
    /// Too seldom to be worth unrolling or vectorizing.
    Few,
}

/// A value that no expression can give.
#[derive(Clone, Debug)]
pub enum Builtin {
    /// The number of this thread in its team, from 0.
    Thread,
    /// The size of the team.
    Threads,
    /// The greatest size that the next team can have.
    MostThreads,
    /// Goes on to the task at this place of the pipeline's row, and tells whether it is this thread's.
    Claim(ExprId),
    /// Whether this thread may take an element of a stream. Among [`Workers`] it waits for one, or for their end.
    Ready(ArrayId),
    /// Takes the element for which a stream was ready.
    Take(ArrayId),
    /// Where the even share of thread `part` begins among `total` things.
    Share {
        /// Not negative.
        total: ExprId,
        /// A thread's number, or the size of the team.
        part: ExprId,
    },
    /// The address of a buffer, as an integer.
    Address(ArrayId),
    /// The result code of the first of these ranges that has a code and overlaps another, or 0.
    Overlap(Vec<AddressRange>),
    /// A vector that is true in the lanes whose number plus this shift is also the number of a lane.
    Window(ExprId),
    /// A vector that counts up from this integer.
    Ramp(ExprId),
    /// The lanes of a vector, combined by an operator.
    Fold(BinaryOp, ExprId),
}

/// The bytes that an argument occupies.
#[derive(Clone, Debug)]
pub struct AddressRange {
    /// The first address.
    pub start: ExprId,
    /// How many bytes.
    pub bytes: ExprId,
    /// The result code if it overlaps another; 0 for an argument that is only read.
    pub failure: usize,
}

impl VariableId {
    /// The symbol that expressions know it by.
    pub fn symbol(self) -> Symbol {
        Symbol::Local(self.0)
    }

    /// The variable that a node reads, if it is one.
    pub fn of(node: &Node) -> Option<Self> {
        if let Node::Var(Symbol::Local(number)) = *node { Some(Self(number)) } else { None }
    }
}

impl Function {
    /// Adds a variable, and gives it with the expression that reads it.
    pub fn declare(&mut self, name: &str, ty: Type, lanes: usize, kind: VariableKind) -> (VariableId, ExprId) {
        let id = VariableId::new(self.variables.len());
        self.variables.push(Variable { name: name.to_owned(), ty, lanes, kind });
        (id, self.exprs.var(id.symbol(), ty))
    }

    /// A load from a buffer.
    pub fn load(&mut self, buffer: ArrayId, index: ExprId, fetch: Fetch) -> ExprId {
        let operands = match fetch {
            Fetch::One => vec![index],
            Fetch::Lanes(lanes) => vec![index, self.exprs.int(lanes as i64)],
            Fetch::Strided(lanes, stride) => vec![index, self.exprs.int(lanes as i64), stride],
            Fetch::If(condition) => vec![index, condition],
        };
        self.exprs.load(buffer, operands, self.buffers[buffer.index()].ty)
    }

    /// The form of a load with these operands.
    pub fn fetch(&self, operands: &[ExprId]) -> Fetch {
        match operands.get(1).map(|&second| (second, &self.exprs[second])) {
            None => Fetch::One,
            Some((_, &Node::Int(lanes))) if operands.len() > 2 => Fetch::Strided(lanes as usize, operands[2]),
            Some((_, &Node::Int(lanes))) => Fetch::Lanes(lanes as usize),
            Some((condition, _)) => Fetch::If(condition),
        }
    }

    /// The lanes that a variable or a load has of itself; 1 for other nodes, which have those of their operands.
    pub fn own_lanes(&self, node: &Node) -> usize {
        match (node, VariableId::of(node)) {
            (_, Some(variable)) => self.variables[variable.index()].lanes,
            (Node::Load(_, operands), _)
                if let Fetch::Lanes(lanes) | Fetch::Strided(lanes, _) = self.fetch(operands) =>
            {
                lanes
            }
            _ => 1,
        }
    }

    /// The name of the variable or buffer that a node reads.
    pub(crate) fn name_of(&self, place: ExprId) -> &str {
        match self.exprs[place] {
            Node::Load(buffer, _) => &self.buffers[buffer.index()].name,
            ref node => VariableId::of(node).map_or("", |id| &self.variables[id.index()].name),
        }
    }

    /// Whether no store can change a value.
    pub(crate) fn is_constant(&self, value: ExprId) -> bool {
        self.is_steady(value, VariableId(u32::MAX))
    }

    /// Whether no store can change a value, and it needs only variables that were declared before `limit`.
    pub(crate) fn is_steady(&self, value: ExprId, limit: VariableId) -> bool {
        let changes = |id: VariableId| match self.variables[id.index()].kind {
            // A stride stands at the entry, whenever it was first asked for.
            VariableKind::Offset => false,
            kind => kind == VariableKind::Mutable || id.0 >= limit.0,
        };
        !self.exprs.any(value, |node| matches!(node, Node::Load(..)) || VariableId::of(node).is_some_and(changes))
    }

    /// The buffer that owns the memory of `buffer`.
    pub fn base(&self, buffer: ArrayId) -> ArrayId {
        if let BufferKind::View(base) = self.buffers[buffer.index()].kind { base } else { buffer }
    }
}
