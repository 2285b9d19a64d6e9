//! A write and a read from each of some loop nests.

use itertools::Itertools;

/// The accesses of one dependence. The writer's indices have primes in relations between two instances.
pub struct Kernel {
    pub name: &'static str,
    params: &'static str,
    /// The loops, which both statements share.
    loops: &'static [&'static str],
    /// The element that is written, and the writer's bounds.
    write: (&'static str, &'static str),
    /// The element that is read, and the reader's bounds.
    read: (&'static str, &'static str),
    /// The skewed loops that are tiled.
    band: &'static [&'static str],
}

impl Kernel {
    /// From the writer's instances to elements.
    pub fn writes(&self) -> String {
        self.relation(&format!("W[{}] -> A[{}]", self.indices(""), self.write.0), self.write.1)
    }

    /// From the reader's instances to elements.
    pub fn reads(&self) -> String {
        self.relation(&format!("R[{}] -> A[{}]", self.indices(""), self.read.0), self.read.1)
    }

    /// All pairs of instances.
    pub fn instances(&self) -> String {
        self.pairs(&format!("{} and {}", self.primed(self.write.1), self.read.1))
    }

    /// The pairs in which the writer runs first.
    pub fn order(&self) -> String {
        self.pairs(&lexicographic(self.loops.iter().map(|&index| (self.primed(index), index.into()))))
    }

    /// The pairs in which the reader's tile runs before the writer's.
    pub fn reversed_tiles(&self) -> String {
        self.pairs(&lexicographic(self.tiles().map(|tile| (tile.clone(), self.primed(&tile)))))
    }

    /// From the reader's instances to their tiles.
    pub fn tiling(&self) -> String {
        self.relation(&format!("R[{}] -> [{}]", self.indices(""), self.tiles().join(", ")), self.read.1)
    }

    fn tiles(&self) -> impl Iterator<Item = String> {
        self.band.iter().zip([32, 64, 64, 128]).map(|(form, size)| format!("floor(({form})/{size})"))
    }

    fn indices(&self, suffix: &str) -> String {
        self.loops.iter().map(|index| format!("{index}{suffix}")).join(", ")
    }

    fn primed(&self, text: &str) -> String {
        let words = text.chars().chunk_by(char::is_ascii_alphabetic);
        let words = words.into_iter().map(|(_, word)| word.collect::<String>());
        words.map(|word| if self.loops.contains(&&*word) { word + "'" } else { word }).collect()
    }

    fn pairs(&self, condition: &str) -> String {
        self.relation(&format!("W[{}] -> R[{}]", self.indices("'"), self.indices("")), condition)
    }

    fn relation(&self, tuples: &str, condition: &str) -> String {
        format!("[{}] -> {{ {tuples} : {condition} }}", self.params)
    }
}

/// The condition that the first members of `pairs` come before the second.
fn lexicographic(pairs: impl Iterator<Item = (String, String)>) -> String {
    let pairs = pairs.collect_vec();
    let level = |depth: usize| {
        let compared = pairs[..=depth].iter().enumerate();
        compared.map(|(at, (a, b))| format!("{a} {} {b}", if at < depth { "=" } else { "<" })).join(" and ")
    };
    (0..pairs.len()).map(level).join(" or ")
}

const BOX: &str = "0 <= i < ni and 0 <= j < nj and 0 <= k < nk";
const PLANE: &str = "0 <= t < nt and 1 <= i, j < n - 1";
const CUBE: &str = "0 <= t < nt and 1 <= i, j, k < n - 1";
const GRID: &str = "1 <= t < nt and 4 <= i < nx - 4 and 4 <= j < ny - 4 and 4 <= k < nz - 4";

pub const KERNELS: [Kernel; 8] = [
    Kernel {
        name: "gemm",
        params: "ni, nj, nk",
        loops: &["i", "k", "j"],
        write: ("i, j", BOX),
        read: ("i, j", BOX),
        band: &["i", "k", "j"],
    },
    Kernel {
        name: "lu",
        params: "n",
        loops: &["i", "j", "k"],
        write: ("i, j", "0 <= k < i <= j < n"),
        read: ("k, j", "0 <= k < j < i < n"),
        band: &["k", "i", "j"],
    },
    Kernel {
        name: "cholesky",
        params: "n",
        loops: &["i", "j", "k"],
        write: ("i, j", "0 <= k < j < i < n"),
        read: ("j, k", "0 <= k < j < i < n"),
        band: &["i", "j", "k"],
    },
    Kernel {
        name: "floyd",
        params: "n",
        loops: &["k", "i", "j"],
        write: ("i, j", "0 <= i, j, k < n"),
        read: ("k, j", "0 <= i, j, k < n"),
        band: &["k", "i", "j"],
    },
    Kernel {
        name: "seidel2d",
        params: "nt, n",
        loops: &["t", "i", "j"],
        write: ("i, j", PLANE),
        read: ("i - 1, j + 1", PLANE),
        band: &["t", "t + i", "2t + i + j"],
    },
    Kernel {
        name: "heat3d",
        params: "nt, n",
        loops: &["t", "i", "j", "k"],
        write: ("i, j, k", CUBE),
        read: ("i + 1, j, k", CUBE),
        band: &["t", "2t + i", "2t + j"],
    },
    Kernel {
        name: "acoustic",
        params: "nt, nx, ny, nz",
        loops: &["t", "i", "j", "k"],
        write: ("(t + 1) mod 3, i, j, k", GRID),
        read: ("t mod 3, i, j + 4, k", GRID),
        band: &["t", "4t + i", "4t + j"],
    },
    Kernel {
        name: "red-black",
        params: "nt, n",
        loops: &["t", "i", "j"],
        write: ("i, j", "0 <= t < nt and 1 <= i, j < n - 1 and (i + j) mod 2 = 0"),
        read: ("i, j - 1", "0 <= t < nt and 1 <= i, j < n - 1 and (i + j) mod 2 = 1"),
        band: &["t", "2t + i", "2t + j"],
    },
];
