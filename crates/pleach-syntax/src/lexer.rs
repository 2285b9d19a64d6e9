//! From text to tokens. A line end is a token only where it can end a statement.

use crate::Result;
use pleach_expr::BinaryOp;
use pleach_kernel::source::Name;
use pleach_kernel::{Diagnostic, Span};

/// The class of a token. Its text is found through its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A name, or a keyword other than `and` and `or`.
    Word,
    /// A literal without a sign.
    Number,
    /// A string in double quotes.
    Quoted,
    /// A binary operator, or a minus sign.
    Operator(BinaryOp),
    /// `=`, or an operator joined to it. `min=` and `max=` are a word and `=`.
    Assign(Option<BinaryOp>),
    /// A bracket, `,`, `:`, `;`, `@` or `..`.
    Punctuation,
    /// The end of a line that is not continued.
    LineEnd,
    /// The end of the text.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// The tokens of `text`, the last of which is [`Kind::End`]. With `ranks`, `C#2` is one word.
pub fn tokens(text: &str, ranks: bool) -> Result<Vec<Token>> {
    if u32::try_from(text.len()).is_err() {
        return Err(Diagnostic::new(Span::default(), "the text is longer than the limit of 4 GiB", "split it"));
    }
    let mut tokens = Vec::with_capacity(text.len() / 2);
    let mut rest = text.strip_prefix('\u{feff}').unwrap_or(text);
    let (mut brackets, mut continues) = (0_usize, true);
    loop {
        rest = rest.trim_start_matches(|c: char| !is_line_end(c) && c.is_whitespace());
        if rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| !is_line_end(c));
        }
        let start = (text.len() - rest.len()) as u32;
        let (kind, mut length) = scan(rest).ok_or_else(|| stray(rest, start))?;
        if ranks && kind == Kind::Word {
            length += rank_length(&rest.as_bytes()[length..]);
        }
        let spelling;
        (spelling, rest) = rest.split_at(length);
        match spelling {
            _ if kind == Kind::LineEnd && (continues || brackets > 0) => continue,
            "(" | "[" => brackets += 1,
            ")" | "]" => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        continues = matches!(kind, Kind::Operator(_) | Kind::Assign(_) | Kind::LineEnd)
            || matches!(spelling, "," | ".." | "@" | "not");
        tokens.push(Token { kind, span: Span { start, end: start + length as u32 } });
        if kind == Kind::End {
            return Ok(tokens);
        }
    }
}

/// The kind and length of the token that `text` starts with.
fn scan(text: &str) -> Option<(Kind, usize)> {
    use BinaryOp::*;
    let arithmetic = |op| match text.as_bytes().get(1) {
        Some(b'=') => (Kind::Assign(Some(op)), 2),
        _ => (Kind::Operator(op), 1),
    };
    Some(match text.as_bytes() {
        [] => (Kind::End, 0),
        [b'\r', b'\n', ..] => (Kind::LineEnd, 2),
        [b'\n' | b'\r', ..] => (Kind::LineEnd, 1),
        [b'(' | b')' | b'[' | b']' | b'{' | b'}' | b',' | b':' | b';' | b'@', ..] => (Kind::Punctuation, 1),
        [b'.', b'.', ..] => (Kind::Punctuation, 2),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(text.as_bytes())),
        [b'*', b'*', ..] => (Kind::Operator(Pow), 2),
        [b'/', b'/', ..] => (Kind::Operator(FloorDiv), 2),
        [b'=', b'=', ..] => (Kind::Operator(Eq), 2),
        [b'!', b'=', ..] => (Kind::Operator(Ne), 2),
        [b'<', b'=', ..] => (Kind::Operator(Le), 2),
        [b'>', b'=', ..] => (Kind::Operator(Ge), 2),
        [b'<', ..] => (Kind::Operator(Lt), 1),
        [b'>', ..] => (Kind::Operator(Gt), 1),
        [b'%', ..] => (Kind::Operator(Mod), 1),
        [b'=', ..] => (Kind::Assign(None), 1),
        [b'+', ..] => arithmetic(Add),
        [b'-', ..] => arithmetic(Sub),
        [b'*', ..] => arithmetic(Mul),
        [b'/', ..] => arithmetic(Div),
        [b'"', ..] => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
            strings.next()?.ok()?;
            (Kind::Quoted, strings.byte_offset())
        }
        _ => match Name::prefix_of(text) {
            "" => return None,
            "and" => (Kind::Operator(And), 3),
            "or" => (Kind::Operator(Or), 2),
            word => (Kind::Word, word.len()),
        },
    })
}

/// The length of the `#` and the digits that `text` starts with, if it does.
fn rank_length(text: &[u8]) -> usize {
    match text {
        [b'#', b'0'..=b'9', rest @ ..] => 2 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        _ => 0,
    }
}

/// Letters count as part of a number, so that `2x` and `1.0f` are refused as a whole. `..` ends it.
fn number_length(text: &[u8]) -> usize {
    let belongs = |at: usize| match text[at] {
        b'.' => text.get(at + 1) != Some(&b'.'),
        b'+' | b'-' => matches!(text[at - 1], b'e' | b'E'),
        byte => byte == b'_' || byte.is_ascii_alphanumeric(),
    };
    (1..text.len()).find(|&at| !belongs(at)).unwrap_or(text.len())
}

fn stray(rest: &str, start: u32) -> Diagnostic {
    let character = rest.chars().next().unwrap_or_default();
    let span = Span { start, end: start + character.len_utf8() as u32 };
    let remedy = match character {
        '"' => {
            return Diagnostic::new(span, "the string is malformed", "close it on this line, and escape as JSON does");
        }
        '^' => "write powers with `**`",
        '&' | '|' | '!' => "write `and`, `or` and `not` as words",
        '?' => "choose with `select(c, a, b)`",
        '.' => "write a range as `lo..hi`",
        '\\' => "to continue a line, end it with an operator or put the expression in parentheses",
        _ => "remove it",
    };
    Diagnostic::new(span, format!("unexpected character {character:?}"), remedy)
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r')
}
