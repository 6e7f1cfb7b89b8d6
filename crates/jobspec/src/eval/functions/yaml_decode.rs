//! One YAML document to a value, with plain scalars read as Nomad reads them.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::{Answer, Args, Function, Map, Value, encoding::from_base64, time::Time};
use crate::eval::{DEEPEST_VALUE, LARGEST_EXACT};

pub(super) const FUNCTIONS: &[Function] = &[("yamldecode", 1..=1, decode)];

struct Reader<'a> {
    args: &'a Args<'a>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Value>,
}

fn decode(args: &Args) -> Answer {
    /// The parser can hold a token for every few bytes before it gives the first event.
    const BYTES_PER_BYTE: usize = 16;
    let text = args.text(0)?;
    args.spend(text.len(), BYTES_PER_BYTE)?;
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { args, parser, anchors: BTreeMap::new() };
    let value = reader.node(0)?.ok_or("there is no document")?;
    match reader.node(0)? {
        None => Ok(value),
        Some(_) => Err("there is more than one document".into()),
    }
}

impl Reader<'_> {
    /// `None` is the end of a collection, or of the text.
    fn node(&mut self, depth: usize) -> Answer<Option<Value>> {
        within_depth(depth)?;
        self.args.spend(1, size_of::<Value>())?;
        let (value, anchor) = loop {
            let Some(event) = self.parser.next() else { return Ok(None) };
            match event.map_err(|error| error.to_string())?.0 {
                Event::Scalar(text, style, anchor, tag) => {
                    break (scalar(&text, style, tag.as_deref())?, anchor);
                }
                Event::SequenceStart(anchor, tag) => {
                    only_tag(tag.as_deref(), "seq")?;
                    let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                    break (items.collect::<Answer>()?, anchor);
                }
                Event::MappingStart(anchor, tag) => {
                    only_tag(tag.as_deref(), "map")?;
                    break (self.mapping(depth + 1)?, anchor);
                }
                Event::Alias(anchor) => {
                    let value = self.anchors.get(&anchor).ok_or("an anchor refers to itself")?;
                    return self.copy(value).map(Some);
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
                _ => {}
            }
        };
        // Zero is the parser's "no anchor".
        if anchor != 0 {
            self.anchors.insert(anchor, self.copy(&value)?);
        }
        Ok(Some(value))
    }

    fn copy(&self, value: &Value) -> Answer {
        let (bytes, depth) = value.measure();
        within_depth(depth)?;
        self.args.spend(1, bytes).map(|()| value.clone())
    }

    /// Of two values for a key the later stands, even one that `<<` merges in, as in Nomad.
    fn mapping(&mut self, depth: usize) -> Answer {
        let mut map = Map::new();
        while let Some(key) = self.node(depth)? {
            let key = key.to_text().map_err(|_| key.mismatch("a string as a key"))?;
            let value = self.node(depth)?.unwrap_or(Value::Null);
            if key != "<<" {
                map.insert(key, value);
                continue;
            }
            for merged in value.as_list().unwrap_or(std::slice::from_ref(&value)) {
                map.extend(merged.as_map().map_err(|reason| format!("`<<`: {reason}"))?.clone());
            }
        }
        Ok(Value::Map(map))
    }
}

fn within_depth(depth: usize) -> Answer<()> {
    let too_deep = || format!("nesting is limited to {DEEPEST_VALUE} levels");
    (depth <= DEEPEST_VALUE).then_some(()).ok_or_else(too_deep)
}

fn unsupported(tag: &Tag) -> String {
    let handle = if tag.is_yaml_core_schema() { "!!" } else { &tag.handle };
    format!("the tag {:?} is not supported here", format!("{handle}{}", tag.suffix))
}

fn only_tag(tag: Option<&Tag>, name: &str) -> Answer<()> {
    let other = tag.filter(|tag| !tag.is_yaml_core_schema() || tag.suffix != name);
    other.map_or(Ok(()), |tag| Err(unsupported(tag)))
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Answer {
    let kind = match tag {
        Some(tag) if !tag.is_yaml_core_schema() => return Err(unsupported(tag)),
        tag => tag.map(|tag| tag.suffix.as_str()),
    };
    match kind {
        Some("binary") => from_base64(text).map(|_| text.into()),
        Some("str") => Ok(text.into()),
        _ if style != ScalarStyle::Plain => Ok(text.into()),
        None => plain(text),
        Some(kind) => match (kind, plain(text)?) {
            ("null", value @ Value::Null)
            | ("bool", value @ Value::Bool(_))
            | ("int" | "float", value @ Value::Number(_)) => Ok(value),
            ("timestamp", value) if Time::from_yaml(text).is_some() => Ok(value),
            _ => Err(format!("{text:?} cannot be read as {:?}", format!("!!{kind}"))),
        },
    }
}

fn plain(text: &str) -> Answer {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if [".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"].contains(&unsigned) {
        return Err(format!("`{text}` is not a finite number"));
    }
    let in_base = |prefix, base| {
        let digits = text.strip_prefix(prefix).filter(|digits| !digits.starts_with('+'))?;
        Some(u64::from_str_radix(digits, base).ok()? as f64)
    };
    let decimal = || text.parse().ok().filter(|number: &f64| number.is_finite());
    let is_whole = || unsigned.bytes().all(|byte| byte.is_ascii_digit());
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => match in_base("0x", 16).or_else(|| in_base("0o", 8)).or_else(decimal) {
            // A long ID keeps its digits, as it does in a job file.
            Some(number) if number.abs() > LARGEST_EXACT && is_whole() => text.into(),
            Some(number) => Value::number(number)?,
            None => Time::from_yaml(text).map_or(text.into(), |time| time.to_rfc_3339().into()),
        },
    })
}
