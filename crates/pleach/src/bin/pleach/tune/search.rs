//! The search: one change at a time, kept if it wins, until no change does or the time is up.

use super::moves::{SCALES, knobs, omissions};

/// What decides between schedules.
pub trait Judge {
    /// The schedule that has won so far.
    fn best(&self) -> &str;

    /// Whether this one takes its place. None once the time is up.
    fn challenge(&mut self, text: &str) -> Option<bool>;
}

/// Tries the other `starts`, and then changes the best. None if the time is up first.
pub fn search(judge: &mut impl Judge, starts: &[String]) -> Option<()> {
    for start in starts {
        judge.challenge(start)?;
    }
    loop {
        let before = judge.best().to_owned();
        for scales in SCALES {
            for knob in 0..knobs(judge.best()).len() {
                turn(judge, knob, scales)?;
            }
        }
        for shorter in omissions(judge.best()) {
            if judge.challenge(&shorter)? {
                break;
            }
        }
        if judge.best() == before {
            return Some(());
        }
    }
}

/// Scales one number for as long as that wins, in the first direction that does.
fn turn(judge: &mut impl Judge, knob: usize, scales: &[u64]) -> Option<()> {
    for &quarters in scales {
        let mut has_won = false;
        while let Some(text) = knobs(judge.best()).get(knob).and_then(|knob| knob.scaled(judge.best(), quarters))
            && judge.challenge(&text)?
        {
            has_won = true;
        }
        if has_won {
            break;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Likes tiles of 48 by 2 and no `unroll`, and has time for `left` more challenges.
    struct Model {
        best: String,
        left: usize,
    }

    fn cost(text: &str) -> f64 {
        let sizes = text.split([' ', ',', '\n']).filter_map(|word| word.parse::<f64>().ok()).skip(1);
        let misfits = sizes.zip([48.0, 2.0]).map(|(size, ideal)| (size / ideal).ln().abs() - 100.0);
        misfits.sum::<f64>() + f64::from(text.contains("unroll"))
    }

    impl Judge for Model {
        fn best(&self) -> &str {
            &self.best
        }

        fn challenge(&mut self, text: &str) -> Option<bool> {
            self.left = self.left.checked_sub(1)?;
            let wins = cost(text) < cost(&self.best);
            if wins {
                self.best = text.into();
            }
            Some(wins)
        }
    }

    #[test]
    fn it_finds_the_best_sizes_unless_the_time_is_up() {
        let model = |left| Model { best: "pleach schedule 1\ntile a: i 8, j 8\nunroll a: k\n".into(), left };
        let (mut patient, mut hasty) = (model(100), model(1));
        assert_eq!((search(&mut patient, &[]), search(&mut hasty, &[])), (Some(()), None));
        assert_eq!(patient.best, "pleach schedule 1\ntile a: i 48, j 2\n");
        assert_eq!(hasty.best, "pleach schedule 1\ntile a: i 16, j 8\nunroll a: k\n");
    }
}
