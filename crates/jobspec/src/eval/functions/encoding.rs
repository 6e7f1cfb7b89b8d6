//! Encodings and files.

use std::{fs::File, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Answer, Args, Function, Value};
use crate::source::read_text;

pub(super) const FUNCTIONS: &[Function] = &[
    ("abspath", 1..=1, absolute_path),
    ("base64decode", 1..=1, base64_decode),
    ("base64encode", 1..=1, |args| Ok(BASE64_STANDARD.encode(args.text(0)?).into())),
    ("basename", 1..=1, base_name),
    ("dirname", 1..=1, dir_name),
    ("file", 1..=1, file),
    ("fileexists", 1..=1, |args| Ok(path(args)?.is_file().into())),
    ("jsondecode", 1..=1, json_decode),
    ("jsonencode", 1..=1, |args| Ok(json(args.get(0)).into())),
    ("urlencode", 1..=1, url_encode),
];

fn base64_decode(args: &Args) -> Answer {
    let text = args.text(0)?.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| format!("not base64: {error}"))?;
    Ok(String::from_utf8(bytes).map_err(|_| "the decoded bytes are not UTF-8 text")?.into())
}

fn json_decode(args: &Args) -> Answer {
    let json = serde_json::from_str::<serde_json::Value>(&args.text(0)?);
    Ok(json.map_err(|error| error.to_string())?.into())
}

/// Escapes what Go escapes, so that the text is the same as Nomad's.
pub(super) fn json(value: &Value) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(value.to_json().to_string(), escape)
}

fn url_encode(args: &Args) -> Answer {
    let encode = |byte: u8| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    Ok(args.text(0)?.bytes().map(encode).collect::<String>().into())
}

fn path(args: &Args) -> Answer<PathBuf> {
    Ok(args.dir.join(args.text(0)?))
}

fn file(args: &Args) -> Answer {
    let path = path(args)?;
    let text = File::open(&path).and_then(read_text);
    Ok(text.map_err(|error| format!("cannot read {path:?}: {error}"))?.into())
}

/// From the working directory, as in Nomad.
fn absolute_path(args: &Args) -> Answer {
    let path = std::path::absolute(args.text(0)?).map_err(|error| error.to_string())?;
    Ok(path.components().collect::<PathBuf>().to_string_lossy().as_ref().into())
}

fn base_name(args: &Args) -> Answer {
    let path = args.text(0)?;
    let name = path.rsplit('/').find(|part| !part.is_empty());
    Ok(name.unwrap_or(if path.is_empty() { "." } else { "/" }).into())
}

fn dir_name(args: &Args) -> Answer {
    Ok(match args.text(0)?.rsplit_once('/').map(|(dir, _)| dir.trim_end_matches('/')) {
        Some("") => "/".into(),
        dir => dir.unwrap_or(".").into(),
    })
}
