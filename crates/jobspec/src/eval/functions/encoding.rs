//! Base64, JSON and URLs.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Answer, Args, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1..=1, base64_decode),
    ("base64encode", 1..=1, |args| Ok(BASE64_STANDARD.encode(args.text(0)?).into())),
    ("jsondecode", 1..=1, json_decode),
    ("jsonencode", 1..=1, |args| Ok(json(args.get(0)).into())),
    ("urlencode", 1..=1, url_encode),
];

pub(super) fn from_base64(text: &str) -> Answer<Vec<u8>> {
    let text = text.replace(['\r', '\n'], "");
    BASE64_STANDARD.decode(text).map_err(|error| format!("not base64: {error}"))
}

fn base64_decode(args: &Args) -> Answer {
    let bytes = from_base64(&args.text(0)?)?;
    Ok(String::from_utf8(bytes).map_err(|_| "the decoded bytes are not UTF-8 text")?.into())
}

fn json_decode(args: &Args) -> Answer {
    let text = args.text(0)?;
    args.spend(text.matches([',', '[', '{']).count(), size_of::<Value>())?;
    let json = serde_json::from_str::<serde_json::Value>(&text);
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
