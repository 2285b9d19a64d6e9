//! The ways to change a schedule file. They go by its text, so the numbers of any step are found.
//!
//! In `tile-time u#1: t 8, 32 if 20*points >= 4096`, the sizes 8 and 32 can be scaled, and the condition or the whole step
//! can be dropped. In a `nest`, the size of a tile is a divisor that several statements repeat.

use itertools::Itertools;
use std::ops::Range;

/// Steps that no fast schedule does without.
const NEEDED: [&str; 4] = ["cluster", "nest", "parallelize", "vectorize"];
/// What a number is multiplied by, in quarters. The coarse changes come first.
pub const SCALES: [&[u64]; 2] = [&[8, 2], &[6, 3]];

/// One number, at each of its places in the text.
pub struct Knob {
    value: u64,
    places: Vec<Range<usize>>,
}

impl Knob {
    /// The text with the number at this many quarters of itself, if that is another.
    pub fn scaled(&self, text: &str, quarters: u64) -> Option<String> {
        let value = Some((self.value * quarters + 1) / 4).filter(|&value| value > 0 && value != self.value)?;
        let mut text = text.to_owned();
        self.places.iter().rev().for_each(|place| text.replace_range(place.clone(), &value.to_string()));
        Some(text)
    }
}

/// The first word and the place of each step of a schedule that Pleach has written.
fn steps(text: &str) -> Vec<(&str, Range<usize>)> {
    let (mut steps, mut end) = (Vec::<(&str, Range<usize>)>::new(), 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        match steps.last_mut() {
            Some((_, place)) if line.starts_with([' ', '}']) => place.end = end,
            _ => steps.push((line.split_whitespace().next().unwrap_or_default(), end - line.len()..end)),
        }
    }
    steps.into_iter().skip(1).collect()
}

/// The numbers in a part of the text that are no part of a name.
fn numbers(text: &str, part: Range<usize>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let words = text[part.clone()].split_inclusive(|c: char| !c.is_alphanumeric() && !"_#.".contains(c));
    let placed = words.scan(part.start, |start, word| Some((std::mem::replace(start, *start + word.len()), word)));
    placed.filter_map(|(start, word)| {
        let digits = word.trim_end_matches(|c: char| !c.is_alphanumeric());
        Some((digits.parse::<u32>().ok()?.into(), start..start + digits.len()))
    })
}

/// Where the condition of a step starts, or else its line ends.
fn condition(text: &str, step: &Range<usize>) -> usize {
    step.start + text[step.clone()].find(" if ").unwrap_or(step.len() - 1)
}

/// The numbers that are sizes, in the order of the text. Those of `simplify` decide which steps can follow, and stay.
pub fn knobs(text: &str) -> Vec<Knob> {
    let of_step = |(word, step): (&str, Range<usize>)| match word {
        "simplify" => Vec::new(),
        "nest" => {
            let divisors = numbers(text, step).filter(|(_, place)| text[..place.start].ends_with("//")).collect_vec();
            let places = |value| divisors.iter().filter(|it| it.0 == value).map(|it| it.1.clone()).collect();
            divisors.iter().map(|it| it.0).unique().map(|value| Knob { value, places: places(value) }).collect()
        }
        _ => {
            let numbers = numbers(text, step.start..condition(text, &step));
            numbers.map(|(value, place)| Knob { value, places: vec![place] }).collect()
        }
    };
    steps(text).into_iter().flat_map(of_step).collect()
}

/// The text without one condition, or one step.
pub fn omissions(text: &str) -> Vec<String> {
    let optional = steps(text).into_iter().filter(|(word, _)| !NEEDED.contains(word)).map(|(_, step)| step);
    let conditions = optional.clone().map(|step| condition(text, &step)..step.end - 1).filter(|it| !it.is_empty());
    conditions.chain(optional).map(|part| [&text[..part.start], &text[part.end..]].concat()).collect()
}

/// The text without the step that holds a line, which counts from 1.
pub fn without_line(text: &str, line: usize) -> Option<String> {
    let start = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let (_, step) = steps(text).into_iter().find(|(word, step)| step.contains(&start) && *word != "nest")?;
    Some([&text[..step.start], &text[step.end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "pleach schedule 1
simplify invariants 2
tile-time u#1: t 8, 32 if 20*points >= 4096
nest {
  for c { a2: c = (i + 4)//4, d = j//16 }
  for c { b: c = i//4 }
}
new-step ρ1/cut2: i_tile2 3
parallelize a2: c
";

    /// The lines that each text has and `TEXT` lacks.
    fn news(texts: impl IntoIterator<Item = String>) -> Vec<String> {
        let is_new = |line: &&str| !TEXT.lines().contains(line);
        texts.into_iter().map(|text| text.lines().filter(is_new).map(str::trim).join(" | ")).collect()
    }

    #[test]
    fn sizes_are_knobs_and_names_and_conditions_are_not() {
        let doubled = [
            "tile-time u#1: t 16, 32 if 20*points >= 4096",
            "tile-time u#1: t 8, 64 if 20*points >= 4096",
            "for c { a2: c = (i + 4)//8, d = j//16 } | for c { b: c = i//8 }",
            "for c { a2: c = (i + 4)//4, d = j//32 }",
            "new-step ρ1/cut2: i_tile2 6",
        ];
        assert_eq!(news(knobs(TEXT).iter().filter_map(|knob| knob.scaled(TEXT, 8))), doubled);
    }

    #[test]
    fn conditions_and_optional_steps_can_go() {
        let shorter = omissions(TEXT);
        assert_eq!(news(shorter.clone()), ["tile-time u#1: t 8, 32", "", "", ""]);
        assert_eq!(without_line(TEXT, 8).as_ref(), shorter.last());
        assert_eq!([1, 5, 10].map(|line| without_line(TEXT, line)), [None, None, None]);
    }
}
