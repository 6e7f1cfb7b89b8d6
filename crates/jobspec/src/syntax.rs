//! Text to syntax trees, with errors that say what was probably meant.

use hcl_edit::{expr::Expression, parser, structure::Body};
use serde::de::DeserializeOwned;

use crate::{
    Diagnostics, Source,
    diagnostics::Diagnostic,
    source::{MOST_BYTES, too_large},
};

/// The parser stops at 64 levels of nesting and the evaluator at its own depth. This is room for
/// both in an unoptimised build, whatever the caller's own stack is. Only what is used is mapped.
const STACK_BYTES: usize = 64 << 20;

pub(crate) fn on_deep_stack<T: Send>(
    source: &Source,
    work: impl FnOnce() -> Result<T, Diagnostics> + Send,
) -> Result<T, Diagnostics> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|error| source.error(None, format!("cannot parse: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn within_limit(source: &Source) -> Result<&str, Diagnostic> {
    let fits = source.text().len() <= MOST_BYTES;
    fits.then(|| source.text()).ok_or_else(|| source.error(None, too_large()))
}

pub(crate) fn body(source: &Source) -> Result<Body, Diagnostic> {
    body_of(source, source.text())
}

/// `text` is the source's, or a rewording of it that moves nothing.
pub(crate) fn body_of(source: &Source, text: &str) -> Result<Body, Diagnostic> {
    within_limit(source)?;
    parser::parse_body(text).map_err(|error| explain(source, &error))
}

pub(crate) fn expression(source: &Source) -> Result<Expression, Diagnostic> {
    parser::parse_expr(within_limit(source)?).map_err(|error| explain(source, &error))
}

pub(crate) fn json<T: DeserializeOwned>(source: &Source) -> Result<T, Diagnostic> {
    serde_json::from_str(within_limit(source)?).map_err(|error| {
        let lines = source.text().split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let (message, place) = (error.to_string(), format!(" at line {} ", error.line()));
        at_offset(source, offset, message.rsplit_once(&place).map_or(&message, |(head, _)| head))
    })
}

fn at_offset(source: &Source, offset: usize, message: &str) -> Diagnostic {
    let text = source.text();
    let start = text.floor_char_boundary(offset.min(text.trim_end().len()));
    source.error(Some(start..text.ceil_char_boundary(start + 1)), message)
}

fn explain(source: &Source, error: &parser::Error) -> Diagnostic {
    let (text, message) = (source.text(), error.message());
    let offset = text.floor_char_boundary(error.location().offset());
    let (before, after) = text.split_at(offset);
    let before = before.rsplit('\n').next().unwrap_or_default();
    let in_interpolation = before.rfind("${").is_some_and(|start| !before[start..].contains('}'));
    let in_directive = before.rfind("%{").is_some_and(|start| !before[start..].contains('}'));
    let (message, help) = match after.trim_start().chars().next() {
        _ if message.contains("redefined") => ("this is set twice", Some("remove one of the two")),
        _ if message.contains("nesting depth") => ("nesting is limited to 64 levels", None),
        _ if in_interpolation => (
            "this `${...}` does not hold an HCL expression",
            Some("to pass it on as text, as for a shell, write `$${` in place of `${`"),
        ),
        _ if in_directive || after.starts_with("%{") => {
            (message, Some("to pass `%{` on as text, write `%%{`"))
        }
        None => ("the file ends too soon", Some("a `}`, a `\"` or a heredoc's end is missing")),
        Some('\'' | '“' | '”' | '‘' | '’') => {
            (message, Some("strings go in plain double quotes"))
        }
        Some('"') if before.trim().is_empty() => {
            (message, Some("to use quoted keys, write the block as a map: `env = { \"a.b\" = 1 }`"))
        }
        Some(',' | ';') => (message, Some("put each setting of a block on a line of its own")),
        _ => (message, None),
    };
    at_offset(source, offset, message).help(help.map(String::from))
}
