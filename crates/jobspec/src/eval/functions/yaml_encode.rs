//! A value to YAML, laid out as Nomad lays it out, so that a job is the same through either CLI.

use super::{Answer, Args, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[("yamlencode", 1..=1, encode)];

const INDENT: usize = 2;
/// A quoted string is folded at the first space past this column.
const WIDTH: usize = 80;
/// A longer key is introduced by `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

struct Writer<'a> {
    args: &'a Args<'a>,
    text: String,
    column: usize,
}

fn encode(args: &Args) -> Answer {
    let (value, mut writer) = (args.get(0), Writer { args, text: String::new(), column: 0 });
    writer.node(value, if matches!(value, Value::Text(_)) { INDENT } else { 0 })?;
    writer.start_line(0)?;
    if matches!(value, Value::Null | Value::Bool(_) | Value::Number(_)) {
        writer.put("...\n");
    }
    Ok(writer.text.into())
}

impl Writer<'_> {
    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        let on_this_line = text.rsplit('\n').next().unwrap_or_default().chars().count();
        self.column = on_this_line + if text.contains('\n') { 0 } else { self.column };
    }

    fn start_line(&mut self, indent: usize) -> Answer<()> {
        self.args.spend(1, indent)?;
        if self.column > 0 {
            self.put("\n");
        }
        self.put(&" ".repeat(indent));
        Ok(())
    }

    /// Starts where the text has got to. Any further lines are indented by `indent`.
    fn node(&mut self, value: &Value, indent: usize) -> Answer<()> {
        match value {
            Value::Text(text) => self.string(text, indent)?,
            Value::List(items) | Value::Set(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.start_line(indent)?;
                    }
                    self.put("- ");
                    self.node(item, indent + INDENT)?;
                }
            }
            Value::Map(map) if !map.is_empty() => {
                for (index, (key, item)) in map.iter().enumerate() {
                    if index > 0 {
                        self.start_line(indent)?;
                    }
                    self.member(key, item, indent)?;
                }
            }
            _ => self.put(&value.to_text().unwrap_or_else(|_| value.to_json().to_string())),
        }
        Ok(())
    }

    fn member(&mut self, key: &str, value: &Value, indent: usize) -> Answer<()> {
        let mut inner = indent + INDENT;
        if key.len() > LONGEST_SIMPLE_KEY || key.contains(is_break) {
            self.put("? ");
            self.string(key, inner)?;
            self.start_line(indent)?;
            self.put(": ");
            return self.node(value, inner);
        }
        self.put(&format!("\"{}\":", key.chars().map(escape).collect::<String>()));
        match value {
            Value::List(items) | Value::Set(items) if !items.is_empty() => {
                inner = indent;
                self.start_line(inner)?;
            }
            Value::Map(map) if !map.is_empty() => self.start_line(inner)?,
            _ => self.put(" "),
        }
        self.node(value, inner)
    }

    fn string(&mut self, text: &str, indent: usize) -> Answer<()> {
        let hides_nothing = text.chars().all(|letter| letter == '\n' || is_printable(letter))
            && !text.contains(" \n")
            && !text.ends_with(' ');
        if text.contains('\n') && hides_nothing {
            self.block(text, indent)
        } else {
            self.quoted(text, indent)
        }
    }

    fn block(&mut self, text: &str, indent: usize) -> Answer<()> {
        let margin = if text.starts_with([' ', '\n']) { INDENT.to_string() } else { String::new() };
        let ending = match text.strip_suffix('\n') {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+",
            Some(_) => "",
        };
        self.put(&format!("|{margin}{ending}\n"));
        for line in text.split_inclusive('\n') {
            self.start_line(if line == "\n" { 0 } else { indent })?;
            self.put(line);
        }
        Ok(())
    }

    fn quoted(&mut self, text: &str, indent: usize) -> Answer<()> {
        self.put("\"");
        for (position, letter) in text.char_indices() {
            let (before, after) = (&text[..position], &text[position + letter.len_utf8()..]);
            let follows_word = !before.is_empty() && !before.ends_with(' ');
            if letter == ' ' && self.column > WIDTH && follows_word && !after.is_empty() {
                self.start_line(indent)?;
                self.put(if after.starts_with(' ') { "\\" } else { "" });
            } else {
                self.put(&escape(letter));
            }
        }
        self.put("\"");
        Ok(())
    }
}

fn is_break(letter: char) -> bool {
    matches!(letter, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(letter: char) -> bool {
    matches!(letter, ' '..='~' | '\u{a0}'..='\u{fffd}') && letter != '\u{feff}' && !is_break(letter)
}

fn escape(letter: char) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const NAMES: &str = "0abtnvfre\"\\NLP";
    match (NAMED.chars().zip(NAMES.chars()).find(|(own, _)| *own == letter), u32::from(letter)) {
        (Some((_, name)), _) => format!("\\{name}"),
        _ if is_printable(letter) => letter.into(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
