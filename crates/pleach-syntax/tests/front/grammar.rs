//! What parses, and how it prints.

use crate::{TOUR, accepted, around};
use pleach_syntax::print;

/// The statements that `body` prints as, on one line.
#[track_caller]
fn reprinted(body: &str) -> String {
    let text = print(&accepted(&around(body)));
    let words: Vec<_> = text.split_once('{').unwrap().1.split_whitespace().collect();
    words[..words.len() - 1].join(" ")
}

#[test]
fn only_needed_parentheses_are_printed() {
    for (written, printed) in [
        ("((x + y)) + (x + y)", "x + y + (x + y)"),
        ("(x*y) - (x/y)*(x - y)", "x*y - x/y*(x - y)"),
        ("-(x**2) + (-x)**(-2)", "-x**2 + (-x)**-2"),
        ("x**(y**2) + (x**y)**2", "x**y**2 + (x**y)**2"),
        ("(x**-y)*(-(-x))", "x**-y*--x"),
        ("(not (x < y)) and ((x < y) == (y < x))", "not x < y and (x < y) == (y < x)"),
        ("(x or y) and (not x) or (x and y)", "(x or y) and not x or x and y"),
        ("(not x) + (n%2)//3", "(not x) + n % 2//3"),
        (".5 + 5. + 1E+3 + 007", "0.5 + 5.0 + 1E+3 + 7"),
    ] {
        assert_eq!(reprinted(&format!("let v = {written}")), format!("let v = {printed}"));
    }
}

#[test]
fn lines_continue_and_end() {
    for (written, printed) in [
        ("let v =\n x + # why\n\n y", "let v = x + y"),
        ("let v = (x\n + a[\n0\n]) and\n not\n y", "let v = x + a[0] and not y"),
        ("; let v = 1;; let w = 2;", "let v = 1 let w = 2"),
        ("for i in 0..\nn,\n l in 0..5\n{ }", "for i in 0..n, l in 0..5 { }"),
        ("if x { }\n# or\nelse\n{ if y { } }", "if x { } else if y { }"),
        ("a[0]max=-1; a[1] min=\n2", "a[0] max= -1 a[1] min= 2"),
    ] {
        assert_eq!(reprinted(written), printed);
    }
}

#[test]
fn the_encoding_of_blanks_does_not_matter() {
    let variants = [
        format!("\u{feff}{TOUR}"),
        TOUR.replace('\n', "\r\n"),
        TOUR.replace('\n', "\r"),
        TOUR.replace("  ", "\t"),
        TOUR.trim().into(),
    ];
    for text in variants {
        assert_eq!(print(&accepted(&text)), TOUR);
    }
}

#[test]
fn contextual_keywords_are_names() {
    let words = "in out step ring auto until max min f32 select assume opaque sync order strides align reads cost ρ";
    for word in words.split(' ') {
        let statements = "W = W; W max= max(W, 1)\nW += 1\nsync W reads W writes W\nfor W in W..W step 2 { }";
        accepted(&format!("kernel W(inout W: i64) {{ {statements} }}").replace('W', word));
        accepted(&"kernel k(W: i64, out a: f32[(W), W - 1, W..W] strides(W, W, W)) { assume W }".replace('W', word));
        accepted(&"kernel k() { def W(W) = W; temp t: f32[(W(2)), ring (--W(2))] }".replace('W', word));
        accepted(&"kernel k() { temp W: f32[2]\nW[0] = 1\nW[1] min= W[0] }".replace('W', word));
    }
}
