//! The parts of `runtime.c`, `math.c` and `streams.c` that a file uses, each made for the types it is used with.

use itertools::Itertools;
use pleach_expr::Type;
use std::collections::BTreeSet;

const SOURCES: [&str; 3] = [include_str!("runtime.c"), include_str!("math.c"), include_str!("streams.c")];

/// The type of a value: a scalar, or a vector of several lanes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    needs: Vec<&'static str>,
    text: &'static str,
}

pub(super) struct Runtime {
    parts: Vec<Part>,
    /// The position of a part, its type, and its library function.
    used: BTreeSet<(usize, Shape, &'static str)>,
}

impl Runtime {
    pub fn new() -> Self {
        let part = |section: &'static str| {
            let (head, text) = section.split_once('\n')?;
            let mut words = head.split_whitespace();
            Some(Part { name: words.next()?, needs: words.collect(), text: text.trim() })
        };
        let parts = SOURCES.iter().flat_map(|source| source.split("\n//@ ").skip(1));
        Self { parts: parts.filter_map(part).collect(), used: BTreeSet::new() }
    }

    fn include(&mut self, part: &str, shape: Shape, function: &'static str) {
        let position = self.parts.iter().position(|known| known.name == part).expect("the part exists");
        let shape = if self.parts[position].text.contains('$') { shape } else { Shape::NONE };
        if self.used.insert((position, shape, function)) {
            self.parts[position].needs.clone().into_iter().for_each(|need| self.include(need, shape, ""));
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
        self.include(part, shape, if part == "each" { function } else { "" });
        format!("pleach_{function}{}", shape.suffix())
    }

    pub fn type_name(&mut self, shape: Shape) -> String {
        if shape.lanes > 1 {
            self.include("vector", shape, "");
        }
        shape.name()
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
        self.used.iter().map(instance).join("\n\n")
    }
}
