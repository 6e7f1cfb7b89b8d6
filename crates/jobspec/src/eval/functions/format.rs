//! `format`, with the verbs of Go's `fmt` that HCL keeps.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Answer, Args, Function, MANY, Value, encoding::json, room_for};

pub(super) const FUNCTIONS: &[Function] = &[
    ("format", 1..=MANY, |args| {
        Ok(format(&args.text(0)?, &args.values[1..].iter().collect::<Vec<_>>())?.into())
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
    let mut bytes = 0;
    let line = |index: usize| {
        let row: Vec<_> =
            values.iter().map(|value| value.as_list().map_or(value, |list| &list[index])).collect();
        let line = format(&template, &row)?;
        bytes += line.len() + template.len();
        room_for(bytes, 1).map(|()| line)
    };
    (0..length).map(line).collect()
}

fn format(template: &str, values: &[&Value]) -> Answer<String> {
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
        text.push_str(&pad(&verb, convert(&verb, value)?));
        room_for(text.len(), 1)?;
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
    let integer = |digits: fn(u64) -> String| {
        value.to_integer().map(|number| sign(number < 0) + &digits(number.unsigned_abs()))
    };
    let text =
        || Answer::<String>::Ok(value.to_text()?.chars().take(precision.unwrap_or(MANY)).collect());
    match &verb[5] {
        "v" if verb[1].contains('#') => Ok(json(value)),
        "v" => Ok(value.to_text().unwrap_or_else(|_| json(value))),
        "s" => text(),
        "q" => Ok(json(&text()?.into())),
        "t" => Ok(value.to_bool()?.to_string()),
        "d" => integer(|number| number.to_string()),
        "b" => integer(|number| format!("{number:b}")),
        "o" => integer(|number| format!("{number:o}")),
        "x" => integer(|number| format!("{number:x}")),
        "X" => integer(|number| format!("{number:X}")),
        "f" => (value.to_number()).map(|number| {
            format!("{}{:.*}", sign(number < 0.0), precision.unwrap_or(6), number.abs())
        }),
        _ => Err(format!("kafila does not support the verb {:?}", &verb[0])),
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
