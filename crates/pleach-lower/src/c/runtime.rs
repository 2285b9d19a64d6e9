//! The parts of `runtime.c`, `math.c` and `streams.c` that a file uses, each made for the types it is used with.

use itertools::Itertools;
use pleach_expr::Type;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

const SOURCES: [&str; 3] = [include_str!("runtime.c"), include_str!("math.c"), include_str!("streams.c")];

/// The type of a value: a scalar, or a vector of several lanes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Shape {
    pub ty: Type,
    pub lanes: usize,
}

impl Shape {
    /// For the parts that depend on no type.
    const NONE: Self = Self { ty: Type::I64, lanes: 1 };

    /// The integer vector with lanes of the same size, which comparisons give.
    pub fn integers(self) -> Self {
        Self { ty: if self.ty.size() == 4 { Type::I32 } else { Type::I64 }, ..self }
    }

    fn suffix(self) -> String {
        match self {
            Self::NONE => String::new(),
            Self { ty, lanes: 1 } => format!("_{ty}"),
            Self { ty, lanes } => format!("_{ty}x{lanes}"),
        }
    }

    fn name(self) -> String {
        if self.lanes == 1 { scalar_type(self.ty).to_owned() } else { format!("pleach{}", self.suffix()) }
    }
}

pub(super) fn scalar_type(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "_Bool",
        Type::I8 => "int8_t",
        Type::I16 => "int16_t",
        Type::I32 => "int32_t",
        Type::I64 => "int64_t",
        Type::F32 => "float",
        Type::F64 => "double",
    }
}

/// What the C library adds to a function's name for this type.
pub(super) fn library_suffix(ty: Type) -> &'static str {
    if ty == Type::F32 { "f" } else { "" }
}

struct Part {
    name: &'static str,
    /// The names of other parts.
    needs: &'static str,
    text: &'static str,
}

/// What follows each `//@ ` at the start of a line, up to the next. A search for one character is the fastest there is.
fn sections(source: &str) -> impl Iterator<Item = &str> {
    let marks = source.match_indices('@').map(|(at, _)| at).filter(|&at| source[..at].ends_with("\n//"));
    marks.chain([source.len() + 2]).tuple_windows().map(|(mark, next)| source[mark + 1..next - 2].trim_start())
}

pub(super) struct Runtime {
    parts: Vec<Part>,
    /// The position of a part, its type, and its library function.
    used: BTreeSet<(usize, Shape, &'static str)>,
    /// The names that have been asked for, by their stems. An empty stem stands for the type.
    names: FxHashMap<(&'static str, Shape), String>,
}

impl Runtime {
    pub fn new() -> Self {
        let part = |section: &'static str| {
            let (head, text) = section.split_once('\n')?;
            let (name, needs) = head.split_once(' ').unwrap_or((head, ""));
            Some(Part { name, needs, text: text.trim() })
        };
        let parts = SOURCES.iter().flat_map(|source| sections(source)).filter_map(part).collect();
        Self { parts, used: BTreeSet::new(), names: FxHashMap::default() }
    }

    fn include(&mut self, part: &str, shape: Shape, function: &'static str) {
        let position = self.parts.iter().position(|known| known.name == part).expect("the part exists");
        let shape = if self.parts[position].text.contains('$') { shape } else { Shape::NONE };
        if self.used.insert((position, shape, function)) {
            self.parts[position].needs.split_whitespace().for_each(|need| self.include(need, shape, ""));
            if self.parts[position].text.contains("$M") {
                self.include("vector", shape.integers(), "");
            }
        }
    }

    /// Includes a part that depends on no type.
    pub fn require(&mut self, part: &str) {
        self.include(part, Shape::NONE, "");
    }

    /// The name of `function` for a type, which the part `part` defines.
    pub fn function(&mut self, part: &str, function: &'static str, shape: Shape) -> String {
        self.name(function, shape, |this| {
            this.include(part, shape, if part == "each" { function } else { "" });
            format!("pleach_{function}{}", shape.suffix())
        })
    }

    pub fn type_name(&mut self, shape: Shape) -> String {
        self.name("", shape, |this| {
            if shape.lanes > 1 {
                this.include("vector", shape, "");
            }
            shape.name()
        })
    }

    fn name(&mut self, stem: &'static str, shape: Shape, define: impl FnOnce(&mut Self) -> String) -> String {
        self.names.get(&(stem, shape)).cloned().unwrap_or_else(|| {
            let name = define(self);
            self.names.insert((stem, shape), name.clone());
            name
        })
    }

    /// The text of all that is used, each part after those it needs.
    pub fn text(&self) -> String {
        let instance = |&(position, shape, function): &(usize, Shape, &str)| {
            let mut pieces = self.parts[position].text.split('$');
            let head = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(head, |text, piece| {
                if let Some((each, rest)) = piece.strip_prefix('`').and_then(|piece| piece.split_once('`')) {
                    return text + &(0..shape.lanes).map(|lane| each.replace('@', &lane.to_string())).join(", ") + rest;
                }
                if let Some((both, rest)) = piece.strip_prefix('<').and_then(|piece| piece.split_once('>')) {
                    let (single, double) = both.split_once('|').expect("there is a text for each size");
                    return text + if shape.ty.size() == 4 { single } else { double.trim_start() } + rest;
                }
                let value = match &piece[..1] {
                    "T" => shape.name(),
                    "S" => scalar_type(shape.ty).to_owned(),
                    "N" => shape.lanes.to_string(),
                    "B" => (shape.lanes * shape.ty.size()).to_string(),
                    "M" => shape.integers().name(),
                    "F" => function.to_owned(),
                    "f" => library_suffix(shape.ty).to_owned(),
                    _ => shape.suffix(),
                };
                text + &value + &piece[1..]
            })
        };
        let text = self.used.iter().map(instance).join("\n\n");
        match self.used.iter().map(|(_, shape, _)| shape.lanes * shape.ty.size()).max() {
            Some(bytes) if bytes > 16 => format!(
                "/* GCC warns of calls with vectors that are wider than the target's, whatever the pragmas say. */\n\
                 #if defined(__OPTIMIZE__) && !defined(__clang__) && __BIGGEST_ALIGNMENT__ < {bytes}\n\
                 #define inline __attribute__((always_inline)) inline\n#endif\n\n{text}\n\n#undef inline"
            ),
            _ => text,
        }
    }
}
