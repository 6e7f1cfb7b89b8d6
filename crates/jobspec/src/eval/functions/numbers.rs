use super::{Answer, Args, Function, MANY, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("abs", 1..=1, |args| Value::number(args.number(0)?.abs())),
    ("ceil", 1..=1, |args| Value::number(args.number(0)?.ceil())),
    ("floor", 1..=1, |args| Value::number(args.number(0)?.floor())),
    ("log", 2..=2, |args| Value::number(args.number(0)?.log(args.number(1)?))),
    ("max", 1..=MANY, |args| fold(args, f64::MIN, f64::max)),
    ("min", 1..=MANY, |args| fold(args, f64::MAX, f64::min)),
    ("parseint", 2..=2, parse_integer),
    ("pow", 2..=2, |args| Value::number(args.number(0)?.powf(args.number(1)?))),
    ("range", 1..=3, range),
    ("signum", 1..=1, |args| Value::number(args.integer(0)?.signum() as f64)),
];

fn fold(args: &Args, start: f64, pick: fn(f64, f64) -> f64) -> Answer {
    Value::number(args.all(Value::to_number)?.into_iter().fold(start, pick))
}

/// Past base 36, capitals are digits of their own, after the small letters.
fn parse_integer(args: &Args) -> Answer {
    let (text, base @ 2..=62) = (args.text(0)?, args.integer(1)?) else {
        return Err("the base must be from 2 to 62".into());
    };
    let append = |number: i64, letter: char| {
        let capital = if base > 36 && letter.is_ascii_uppercase() { 26 } else { 0 };
        let digit =
            Some(i64::from(letter.to_digit(36)?) + capital).filter(|digit| *digit < base)?;
        number.checked_mul(base)?.checked_add(digit)
    };
    let digits = Some(text.strip_prefix(['-', '+']).unwrap_or(&text)).filter(|d| !d.is_empty());
    let number = digits.and_then(|digits| digits.chars().try_fold(0, append));
    let number = number.ok_or_else(|| format!("{text:?} is not a number in base {base}"))?;
    Value::number(if text.starts_with('-') { -number } else { number } as f64)
}

fn range(args: &Args) -> Answer {
    /// As in Nomad.
    const LONGEST: f64 = 1024.0;
    let (start, end) = match args.values.len() {
        1 => (0.0, args.number(0)?),
        _ => (args.number(0)?, args.number(1)?),
    };
    let step = if args.values.len() == 3 { args.number(2)? } else { (end - start).signum() };
    let count = ((end - start) / step).ceil();
    if !(0.0..=LONGEST).contains(&count) {
        return Err(format!("steps of {step} from {start} do not reach {end} within {LONGEST}"));
    }
    (0..count as u32).map(|index| Value::number(start + step * f64::from(index))).collect()
}
