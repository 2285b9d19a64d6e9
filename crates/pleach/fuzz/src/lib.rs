//! What the fuzz targets ask of any kernel or refusal. `fuzz/run` gives them their first inputs and runs them.

use annotate_snippets::Renderer;
use pleach::{Diagnostic, Error, Kernel, Options};

/// A refusal can be shown. A kernel survives each door, and becomes C or is refused.
pub fn exercise(read: Result<Kernel, Diagnostic>, text: &str) {
    let kernel = match read {
        Ok(kernel) => kernel,
        Err(refusal) => return show(&refusal, text),
    };
    let printed = pleach::print(&kernel);
    assert_eq!(pleach::print(&pleach::parse(&printed).unwrap()), printed);
    assert_eq!(pleach::print(&Kernel::from_json(&kernel.to_json()).unwrap()), printed);
    match pleach::compile(&kernel, &Options { stress: text.len() % 2 == 1, ..Options::default() }) {
        Ok(_) => {}
        Err(Error::Refused(refusal)) => show(&refusal, text),
        Err(fault) => panic!("{fault}"),
    }
}

/// Renders a refusal as the command line does.
pub fn show(refusal: &Diagnostic, text: &str) {
    assert!(Renderer::plain().render(&[pleach::report::annotate(refusal, "input", text)]).starts_with("error"));
}
