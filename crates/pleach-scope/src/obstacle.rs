//! Why a temp's storage cannot be changed, with a pair of instances that shows it.

use crate::{AccessId, EquationId, Program};
use pleach_expr::{ArrayId, Symbol};
use pleach_space::{Point, Set};
use std::fmt;

/// What stands in the way of a change to a temp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    /// The temp's name.
    pub temp: String,
    /// What is wrong with it, as the rest of a sentence that starts with its name.
    pub why: &'static str,
    /// A case of that, if instances are to blame and the solver finds some.
    pub example: Option<Box<Example>>,
}

/// An instance that reads, and perhaps one that writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    /// The equation that reads.
    pub reader: EquationId,
    /// The equation that writes.
    pub writer: Option<EquationId>,
    /// The sizes, the reading instance as `Symbol::Index`, and the writing one as `Symbol::Peer`.
    pub point: Point,
    /// The same in the user's names.
    pub text: String,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.temp, self.why)?;
        self.example.iter().try_for_each(|example| write!(f, ": {}", example.text))
    }
}

impl std::error::Error for Obstacle {}

impl Program {
    /// An obstacle that needs no example.
    pub fn obstacle(&self, temp: ArrayId, why: &'static str) -> Obstacle {
        Obstacle { temp: self.user_name(temp).to_owned(), why, example: None }
    }

    /// Fails unless `points` is proved empty. They are instances of `read`, each perhaps with one of `write`.
    pub fn forbid(
        &self,
        points: &Set,
        read: AccessId,
        write: Option<AccessId>,
        why: &'static str,
    ) -> Result<(), Obstacle> {
        let obstacle = self.obstacle(self[read].array, why);
        let point = match points.intersect(&self.context.clone().into()).sample() {
            Ok(None) => return Ok(()),
            Ok(Some(point)) => point,
            Err(_) => return Err(obstacle),
        };
        let (reader, writer) = (read.equation, write.map(|write| write.equation));
        let written = write.map_or(String::new(), |write| {
            let writer = self.show_statement(write.equation, &point, Symbol::peer);
            format!(", after {writer} writes `{}`", self.user_name(self[write].array))
        });
        let text = format!(
            "{} reads it{written}{}",
            self.show_statement(reader, &point, Symbol::index),
            self.show_sizes(&point)
        );
        Err(Obstacle { example: Some(Box::new(Example { reader, writer, point, text })), ..obstacle })
    }

    fn show_statement(&self, equation: EquationId, point: &Point, family: fn(usize) -> Symbol) -> String {
        let target = self[equation].accesses.last().filter(|access| access.mode.writes());
        let what = target.map_or("a test".to_owned(), |it| format!("the statement of `{}`", self.user_name(it.array)));
        match self[equation].depth() {
            0 => what,
            _ => format!("{what} at {}", self.show_instance(equation, point, family)),
        }
    }
}
