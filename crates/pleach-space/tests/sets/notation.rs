//! isl's notation: what texts mean, how unions print, and what is refused.

use itertools::Itertools;
use pleach_space::{ParamSet, UnionMap, UnionSet};

fn refusal(text: &str) -> String {
    text.parse::<UnionSet>().unwrap_err().to_string()
}

#[test]
fn conditions_mean_what_they_do_in_isl() {
    let cases: &[(&str, &[i32])] = &[
        ("-2 <= i, 2i < 3", &[-1, 0, 1]),
        ("i mod 3 = 1", &[-2, 1, 4]),
        ("2i % 3 = 2 && i > 0", &[1, 4]),
        ("-i mod 3 = -2", &[-4, -1, 2]),
        ("i = -5 % 3 or i = 1 -5 % 3 or i = 1 - 5 % 3", &[-1, 1, 2]),
        ("floor(i/3) = -1", &[-3, -2, -1]),
        ("ceil((i + 1)/2) = floord(5, 2)", &[2, 3]),
        ("-i//3 = ceild(1, 2)", &[-3, -2, -1]),
        ("1/3 <= i/2 < 3/2", &[1, 2]),
        ("max(-2, -i) <= i <= min(2, 9)", &[0, 1, 2]),
        ("max(i, -i) + min(1/2, i) >= 4", &[4]),
        ("not i > -3 and i != -4", &[-3]),
        ("i > -4 implies i >= 4", &[-4, 4]),
        ("i > 0 and exists a : i = 2a or i = 3", &[2, 3, 4]),
        ("NOT exists (a, b : i = 2a + 3b and a, b >= 0) and i >= 0", &[1]),
        ("exists (a = floor(i/2), b = a/2 : i = 2a)", &[-4, 0, 4]),
        ("false \\/ (true /\\ i == 0) # a comment\n", &[0]),
    ];
    for (condition, members) in cases {
        let set: UnionSet = format!("{{ [i] : -4 <= i <= 4 and ({condition}) }}").parse().unwrap();
        let listed = format!("{{ {} }}", members.iter().map(|i| format!("[{i}]")).join("; "));
        assert_eq!(set.is_equal(&listed.parse().unwrap()), Ok(true), "{condition} gave {set}");
    }
}

#[test]
fn relations_print_as_they_read() {
    for text in [
        "{ }",
        "{ [] -> T[] }",
        "[n] -> { S[i] -> S[i'] : 0 <= i < n and i' = 2i + 1; S[i] -> A[x] : (i + x) mod 2 = 0 }",
        "{ W[S[i] -> [j]] -> [k] : (k < i) or (k = 3*floor((i + j)/4)) }",
    ] {
        assert_eq!(text.parse::<UnionMap>().unwrap().to_string(), text);
    }
    let map: UnionMap = "[o0] -> { [i = 0:3] -> [i] }".parse().unwrap();
    assert_eq!(map.to_string(), "[o0] -> { [i] -> [o0'] : 0 <= i < 4 and o0' = i }");
    for text in ["{ : true }", "[n] -> { : false }", "[n] -> { : n >= 1 }"] {
        assert_eq!(text.parse::<ParamSet>().unwrap().to_string(), text);
    }
}

#[test]
fn errors_give_place_cause_and_remedy() {
    for (text, error) in [
        (
            "{ [i] :\n  i < n }",
            "2:7: `n` is not declared; declare it in a tuple, with `exists`, or as a parameter: `[n] -> { ... }`",
        ),
        ("{ [i, j] : i*j > 0 }", "1:14: this multiplies two variables; make one factor a constant"),
        ("{ [i] : i mod 0 = 0 }", "1:15: this divisor is not a positive integer; divide by a constant such as 4"),
        ("{ [i] : i + 1 }", "1:9: this is a number, not a condition; compare it with something, as in `i >= 0`"),
        ("{ [(1 < 2)] }", "1:5: this is a condition, not a number; join conditions with `and` or `or`"),
        ("[n, n] -> { }", "1:5: `n` is already in use; call this one `n'`"),
        ("{ [i] -> [j] }", "1:3: this is a relation, not a set; write one tuple, as in `{ S[i] }`"),
        ("{ [i] : i < 5000000000 * 5000000000 }", "1:26: a number here passes 2^62; use smaller numbers"),
        ("{ [i] : i < é }", "1:13: `é` does not belong here; write one of: `(`, a name, a number"),
        ("{ [i]", "1:6: the text ends early; write one of: `->`, `:`, `;`, `}`"),
    ] {
        assert_eq!(refusal(text), error);
    }
}

#[test]
fn long_texts_are_read() {
    let sum: UnionSet = format!("{{ [i] : {} = 100000 }}", ["i"; 50_000].join(" + ")).parse().unwrap();
    assert_eq!(sum.to_string(), "{ [i] : i = 2 }");
    let bounds: UnionSet =
        format!("{{ [i] : {} }}", (0..20_000).map(|k| format!("i > {k}")).join(" and ")).parse().unwrap();
    assert_eq!(bounds.to_string(), "{ [i] : i >= 20000 }");
    assert!(format!("{{ [i] : {}i > 0{} }}", "(".repeat(63), ")".repeat(63)).parse::<UnionSet>().is_ok());
}

#[test]
fn texts_past_the_limits_are_refused() {
    for opener in ["(", "not ", "- ", "floor(", "exists a : ", "i > 0 implies "] {
        assert!(refusal(&format!("{{ [i] : {}", opener.repeat(50_000))).contains("nests more than 64"), "{opener}");
    }
    assert!(refusal(&format!("{{ {}", "[".repeat(50_000))).contains("nests more than 64"));
    assert!(refusal(&" ".repeat(2 << 20)).contains("longer than 1 MiB"));
    assert!(refusal(&format!("{{ [{}] }}", ["0"; 2000].join(", "))).contains("1024 coordinates"));
    let remainders = (2..200).rev().map(|k| format!(" mod {k}")).join("");
    assert!(refusal(&format!("{{ [i] : i{remainders} = 0 }}")).contains("too large"));
    let choices = (0..40).map(|k| format!("x{k}")).join(", ");
    assert!(refusal(&format!("{{ [{choices}] : {choices} != 0 }}")).contains("too large"));
}

#[test]
fn no_damaged_text_makes_the_parser_panic() {
    let text =
        "[n] -> { W[[i] -> A[j = 2i]] : exists (e = floor(i/4): not e % 3 = 1 or -2 < i, e <= min(n, 7)); [0:2] }";
    let read = (0..text.len())
        .flat_map(|at| ["", "0", "(", "é", "-", ","].map(|new| format!("{}{new}{}", &text[..at], &text[at + 1..])));
    for set in read.filter_map(|damaged| damaged.parse::<UnionSet>().ok()) {
        assert_eq!(set.is_equal(&set.to_string().parse().unwrap()), Ok(true), "{set}");
    }
}
