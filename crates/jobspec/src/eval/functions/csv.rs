//! Tables in the form of RFC 4180, whose first row names the columns.

use std::collections::BTreeSet;

use super::{Answer, Args, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[("csvdecode", 1..=1, decode)];

fn decode(args: &Args) -> Answer {
    let text = args.text(0)?.replace("\r\n", "\n");
    let mut rest = text.strip_suffix('\r').unwrap_or(&text);
    let names = row(args, &mut rest)?.ok_or("there is no header line")?;
    let mut seen = BTreeSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
        return Err(format!("there are two columns named {name:?}"));
    }
    let (header_bytes, mut rows) = (names.iter().map(String::len).sum(), Vec::new());
    while let Some(fields) = row(args, &mut rest)? {
        if fields.len() != names.len() {
            let (number, found, columns) = (rows.len() + 1, fields.len(), names.len());
            return Err(format!("row {number} has {found} field(s) for {columns} column(s)"));
        }
        // Every row has its own copy of the names.
        args.spend(1, header_bytes)?;
        let fields = fields.into_iter().map(Value::Text);
        rows.push(Value::Map(names.iter().cloned().zip(fields).collect()));
    }
    Ok(Value::List(rows))
}

/// Takes the next row that is not blank.
fn row(args: &Args, rest: &mut &str) -> Answer<Option<Vec<String>>> {
    *rest = rest.trim_start_matches('\n');
    if rest.is_empty() {
        return Ok(None);
    }
    let mut fields = Vec::new();
    loop {
        args.spend(2, size_of::<Value>())?;
        fields.push(field(rest)?);
        match rest.strip_prefix(',') {
            Some(after) => *rest = after,
            None if rest.is_empty() || rest.starts_with('\n') => return Ok(Some(fields)),
            None => return Err("a field with a `\"` in it goes in quotes, with `\"\"`".into()),
        }
    }
}

fn field(rest: &mut &str) -> Answer<String> {
    let Some(mut inside) = rest.strip_prefix('"') else {
        let (bare, after) = rest.split_at(rest.find([',', '\n', '"']).unwrap_or(rest.len()));
        *rest = after;
        return Ok(bare.into());
    };
    let mut field = String::new();
    loop {
        let (part, after) = inside.split_once('"').ok_or("a quoted field does not end")?;
        field.push_str(part);
        let Some(more) = after.strip_prefix('"') else {
            *rest = after;
            return Ok(field);
        };
        field.push('"');
        inside = more;
    }
}
