//! The kernel, its declarations and its statements.
//!
//! A contextual keyword is told from a name by what follows it: `sync[i] = 1` assigns and `sync halo` is a sync.

use crate::Result;
use crate::lexer::Kind;
use crate::parser::Parser;
use pleach_expr::BinaryOp;
use pleach_kernel::limits::{MAX_BLOCK_DEPTH, block_too_deep};
use pleach_kernel::source::{
    Assign, Axis, Consume, Declaration, Def, Expr, If, Let, Loop, Name, Opaque, Push, Range, Region, Slice, Source,
    Statement, StatementKind, TYPES, While,
};
use pleach_kernel::{Diagnostic, Effect, Role, Span};

/// The keyword of each role that an argument can have.
pub const ROLES: [(&str, Role); 3] = [("in", Role::In), ("out", Role::Out), ("inout", Role::InOut)];

/// The keyword of each effect.
pub const EFFECTS: [(&str, Effect); 3] =
    [("reads", Effect::Reads), ("writes", Effect::Writes), ("may_write", Effect::MayWrite)];

impl Parser<'_> {
    pub(crate) fn kernel(mut self) -> Result<Source> {
        let example = "kernel name(n: i64, out a: f32[n]) { … }";
        self.expect("kernel", example)?;
        let name = self.name()?;
        self.expect("(", example)?;
        let (arguments, body) = (self.list(")", Self::argument)?, self.braces()?);
        while self.eat("\n") || self.eat(";") {}
        if self.kind() != Kind::End {
            return Err(self.unexpected("the end of the text", "keep one kernel in a file, and check its braces"));
        }
        Ok(Source { name, arguments, body })
    }

    fn keyword<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|entry| self.eat(entry.0)).map(|entry| entry.1)
    }

    fn argument(&mut self) -> Result<Declaration> {
        let role = if self.ahead(1).1 == ":" { None } else { self.keyword(&ROLES) };
        self.declaration(role)
    }

    fn declaration(&mut self, role: Option<Role>) -> Result<Declaration> {
        let name = self.name()?;
        self.expect(":", "name: f32")?;
        let ty = self.keyword(&TYPES.map(|ty| (ty.name(), ty)));
        let ty =
            ty.ok_or_else(|| self.unexpected("a type", "use `f32`, `f64`, `i8`, `i16`, `i32`, `i64` or `bool`"))?;
        let mut declaration = Declaration::new(name, role, ty, self.bracketed(Self::axis)?);
        while let clause @ ("order" | "strides" | "align") = self.text() {
            let span = self.advance();
            self.expect("(", "order(1, 0) strides(1, lda) align(64)")?;
            if self.text() == ")" {
                return Err(self.unexpected("a value", format!("fill in `{clause}(…)`, or leave it out")));
            }
            match clause {
                "order" if declaration.order.is_empty() => declaration.order = self.list(")", Self::count)?,
                "strides" if declaration.strides.is_empty() => declaration.strides = self.list(")", Self::expr)?,
                "align" if declaration.align.is_none() => {
                    declaration.align = Some(self.count()?);
                    self.expect(")", "align(64)")?;
                }
                _ => return Err(given_twice(clause, span)),
            }
        }
        Ok(declaration)
    }

    fn axis(&mut self) -> Result<Axis> {
        Ok(match (self.text(), self.ahead(1)) {
            ("auto", (_, "," | "]")) => {
                self.advance();
                Axis::Auto
            }
            ("ring", (Kind::Number | Kind::Word, _) | (_, "(")) => {
                self.advance();
                Axis::Ring(self.expr()?)
            }
            _ => match self.slice()? {
                Slice::Index(length) => Axis::Length(length),
                Slice::Range(lo, hi) => Axis::Range(lo, hi),
            },
        })
    }

    fn slice(&mut self) -> Result<Slice> {
        let first = self.expr()?;
        Ok(if self.eat("..") { Slice::Range(first, self.expr()?) } else { Slice::Index(first) })
    }

    fn braces(&mut self) -> Result<Vec<Statement>> {
        let start = self.span();
        if !self.eat_below("{") {
            let remedy = if self.text() == "=" { "compare with `==`" } else { "put the block in braces" };
            return Err(self.unexpected("`{`", remedy));
        }
        let (open, mut block) = (self.since(start), Vec::new());
        loop {
            while self.eat("\n") || self.eat(";") {}
            if self.text() == "}" || self.kind() == Kind::End {
                return self.close("}", open).map(|()| block);
            }
            block.push(self.statement()?);
        }
    }

    /// Parses one level further in.
    fn nested(&mut self, parse: fn(&mut Self) -> Result<Vec<Statement>>) -> Result<Vec<Statement>> {
        if self.block_depth == MAX_BLOCK_DEPTH {
            return Err(block_too_deep(self.span()));
        }
        self.block_depth += 1;
        let block = parse(self);
        self.block_depth -= 1;
        block
    }

    fn statement(&mut self) -> Result<Statement> {
        let mut statement = self.head()?;
        match &mut statement.kind {
            StatementKind::If(choice) => {
                choice.then = self.nested(Self::braces)?;
                if self.eat_below("else") {
                    let chained = self.text() == "if";
                    choice.otherwise =
                        self.nested(if chained { |parser| Ok(vec![parser.statement()?]) } else { Self::braces })?;
                }
            }
            StatementKind::For(Loop { body, .. })
            | StatementKind::Sweep(Loop { body, .. })
            | StatementKind::Forall(Loop { body, .. })
            | StatementKind::While(While { body, .. }) => *body = self.nested(Self::braces)?,
            StatementKind::Consume(consume) => consume.body = self.nested(Self::braces)?,
            _ if matches!(self.text(), "\n" | ";" | "}" | "") => {}
            _ => {
                return Err(
                    self.unexpected("the end of the statement", "put an operator before it, or `;` or a line end")
                );
            }
        }
        Ok(statement)
    }

    /// A statement up to its block, if it has one.
    fn head(&mut self) -> Result<Statement> {
        let (start, word) = (self.span(), self.text());
        let is_name = self.ahead(1).1 == "[" || self.update_at(1).is_some();
        let is_keyword = !is_name && (Name::is_reserved(word) || matches!(word, "assume" | "opaque" | "sync"));
        let kind = if is_keyword { self.keyword_statement()? } else { self.assignment()? };
        let span = self.since(start);
        Ok(Statement { kind, origin: if self.eat("@") { Some(self.origin()?) } else { None }, span })
    }

    fn origin(&mut self) -> Result<String> {
        let text = serde_json::from_str(self.text());
        let origin = text.map_err(|_| self.unexpected("a string", r#"write an origin like `@ "model.py:12"`"#))?;
        self.advance();
        Ok(origin)
    }

    fn keyword_statement(&mut self) -> Result<StatementKind> {
        let (word, span) = (self.text(), self.advance());
        let refuse = |message: String, remedy| Err(Diagnostic::new(span, message, remedy));
        Ok(match word {
            "temp" => StatementKind::Temp(self.declaration(None)?.into()),
            "assume" => StatementKind::Assume(self.expr()?),
            "def" => StatementKind::Def(self.def()?),
            "let" => StatementKind::Let(Let { name: self.name()?, value: self.value("let s = a[i]")? }),
            "if" => StatementKind::If(If { condition: self.expr()?, then: Vec::new(), otherwise: Vec::new() }),
            "for" => StatementKind::For(self.ranges()?),
            "sweep" => StatementKind::Sweep(self.ranges()?),
            "forall" => StatementKind::Forall(self.ranges()?),
            "while" => StatementKind::While(While { condition: self.expr()?, body: Vec::new() }),
            "opaque" => StatementKind::Opaque(self.opaque()?),
            "sync" => StatementKind::Sync(self.opaque()?),
            "stream" => StatementKind::Stream(self.declaration(None)?.into()),
            "push" => StatementKind::Push(self.push()?),
            "consume" => StatementKind::Consume(self.consume()?.into()),
            "else" => return refuse("`else` follows no `if`".into(), "put it right after the `}` of an `if`"),
            _ => {
                return refuse(
                    format!("a statement cannot start with `{word}`"),
                    "check this line and the braces before it",
                );
            }
        })
    }

    /// `= expression`
    fn value(&mut self, example: &str) -> Result<Expr> {
        self.expect("=", example)?;
        self.expr()
    }

    fn def(&mut self) -> Result<Def> {
        let (name, example) = (self.name()?, "def f(a, b) = a + b");
        self.expect("(", example)?;
        Ok(Def { name, parameters: self.list(")", Self::name)?, value: self.value(example)? })
    }

    /// The operator of the assignment sign that is `distance` tokens ahead, and how many tokens spell it.
    fn update_at(&self, distance: usize) -> Option<(Option<BinaryOp>, usize)> {
        match (self.ahead(distance), self.ahead(distance + 1).1) {
            ((Kind::Assign(update), _), _) => Some((update, 1)),
            ((_, "min"), "=") => Some((Some(BinaryOp::Min), 2)),
            ((_, "max"), "=") => Some((Some(BinaryOp::Max), 2)),
            _ => None,
        }
    }

    fn assignment(&mut self) -> Result<StatementKind> {
        match self.kind() {
            Kind::Word => {}
            Kind::Operator(_) => {
                return Err(self.unexpected("a statement", "to continue a line, end it with the operator"));
            }
            _ => return Err(self.unexpected("a statement", "start with a keyword, or with the element to assign")),
        }
        let target = self.named()?;
        let Some((update, length)) = self.update_at(0) else {
            let remedy = "assign with `=`, `+=`, `-=`, `*=`, `/=`, `min=` or `max=`";
            return Err(self.unexpected(&format!("`=` after `{target}`"), remedy));
        };
        for _ in 0..length {
            self.advance();
        }
        Ok(StatementKind::Assign(Assign { target, update, value: self.expr()? }))
    }

    fn ranges(&mut self) -> Result<Loop> {
        let mut ranges = vec![self.range()?];
        while self.eat(",") {
            ranges.push(self.range()?);
        }
        Ok(Loop { ranges, body: Vec::new() })
    }

    fn range(&mut self) -> Result<Range> {
        let (index, example) = (self.name()?, "i in 0..n");
        self.expect("in", example)?;
        let (reverse, lo) = (self.eat("reverse"), self.expr()?);
        self.expect("..", example)?;
        Ok(Range { index, lo, hi: self.expr()?, step: self.eat("step").then(|| self.expr()).transpose()?, reverse })
    }

    fn push(&mut self) -> Result<Push> {
        let stream = self.name()?;
        self.expect(",", "push work, v - 1")?;
        Ok(Push { stream, value: self.expr()? })
    }

    fn consume(&mut self) -> Result<Consume> {
        let element = self.name()?;
        self.expect("in", "consume v in work")?;
        let mut consume = Consume::new(element, self.name()?);
        loop {
            let (word, span) = (self.text(), self.span());
            let clause = match word {
                "workers" => &mut consume.workers,
                "chunk" => &mut consume.chunk,
                "until" => &mut consume.until,
                _ => return Ok(consume),
            };
            self.advance();
            if clause.replace(self.expr()?).is_some() {
                return Err(given_twice(word, span));
            }
        }
    }

    fn opaque(&mut self) -> Result<Opaque> {
        let (name, mut regions) = (self.name()?, Vec::new());
        while let Some(effect) = self.keyword(&EFFECTS) {
            regions.push(self.region(effect)?);
            while self.eat(",") {
                regions.push(self.region(effect)?);
            }
        }
        Ok(Opaque { name, regions, cost: self.eat("cost").then(|| self.count()).transpose()? })
    }

    fn region(&mut self, effect: Effect) -> Result<Region> {
        let (start, array, at) = (self.span(), self.name()?, self.bracketed(Self::slice)?);
        Ok(Region { effect, array, at, span: self.since(start) })
    }
}

fn given_twice(clause: &str, span: Span) -> Diagnostic {
    Diagnostic::new(span, format!("`{clause}` is given twice"), "remove one of the two")
}
