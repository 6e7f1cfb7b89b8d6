//! Every function, with arguments of every kind: any answer will do, but not a panic.

use fastrand::Rng;

use super::{LIBRARY, Value};
use crate::{
    Source,
    eval::{Evaluator, MOST_BYTES, Scope},
    syntax,
};

const NUMBERS: [f64; 14] =
    [0.0, 1.0, 2.0, 4.0, 8.0, 32.0, 62.0, 128.0, -1.0, 0.5, 9e15, -9e15, f64::MAX, 5e-324];
/// Strings that get past some function's first check. None leads out of the crate's directory.
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "", "a", "dns", "aGk=", "1h", "-2562047h", "10.0.0.0/8", "0.0.0.0/0", "::/0", "ffff::1/128",
    "9999-12-31T23:59:59.9-23:59", "0000-01-01T00:00:00Z", "YY YYYY EEE H 'a' ZZZ", "src", "Cargo.toml",
    "s*/{a,[b-e]}?*", "a,b\n\"1\"\"\",2", "a: &a [1, {b: !!int 2}]\nc: *a\n<<: {d: 2001-1-2}", "- |+\n a\n",
    "{\"a\": [1e308]}", "%#08.3x", "%[1]v%-9.0g", "%+.999e", "%q%s", "(a*)|$1",
];
const PIECES: &str = "é😀\u{0}\n\r \"'\\%*&!?[]{}(),:#|>-+09aZ";

fn text(random: &mut Rng) -> String {
    let mut letters: Vec<_> = TEXTS[random.usize(..TEXTS.len())].chars().collect();
    let pieces: Vec<_> = PIECES.chars().collect();
    while random.bool() {
        let start = random.usize(..=letters.len());
        let end = letters.len().min(start + random.usize(..2));
        letters.splice(start..end, random.choice(&pieces).copied());
    }
    letters.into_iter().collect()
}

fn value(random: &mut Rng, depth: usize) -> Value {
    let length = random.usize(..4);
    match random.usize(..if depth == 0 { 11 } else { 15 }) {
        0 => random.choice([Value::Null, true.into()]).unwrap(),
        1..5 => Value::Number(random.choice(NUMBERS).unwrap()),
        5..11 => text(random).into(),
        11 | 12 => (0..length).map(|_| value(random, depth - 1)).collect(),
        13 => Value::set((0..length).map(|_| value(random, depth - 1)).collect()),
        _ => Value::Map((0..length).map(|_| (text(random), value(random, depth - 1))).collect()),
    }
}

#[test]
fn no_arguments_make_a_function_panic() {
    const TYPES: [&str; 4] = ["number", "set(string)", "map(any)", "tuple([object({a = bool})])"];
    let mut calls = Vec::from(TYPES.map(|kind| format!("convert(var.a, {kind})")));
    for (name, arity, _) in LIBRARY.into_iter().flatten() {
        for count in arity.clone().take(3) {
            let arguments = ["var.a", "var.b", "var.c", "var.d"][..count].join(", ");
            calls.push(format!("{name}({arguments})"));
        }
    }
    let mut random = Rng::with_seed(1);
    for call in calls {
        let source = Source::new("fuzz", call);
        let expression = syntax::expression(&source).unwrap();
        for _ in 0..400 {
            let mut evaluator = Evaluator::constants(&source);
            // With little left to spend, a function that keeps to the limit is quick.
            evaluator.spend(MOST_BYTES - (48 << 10)).unwrap();
            for name in ["a", "b", "c", "d"] {
                evaluator.variables.insert(name.into(), Ok(value(&mut random, 2)));
            }
            let call = || drop(evaluator.evaluate(&expression, Scope::default()));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
            assert!(outcome.is_ok(), "{} with {:?}", source.text(), evaluator.variables);
        }
    }
}
