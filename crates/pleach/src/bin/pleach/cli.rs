//! The grammar of the command line.

use clap::{Args, Parser, ValueEnum, value_parser};
use pleach::Value;
use pleach::dump::Stage;
use std::path::PathBuf;

/// Optimizes array kernels and turns them into fast C.
#[derive(Parser)]
#[command(name = "pleach", version)]
pub enum Command {
    /// Print one stage of a kernel's compilation
    Dump(Dump),
    /// Say what was optimized, and which dependences stand in the way of more
    Explain(Explain),
    /// Write a kernel as a C file, with its header beside it
    Emit(Emit),
    /// Compile a kernel and run it
    Run(Run),
    /// Search for a faster schedule on this machine, and save it
    Tune(Tune),
}

impl Command {
    pub fn common(&self) -> &Common {
        let (Self::Dump(Dump { common, .. })
        | Self::Explain(Explain { common, .. })
        | Self::Emit(Emit { common, .. })
        | Self::Run(Run { common, .. })
        | Self::Tune(Tune { common, .. })) = self;
        common
    }
}

/// What every command takes.
#[derive(Args)]
pub struct Common {
    /// The kernel: JSON if the name ends in .json, text otherwise
    pub file: PathBuf,
    /// -O0 keeps source order and uses one thread; any other level optimizes fully
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 3, value_parser = value_parser!(u8).range(0..=3))]
    pub level: u8,
    /// Round exactly as the interpreter does
    #[arg(long)]
    pub strict_fp: bool,
    /// Take the paths meant for large problems at any size, with tiny, unequal tiles
    #[arg(long)]
    pub stress: bool,
    /// Only reorder: leave statements and storage as they are written
    #[arg(long)]
    pub reorder_only: bool,
    /// Cap the arrays that optimization adds at this part of the arguments' size, such as 25%
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "schedule")]
    pub max_scratch: Option<u32>,
    /// Make the steps in this file in place of the automatic ones, which `dump --stage schedule` prints
    #[arg(long, value_name = "FILE")]
    pub schedule: Option<PathBuf>,
    /// Distribute over MPI ranks, each of which has one block of the grid
    #[arg(long)]
    pub mpi: bool,
    /// The indices of the main statement along which to split [default: inferred]
    #[arg(long, value_name = "INDEX,..", value_delimiter = ',', requires = "mpi")]
    pub split: Vec<String>,
}

#[derive(Args)]
pub struct Grid {
    /// The ranks along each index that is split; in a run, 0 leaves the choice to Pleach
    #[arg(long = "grid", value_name = "N,..", value_delimiter = ',', requires = "mpi")]
    pub counts: Vec<u16>,
}

#[derive(Args)]
pub struct Dump {
    #[command(flatten)]
    pub common: Common,
    /// What to print
    #[arg(long, value_enum, default_value = "tree")]
    pub stage: Stage,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Show in the tree what each loop and statement reads and writes
    #[arg(long)]
    pub subsets: bool,
    #[command(flatten)]
    pub grid: Grid,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// Indented lines
    Text,
    /// Nested objects with typed fields
    Json,
    /// A graph for Graphviz
    Dot,
    /// One page for a browser, whatever the stage: source, tree, C, dependences, an iteration space and a roofline
    Html,
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    pub common: Common,
    /// Show every finding and every name, even past a screenful
    #[arg(long)]
    pub all: bool,
    /// Print every finding as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Emit {
    #[command(flatten)]
    pub common: Common,
    /// The C file to write
    #[arg(short, long, value_name = "FILE.c")]
    pub output: PathBuf,
    /// Add a size query, and an entry point that takes its scratch from the caller and never allocates
    #[arg(long, conflicts_with = "mpi")]
    pub workspace: bool,
    /// Make the C time its outermost sections and report their rates
    #[arg(long, conflicts_with_all = ["workspace", "mpi"])]
    pub profile: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub call: Call,
    /// Where to write the out and inout arrays
    #[arg(long = "out", value_name = "OUT.npz")]
    pub output: Option<PathBuf>,
    /// Use the reference interpreter, which needs no C compiler
    #[arg(long, conflicts_with = "mpi")]
    pub interpret: bool,
    /// Time the outermost sections and print their rates
    #[arg(long, conflicts_with_all = ["interpret", "mpi"])]
    pub profile: bool,
    #[command(flatten)]
    pub grid: Grid,
}

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub call: Call,
    /// How long to search
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    pub time: u32,
    /// The schedule file to write
    #[arg(short, long, value_name = "FILE.schedule", conflicts_with = "mpi")]
    pub output: PathBuf,
}

/// How to call a kernel.
#[derive(Args)]
pub struct Call {
    /// The arguments under their names [default: seeded values]
    #[arg(long = "in", value_name = "IN.npz")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub settings: Settings,
    /// How many threads to use [default: OpenMP's choice; with --mpi, OMP_NUM_THREADS or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Args)]
pub struct Settings {
    /// Give scalars these values: in a run, whatever IN.npz says, or in the costs, extents and roofline
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, Value)>,
    // Positional, so that `--set a=1 b=2` works and `--set a=1 FILE` does too.
    #[arg(hide = true, requires = "set", value_name = "NAME=VALUE", value_parser = setting)]
    more: Vec<(String, Value)>,
}

impl Settings {
    /// Every `NAME=VALUE`.
    pub fn iter(&self) -> impl Iterator<Item = &(String, Value)> {
        self.set.iter().chain(&self.more)
    }
}

fn percent(text: &str) -> Result<u32, String> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(|number| number.parse().ok());
    number.ok_or_else(|| {
        "write a whole percentage, such as 25%: the C serves all sizes, so the cap is not in bytes".into()
    })
}

fn setting(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let number = value.parse().map(Value::Int).or_else(|_| value.parse().map(Value::F64));
    Ok((name.into(), number.map_err(|_| format!("`{value}` is not a number"))?))
}
