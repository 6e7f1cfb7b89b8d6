//! Times, which are strings in the form of RFC 3339.

use std::sync::LazyLock;

use jiff::{SignedDuration, civil::DateTime};
use regex::{Captures, Regex};

use super::{Answer, Args, Function};
use crate::duration;

pub(super) const FUNCTIONS: &[Function] = &[("formatdate", 2..=2, format), ("timeadd", 2..=2, add)];

/// Both patterns capture the parts that `Time::from_parts` reads.
static RFC_3339: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u)^(\d{4})-(\d\d)-(\d\d)",
        r"T(\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:Z|([-+])(\d\d):(\d\d))$"
    ))
    .expect("the pattern is valid")
});
static YAML: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?-u)^(\d{4})-(\d\d?)-(\d\d?)",
        r"(?:[Tt ](\d\d?):(\d\d?):(\d\d?)(?:\.(\d+))?(?:Z|([-+])(\d\d):(\d\d))?)?$"
    ))
    .expect("the pattern is valid")
});

pub(super) struct Time {
    local: DateTime,
    minutes_east: i16,
}

impl Time {
    pub fn from_yaml(text: &str) -> Option<Self> {
        Self::from_parts(&YAML.captures(text)?)
    }

    fn from_argument(args: &Args, index: usize) -> Answer<Self> {
        args.read(index, |value| {
            let time = RFC_3339.captures(&value.to_text()?).as_ref().and_then(Self::from_parts);
            time.ok_or_else(|| value.mismatch("a time such as \"2030-01-31T23:59:00Z\""))
        })
    }

    fn from_parts(parts: &Captures) -> Option<Self> {
        let text = |index| parts.get(index).map_or("0", |part| part.as_str());
        let [month, day, hour, minute, second, hours, minutes] =
            [2, 3, 4, 5, 6, 9, 10].map(|index| text(index).parse::<i8>().ok());
        let (year, nanos) = (text(1).parse().ok()?, format!("{:0<9.9}", text(7)).parse().ok()?);
        let local = DateTime::new(year, month?, day?, hour?, minute?, second?, nanos).ok()?;
        let (hours @ 0..24, minutes @ 0..60) = (i16::from(hours?), i16::from(minutes?)) else {
            return None;
        };
        let sign = if text(8) == "-" { -1 } else { 1 };
        Some(Self { local, minutes_east: sign * (hours * 60 + minutes) })
    }

    /// Without the fraction of a second, as in Nomad.
    pub fn to_rfc_3339(&self) -> String {
        format!("{}{}", self.local.strftime("%Y-%m-%dT%H:%M:%S"), self.zone("Z", ":"))
    }

    fn zone(&self, utc: &str, separator: &str) -> String {
        let (sign, minutes) = match self.minutes_east {
            0 => return utc.into(),
            west @ ..0 => ('-', -west),
            east => ('+', east),
        };
        format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
    }

    /// What a run of one letter stands for in `formatdate`.
    fn part(&self, letters: &str) -> Option<String> {
        let directive = match letters {
            "YYYY" => "%Y",
            "YY" => return Some(format!("{:02}", self.local.year() % 100)),
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "DD" => "%d",
            "D" => "%-d",
            "EEEE" => "%A",
            "EEE" => "%a",
            "hh" => "%H",
            "h" => "%-H",
            "HH" => "%I",
            "H" => "%-I",
            "AA" => "%p",
            "aa" => "%P",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            "ZZZZZ" => return Some(self.zone("+00:00", ":")),
            "ZZZZ" => return Some(self.zone("+0000", "")),
            "ZZZ" => return Some(self.zone("UTC", "")),
            "Z" => return Some(self.zone("Z", ":")),
            _ => return None,
        };
        Some(self.local.strftime(directive).to_string())
    }
}

fn add(args: &Args) -> Answer {
    let time = Time::from_argument(args, 0)?;
    let nanos = args.read(1, |value| duration::parse(&value.to_text()?))?;
    let local = time.local.checked_add(SignedDuration::from_nanos(nanos)).ok();
    let local = local.filter(|local| local.year() >= 0).ok_or("the year must be from 0 to 9999")?;
    Ok(Time { local, ..time }.to_rfc_3339().into())
}

fn format(args: &Args) -> Answer {
    let (layout, time) = (args.text(0)?, Time::from_argument(args, 1)?);
    let (mut text, mut rest, mut quoted) = (String::new(), layout.as_str(), false);
    while let Some(letter) = rest.chars().next() {
        let mut length = letter.len_utf8();
        if rest.starts_with("''") {
            text.push('\'');
            length = 2;
        } else if letter == '\'' {
            quoted = !quoted;
        } else if quoted || !letter.is_ascii_alphabetic() {
            text.push(letter);
        } else {
            length = rest.find(|other| other != letter).unwrap_or(rest.len());
            let letters = &rest[..length];
            text += &time.part(letters).ok_or_else(|| {
                format!("`{letters:.16}` is no part of a date; text goes in single quotes")
            })?;
        }
        rest = &rest[length..];
    }
    if quoted { Err("a `'` is not closed".into()) } else { Ok(text.into()) }
}
