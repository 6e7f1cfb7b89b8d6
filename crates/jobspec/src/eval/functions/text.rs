use regex::Regex;

use super::{Answer, Args, Function, MANY, Value, room_for};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chomp", 1..=1, |args| Ok(args.text(0)?.trim_end_matches(['\r', '\n']).into())),
    ("indent", 2..=2, indent),
    ("join", 2..=MANY, join),
    ("lower", 1..=1, |args| Ok(args.text(0)?.to_lowercase().into())),
    ("regex_replace", 3..=3, regex_replace),
    ("replace", 3..=3, |args| replace(&args.text(0)?, &args.text(1)?, &args.text(2)?)),
    ("split", 2..=2, split),
    ("strlen", 1..=1, |args| Ok(args.text(0)?.chars().count().into())),
    ("strrev", 1..=1, |args| Ok(args.text(0)?.chars().rev().collect::<String>().into())),
    ("substr", 3..=3, substr),
    ("title", 1..=1, title),
    ("trim", 2..=2, trim),
    ("trimprefix", 2..=2, |args| without(args, |text, part| text.strip_prefix(part))),
    ("trimspace", 1..=1, |args| Ok(args.text(0)?.trim().into())),
    ("trimsuffix", 2..=2, |args| without(args, |text, part| text.strip_suffix(part))),
    ("upper", 1..=1, |args| Ok(args.text(0)?.to_uppercase().into())),
];

fn indent(args: &Args) -> Answer {
    let width = args.count(0)?;
    room_for(width, 1)?;
    replace(&args.text(1)?, "\n", &format!("\n{}", " ".repeat(width)))
}

fn join(args: &Args) -> Answer {
    let lists = (1..args.values.len()).map(|index| args.texts(index));
    let (separator, parts) = (args.text(0)?, lists.collect::<Answer<Vec<_>>>()?.concat());
    room_for(parts.len(), separator.len())?;
    Ok(parts.join(&separator).into())
}

fn replace(text: &str, from: &str, to: &str) -> Answer {
    room_for(text.matches(from).count(), to.len())?;
    Ok(text.replace(from, to).into())
}

fn split(args: &Args) -> Answer {
    let (separator, text) = (args.text(0)?, args.text(1)?);
    room_for(text.matches(&separator).count(), size_of::<Value>())?;
    Ok(text.split(&separator).filter(|part| !(separator.is_empty() && part.is_empty())).collect())
}

/// A negative offset counts from the end, and a negative length reaches the end.
fn substr(args: &Args) -> Answer {
    let (text, offset) = (args.text(0)?, args.integer(1)?);
    let distance = offset.unsigned_abs() as usize;
    let skip = if offset < 0 { text.chars().count().saturating_sub(distance) } else { distance };
    let length = args.integer(2)?.try_into().unwrap_or(usize::MAX);
    Ok(text.chars().skip(skip).take(length).collect::<String>().into())
}

fn title(args: &Args) -> Answer {
    let (mut titled, mut in_word) = (String::new(), false);
    for letter in args.text(0)?.chars() {
        if in_word {
            titled.push(letter)
        } else {
            titled.extend(letter.to_uppercase())
        }
        in_word = letter.is_alphanumeric() || letter == '_';
    }
    Ok(titled.into())
}

fn trim(args: &Args) -> Answer {
    let unwanted: std::collections::BTreeSet<_> = args.text(1)?.chars().collect();
    Ok(args.text(0)?.trim_matches(|letter| unwanted.contains(&letter)).into())
}

fn without(args: &Args, strip: for<'a> fn(&'a str, &str) -> Option<&'a str>) -> Answer {
    let text = args.text(0)?;
    Ok(strip(&text, &args.text(1)?).unwrap_or(&text).into())
}

fn pattern(args: &Args, index: usize) -> Answer<Regex> {
    Regex::new(&args.text(index)?).map_err(|error| {
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("argument {} is not a regular expression: {reason}", index + 1)
    })
}

fn regex_replace(args: &Args) -> Answer {
    let (text, pattern, replacement) = (args.text(0)?, pattern(args, 1)?, args.text(2)?);
    room_for(pattern.find_iter(&text).count(), replacement.len())?;
    room_for(replacement.matches('$').count(), text.len())?;
    Ok(pattern.replace_all(&text, replacement).as_ref().into())
}
