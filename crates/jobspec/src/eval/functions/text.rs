use regex::{Regex, RegexBuilder};

use super::{Answer, Args, Function, MANY, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chomp", 1..=1, |args| Ok(args.text(0)?.trim_end_matches(['\r', '\n']).into())),
    ("indent", 2..=2, indent),
    ("join", 2..=MANY, join),
    ("lower", 1..=1, |args| Ok(args.text(0)?.to_lowercase().into())),
    ("regex_replace", 3..=3, regex_replace),
    ("replace", 3..=3, |args| replace(args, &args.text(0)?, &args.text(1)?, &args.text(2)?)),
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
    args.spend(width, 1)?;
    replace(args, &args.text(1)?, "\n", &format!("\n{}", " ".repeat(width)))
}

fn join(args: &Args) -> Answer {
    let lists = (1..args.values.len()).map(|index| args.texts(index));
    let (separator, parts) = (args.text(0)?, lists.collect::<Answer<Vec<_>>>()?.concat());
    args.spend(parts.len(), separator.len())?;
    Ok(parts.join(&separator).into())
}

fn replace(args: &Args, text: &str, from: &str, to: &str) -> Answer {
    args.spend(text.matches(from).count(), to.len())?;
    Ok(text.replace(from, to).into())
}

fn split(args: &Args) -> Answer {
    let (separator, text) = (args.text(0)?, args.text(1)?);
    args.spend(text.matches(&separator).count(), size_of::<Value>())?;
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

/// A short pattern can compile to megabytes, so it is given more room only as it proves to need
/// it. The inner error is what is wrong with the pattern.
pub(super) fn compile(args: &Args, pattern: &str) -> Answer<Result<Regex, String>> {
    const BYTES_PER_BYTE: usize = 64;
    for room in [4 << 10, 64 << 10, 1 << 20, 8 << 20] {
        args.spend(1, room + pattern.len() * BYTES_PER_BYTE)?;
        match RegexBuilder::new(pattern).size_limit(room).build() {
            Ok(regex) => return Ok(Ok(regex)),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default();
                return Ok(Err(reason.trim_start_matches("error: ").into()));
            }
        }
    }
    Ok(Err("it is too complex".into()))
}

fn regex_replace(args: &Args) -> Answer {
    /// The search for each match may read the rest of the text, which is cheaper than making it.
    const BYTES_READ_PER_BYTE: usize = 256;
    let (text, replacement) = (args.text(0)?, args.text(2)?);
    let pattern = compile(args, &args.text(1)?)?
        .map_err(|reason| format!("argument 2 is not a regular expression: {reason}"))?;
    let groups = replacement.matches('$').count();
    for found in pattern.find_iter(&text) {
        args.spend(1, replacement.len() + (text.len() - found.end()) / BYTES_READ_PER_BYTE)?;
        args.spend(groups, found.len())?;
    }
    Ok(pattern.replace_all(&text, replacement).as_ref().into())
}
