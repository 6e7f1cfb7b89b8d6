//! `format`, with the verbs of Go's `fmt` that HCL keeps.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Answer, Args, Function, MANY, Value, encoding::json};

pub(super) const FUNCTIONS: &[Function] = &[
    ("format", 1..=MANY, |args| {
        Ok(format(args, &args.text(0)?, &args.values[1..].iter().collect::<Vec<_>>())?.into())
    }),
    ("formatlist", 1..=MANY, format_list),
];

/// Flags, width, precision, the argument's number, and the verb. Nobody pads beyond three digits.
static VERB: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%([-+# 0]*)([0-9]{0,3})(?:\.([0-9]{0,3}))?(?:\[([0-9]+)\])?(?s:(.?))")
        .expect("the pattern is valid")
});

/// Formats once for each position of the lists, repeating the arguments that are not lists.
fn format_list(args: &Args) -> Answer {
    let (template, values) = (args.text(0)?, &args.values[1..]);
    let mut lengths = values.iter().filter_map(|value| Some(value.as_list().ok()?.len()));
    let length = lengths.next().unwrap_or(1);
    if lengths.any(|other| other != length) {
        return Err("the lists are not all of one length".into());
    }
    let line = |index: usize| {
        let row: Vec<_> =
            values.iter().map(|value| value.as_list().map_or(value, |list| &list[index])).collect();
        format(args, &template, &row)
    };
    (0..length).map(line).collect()
}

fn format(args: &Args, template: &str, values: &[&Value]) -> Answer<String> {
    args.spend(1, template.len() + size_of_val(values))?;
    let (mut text, mut copied, mut next, mut used) = (String::new(), 0, 0, 0);
    for verb in VERB.captures_iter(template) {
        let whole = verb.get_match();
        text.push_str(&template[copied..whole.start()]);
        copied = whole.end();
        if &verb[5] == "%" {
            text.push('%');
            continue;
        }
        let number: usize =
            verb.get(4).map_or(next + 1, |number| number.as_str().parse().unwrap_or(0));
        let value = number.checked_sub(1).and_then(|index| values.get(index));
        let value = value.ok_or_else(|| format!("there is no value for {:?}", whole.as_str()))?;
        (next, used) = (number, used.max(number));
        let part = pad(&verb, convert(&verb, value)?);
        // Even a verb that cuts its value short has gone through all of it.
        args.spend(1, part.len().max(value.measure().0))?;
        text.push_str(&part);
    }
    if used < values.len() {
        return Err(format!("there are {} values for {used} verbs", values.len()));
    }
    Ok(text + &template[copied..])
}

fn convert(verb: &Captures, value: &Value) -> Answer<String> {
    let precision = verb.get(3).map(|digits| digits.as_str().parse().unwrap_or(0));
    let sign = |negative| match ['+', ' '].into_iter().find(|flag| verb[1].contains(*flag)) {
        _ if negative => "-".into(),
        flag => flag.map(String::from).unwrap_or_default(),
    };
    let integer = |prefix: &str, digits: fn(u64) -> String| {
        let (number, least) = (value.to_integer()?, precision.unwrap_or(0));
        let prefix = if verb[1].contains('#') { prefix } else { "" };
        Ok(format!("{}{prefix}{:0>least$}", sign(number < 0), digits(number.unsigned_abs())))
    };
    let float = |digits: fn(f64, Option<usize>) -> String| {
        value.to_number().map(|number| sign(number < 0.0) + &digits(number.abs(), precision))
    };
    let text =
        || Answer::<String>::Ok(value.to_text()?.chars().take(precision.unwrap_or(MANY)).collect());
    match &verb[5] {
        "v" if verb[1].contains('#') => Ok(json(value)),
        "v" if let Value::Number(number) = value => Ok(compact(*number, None)),
        "v" => Ok(value.to_text().unwrap_or_else(|_| json(value))),
        "s" => text(),
        "q" => Ok(json(&text()?.into())),
        "t" => Ok(value.to_bool()?.to_string()),
        "d" => integer("", |number| number.to_string()),
        "b" => integer("0b", |number| format!("{number:b}")),
        "o" => integer("0", |number| format!("{number:o}")),
        "x" => integer("0x", |number| format!("{number:x}")),
        "X" => integer("0X", |number| format!("{number:X}")),
        "f" => float(|number, precision| format!("{number:.*}", precision.unwrap_or(6))),
        "e" => float(scientific),
        "E" => float(scientific).map(|text| text.to_uppercase()),
        "g" => float(compact),
        "G" => float(compact).map(|text| text.to_uppercase()),
        _ => Err(format!("{:?} is not a verb", &verb[0])),
    }
}

/// The digits and the exponent of what `{:e}` writes.
fn split_exponent(text: &str) -> (&str, i32) {
    text.split_once('e').map_or((text, 0), |(digits, power)| (digits, power.parse().unwrap_or(0)))
}

fn scientific(number: f64, precision: Option<usize>) -> String {
    let text = format!("{number:.*e}", precision.unwrap_or(6));
    let (digits, power) = split_exponent(&text);
    format!("{digits}e{power:+03}")
}

/// At most `precision` significant digits, with an exponent only if the number is large or small.
fn compact(number: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|digits| digits.max(1));
    let round = |digits: usize| format!("{number:.*e}", digits - 1).parse().ok();
    let number = precision.and_then(round).unwrap_or(number);
    let text = format!("{number:e}");
    match split_exponent(&text) {
        (_, power) if (-4..precision.unwrap_or(6) as i32).contains(&power) => number.to_string(),
        (digits, power) => format!("{digits}e{power:+03}"),
    }
}

fn pad(verb: &Captures, text: String) -> String {
    let width: usize = verb[2].parse().unwrap_or(0);
    if verb[1].contains('-') {
        format!("{text:<width$}")
    } else if verb[1].contains('0') {
        let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
        format!("{sign}{digits:0>width$}", width = width.saturating_sub(sign.len()))
    } else {
        format!("{text:>width$}")
    }
}
