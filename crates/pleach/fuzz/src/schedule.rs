//! A kernel and then its schedule file, which is refused or gives C.
#![no_main]

use libfuzzer_sys::Corpus;
use pleach::{Error, Options};

libfuzzer_sys::fuzz_target!(|text: &str| -> Corpus {
    let (kernel, schedule) = text.split_at(text.find("pleach schedule").unwrap_or(0));
    let Ok(kernel) = pleach::parse(kernel) else { return Corpus::Reject };
    if let Err(Error::Schedule(refusal)) =
        pleach::compile(&kernel, &Options { schedule: Some(schedule.into()), ..Options::default() })
    {
        pleach_fuzz::show(&refusal.diagnostic, schedule);
    }
    Corpus::Keep
});
