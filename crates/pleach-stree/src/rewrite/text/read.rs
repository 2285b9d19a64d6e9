//! From text to steps, one at a time, as what a name means depends on the steps before.

use super::VERSION;
use super::forms::Forms;
use crate::rewrite::find::MOST_LOOPS;
use crate::{Item, Loop, Rewrite, Schedule, Sharing, Statement, Temps, Threshold, TimeTile};
use indexmap::IndexMap;
use itertools::Itertools;
use pleach_expr::{Affine, Direction};
use pleach_kernel::{Diagnostic, Span};
use pleach_syntax::{Parser, TokenKind};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Reads what follows the first word of a step.
type Rule = fn(&mut Reader, &Schedule) -> Result<Rewrite>;

/// Each step by an example, which starts with its word.
const STEPS: &[(&str, Rule)] = &[
    ("simplify invariants 4 shared 2", |r, _| {
        let mut most = |word| r.parser.eat(word).then(|| r.parser.count()).transpose();
        Ok(Rewrite::Simplify(Temps { invariants: most("invariants")?, shared: most("shared")? }))
    }),
    ("cluster", |_, _| Ok(Rewrite::Cluster)),
    ("tile-time u: t 8, 8, 32", |r, _| r.time_tiles().map(Rewrite::TileTime)),
    ("nest { for i { C } }", |r, schedule| r.block(schedule, &mut Vec::new()).map(Rewrite::Nest)),
    ("split C: edge if i < 2", |r, schedule| r.split(schedule)),
    ("fuse A: i, B: i", |r, _| Ok(Rewrite::Fuse(r.place()?, r.past(",")?.place()?))),
    ("distribute C: i", |r, _| r.place().map(Rewrite::Distribute)),
    ("thin u: x 18", |r, _| Ok(Rewrite::Thin(r.place()?, r.parser.count()?))),
    ("interchange C: j, i", |r, _| Ok(Rewrite::Interchange(r.statement()?, r.past(":")?.list(|r| r.word())?))),
    ("reverse C: i", |r, _| r.place().map(Rewrite::Reverse)),
    ("skew C: j by 2*i", |r, _| r.skew()),
    ("shift C: i by 1", |r, schedule| {
        let (at, by) = (r.place()?, r.past("by")?.parser.expr()?);
        Ok(Rewrite::Shift(at, Forms::new(schedule.program(), &[]).form(&by)?))
    }),
    ("tile C: i 32, j 32", |r, _| {
        Ok(Rewrite::Tile(r.statement()?, r.past(":")?.list(|r| Ok((r.word()?, r.parser.count()?)))?))
    }),
    ("wavefront C: i, j", |r, _| Ok(Rewrite::Wavefront(r.statement()?, r.past(":")?.list(|r| r.word())?))),
    ("unroll-and-jam C: i 4", |r, _| Ok(Rewrite::UnrollAndJam(r.place()?, r.parser.count()?))),
    ("unroll C: i", |r, _| r.place().map(Rewrite::Unroll)),
    ("unfold C: i", |r, _| r.place().map(Rewrite::Unfold)),
    ("vectorize C: j 32", |r, _| Ok(Rewrite::Vectorize(r.place()?, r.parser.count()?))),
    ("parallelize C: i cyclic", |r, _| Ok(Rewrite::Parallelize(r.place()?, r.sharing()))),
    ("accumulate C: k", |r, _| r.place().map(Rewrite::Accumulate)),
    ("pack A at C: k", |r, _| r.pack()),
    ("privatize w at C: i", |r, _| Ok(Rewrite::Privatize { temp: r.word()?, at: r.past("at")?.place()? })),
    ("expand w at C: i", |r, _| Ok(Rewrite::Expand { temp: r.word()?, at: r.past("at")?.place()? })),
    ("contract w at C: i", |r, _| Ok(Rewrite::Contract { temp: r.word()?, at: r.past("at")?.place()? })),
    ("compute w at C: i", |r, _| Ok(Rewrite::ComputeAt { temp: r.word()?, at: r.past("at")?.place()? })),
    ("inline w", |r, _| Ok(Rewrite::Inline { temp: r.word()? })),
];

pub(super) struct Reader<'a> {
    parser: Parser<'a>,
    /// A step like the one being read, for messages.
    example: &'static str,
}

impl<'a> Reader<'a> {
    /// A reader that stands behind the first line.
    pub fn new(text: &'a str) -> Result<Self> {
        let mut reader = Self { parser: Parser::with_ranks(text)?, example: "pleach schedule 1" };
        let span = reader.past("pleach")?.past("schedule")?.parser.span();
        let version: u32 = reader.parser.count()?;
        if version != VERSION {
            let cause = format!("the schedule has version {version}, and this Pleach reads version {VERSION}");
            return Err(Diagnostic::new(span, cause, "use the Pleach that wrote it"));
        }
        reader.end_line()?;
        Ok(reader)
    }

    /// The next step and the place of its first line.
    pub fn step(&mut self, schedule: &Schedule) -> Result<Option<(Rewrite, Span)>> {
        if self.parser.kind() == TokenKind::End {
            return Ok(None);
        }
        self.example = "interchange C: j, i";
        let (start, mut word) = (self.parser.span(), self.word()?);
        while self.parser.eat("-") {
            word = word + "-" + &if self.parser.eat("and") { "and".into() } else { self.word()? };
        }
        let (head, first_word) = (self.parser.since(start), |example: &'static str| example.split(' ').next());
        let Some(&(example, rule)) = STEPS.iter().find(|(example, _)| first_word(example) == Some(&word)) else {
            let known = STEPS.iter().filter_map(|(example, _)| first_word(example)).format(", ");
            return Err(Diagnostic::new(head, format!("there is no step `{word}`"), format!("the steps are {known}")));
        };
        self.example = example;
        let step = rule(self, schedule)?;
        let span = if let Rewrite::Nest(_) = step { head } else { self.parser.since(start) };
        self.end_line()?;
        Ok(Some((step, span)))
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        self.parser.unexpected(wanted, format!("write it like `{}`", self.example))
    }

    fn end_line(&mut self) -> Result<()> {
        if self.parser.eat("\n") || self.parser.kind() == TokenKind::End {
            return Ok(());
        }
        Err(self.unexpected("the end of the line"))
    }

    fn past(&mut self, token: &str) -> Result<&mut Self> {
        self.parser.expect(token, self.example)?;
        Ok(self)
    }

    fn word(&mut self) -> Result<String> {
        if self.parser.kind() != TokenKind::Word {
            return Err(self.unexpected("a name"));
        }
        let word = self.parser.text();
        self.parser.advance();
        Ok(word.into())
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn statement(&mut self) -> Result<Statement> {
        Ok(Statement { name: self.word()?, part: self.parser.eat("/").then(|| self.word()).transpose()? })
    }

    fn place(&mut self) -> Result<Loop> {
        Ok(Loop { around: self.statement()?, name: self.past(":")?.word()? })
    }

    /// A statement, and the names of its indices.
    fn known_statement(&mut self, schedule: &Schedule) -> Result<(Statement, Vec<String>)> {
        let (start, statement) = (self.parser.span(), self.statement()?);
        let indices =
            schedule.index_names(&statement).map_err(|unknown| unknown.diagnostic(self.parser.since(start)))?;
        Ok((statement, indices))
    }

    fn sharing(&mut self) -> Sharing {
        let words = [("blocks", Sharing::Blocks), ("cyclic", Sharing::Cyclic), ("pipeline", Sharing::Pipeline)];
        words.into_iter().find(|(word, _)| self.parser.eat(word)).map_or(Sharing::Blocks, |(_, sharing)| sharing)
    }

    fn skew(&mut self) -> Result<Rewrite> {
        let at = self.place()?;
        let mut factor = if self.past("by")?.parser.eat("-") { -1 } else { 1 };
        if self.parser.kind() == TokenKind::Number {
            factor *= self.parser.count::<i64>()?;
            self.past("*")?;
        }
        Ok(Rewrite::Skew { at, by: self.word()?, factor })
    }

    fn pack(&mut self) -> Result<Rewrite> {
        let word = self.word()?;
        let (array, rank) = word.split_once('#').unwrap_or((&word, "1"));
        let read = rank.parse::<usize>().ok().and_then(|rank| rank.checked_sub(1)).unwrap_or(usize::MAX);
        Ok(Rewrite::Pack { array: array.into(), read, at: self.past("at")?.place()? })
    }

    fn split(&mut self, schedule: &Schedule) -> Result<Rewrite> {
        let (statement, indices) = self.known_statement(schedule)?;
        let (part, condition) = (self.past(":")?.word()?, self.past("if")?.parser.expr()?);
        Ok(Rewrite::Split {
            statement,
            part,
            condition: Forms::new(schedule.program(), &indices).condition(&condition)?,
        })
    }

    /// Lines of `tile-time` that follow one another are one step.
    fn time_tiles(&mut self) -> Result<Vec<TimeTile>> {
        let (mut tiles, next_line) = (Vec::new(), ["\n", "tile", "-", "time"]);
        loop {
            let (at, sizes) = (self.place()?, self.list(|r| r.parser.count())?);
            let threshold = self.parser.eat("if").then(|| {
                self.example = "tile-time u: t 8, 8, 32 if 20*points >= 16000000";
                let point_bytes = self.parser.count()?;
                Ok(Threshold { point_bytes, cache_bytes: self.past("*")?.past("points")?.past(">=")?.parser.count()? })
            });
            tiles.push(TimeTile { at, sizes, threshold: threshold.transpose()? });
            if (0..).zip(next_line).any(|(distance, token)| self.parser.ahead(distance).1 != token) {
                return Ok(tiles);
            }
            next_line.iter().try_for_each(|token| self.past(token).map(drop))?;
        }
    }

    /// The items between two braces, inside the loops of these names.
    fn block(&mut self, schedule: &Schedule, around: &mut Vec<String>) -> Result<Vec<Item>> {
        self.past("{")?;
        let mut items = Vec::new();
        while !self.parser.eat("}") {
            if self.parser.kind() == TokenKind::End {
                return Err(self.unexpected("`}`"));
            } else if self.parser.eat("for") {
                items.push(self.nested_loop(schedule, around)?);
            } else if !self.parser.eat("\n") && !self.parser.eat(";") {
                items.push(self.nested_statement(schedule, around)?);
            }
        }
        Ok(items)
    }

    fn nested_loop(&mut self, schedule: &Schedule, around: &mut Vec<String>) -> Result<Item> {
        if around.len() == MOST_LOOPS {
            let cause = format!("loops nest deeper than the limit of {MOST_LOOPS}");
            return Err(Diagnostic::new(self.parser.span(), cause, "write fewer"));
        }
        around.push(self.word()?);
        let direction = if self.parser.eat("reverse") { Direction::Descending } else { Direction::Ascending };
        let body = self.block(schedule, around)?;
        Ok(Item::Loop { name: around.pop().expect("it was pushed"), direction, body })
    }

    fn nested_statement(&mut self, schedule: &Schedule, around: &[String]) -> Result<Item> {
        let start = self.parser.span();
        let (statement, indices) = self.known_statement(schedule)?;
        let (head, forms) = (self.parser.since(start), || Forms::new(schedule.program(), &indices));
        let mut given = IndexMap::<String, Affine>::new();
        while self.parser.eat(if given.is_empty() { ":" } else { "," }) {
            let (span, name) = (self.parser.span(), self.word()?);
            if !around.contains(&name) || given.contains_key(&name) {
                let cause = format!("`{name}` is no loop around `{statement}`, or has a value already");
                return Err(Diagnostic::new(span, cause, "give each loop around it at most one value"));
            }
            given.insert(name, forms().form(&self.past("=")?.parser.expr()?)?);
        }
        let value = |name: &String| {
            given.swap_remove(name).or_else(|| forms().index(name).map(Affine::from)).ok_or_else(|| {
                let cause = format!("`{statement}` has no value for the loop `{name}`, and no index of that name");
                Diagnostic::new(head, cause, format!("write one, as in `{statement}: {name} = 0`"))
            })
        };
        let values = around.iter().map(value).try_collect()?;
        Ok(Item::Statement(statement, values))
    }
}
