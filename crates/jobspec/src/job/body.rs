//! The members of a body, with its `dynamic` blocks unrolled.

use hcl_edit::{
    Span as _,
    expr::Expression,
    structure::{Attribute, Block, Body, Structure},
};
use kafila_spec::suggest;

use crate::{
    diagnostics::Span,
    eval::{Evaluator, Map, Outcome, Scope, Value},
};

/// What one block costs of the evaluator's limit: about its size once decoded.
const BLOCK_BYTES: usize = 1024;

pub(super) enum Member<'a> {
    Attribute(&'a Attribute),
    Block(Nested<'a>),
}

pub(super) struct Nested<'a> {
    pub name: &'a str,
    pub labels: Vec<String>,
    pub body: &'a Body,
    pub header: Option<Span>,
}

/// From a block's name to its last label.
pub(super) fn header(block: &Block) -> Option<Span> {
    let name = block.ident.span()?;
    Some(name.start..block.labels.last().and_then(|label| label.span()).unwrap_or(name).end)
}

impl<'a> From<&'a Block> for Nested<'a> {
    fn from(block: &'a Block) -> Self {
        let labels = block.labels.iter().map(|label| label.as_str().into()).collect();
        Self { name: &block.ident, labels, body: &block.body, header: header(block) }
    }
}

/// Calls `visit` with each member and the scope that it is to be read in.
pub(super) fn members<'a>(
    evaluator: &Evaluator,
    body: &'a Body,
    scope: Scope,
    visit: &mut dyn FnMut(Outcome<Member<'a>>, Scope),
) {
    for structure in body {
        if let Err(error) = evaluator.spend(if structure.is_block() { BLOCK_BYTES } else { 0 }) {
            return visit(Err(error), scope);
        }
        match structure {
            Structure::Attribute(attribute) => visit(Ok(Member::Attribute(attribute)), scope),
            Structure::Block(block) if block.has_ident("dynamic") => {
                if let Err(error) = unroll(evaluator, block, scope, visit) {
                    visit(Err(error), scope);
                }
            }
            Structure::Block(block) => visit(Ok(Member::Block(block.into())), scope),
        }
    }
}

fn unroll<'a>(
    evaluator: &Evaluator,
    block: &'a Block,
    scope: Scope,
    visit: &mut dyn FnMut(Outcome<Member<'a>>, Scope),
) -> Outcome<()> {
    const KEYS: [&str; 3] = ["for_each", "iterator", "labels"];
    let source = evaluator.source;
    if let Some(stray) = block.body.attributes().find(|each| !KEYS.contains(&each.key.as_str())) {
        let message =
            format!("a dynamic block has no `{}` outside its `content`", stray.key.as_str());
        return Err(source.error(stray.key.span(), message).help(suggest(&stray.key, KEYS)));
    }
    let written = |key| block.body.get_attribute(key).map(|attribute| &attribute.value);
    let (blocks, labels) = (block.body.blocks().collect::<Vec<_>>(), block.labels.as_slice());
    let (name, collection, content) = match (labels, written("for_each"), blocks.as_slice()) {
        ([name], Some(collection), [content]) if content.has_ident("content") => {
            (name.as_str(), collection, *content)
        }
        _ => {
            let message = "a dynamic block needs one label, a `for_each` and one `content` block";
            return Err(source.error(header(block), message));
        }
    };
    let iterator = match written("iterator") {
        None => name,
        Some(Expression::Variable(iterator)) => iterator.as_str(),
        Some(other) => {
            return Err(source.error(other.span(), "`iterator` is a name, without quotes"));
        }
    };
    for (key, value) in evaluator.read(collection, scope, Value::into_entries)? {
        evaluator.spend(BLOCK_BYTES)?;
        let entry = Value::Map(Map::from([("key".into(), key), ("value".into(), value)]));
        scope.with(iterator, entry, |scope| {
            let texts = |list: Value| list.as_list()?.iter().map(Value::to_text).collect();
            let labels = written("labels").map(|labels| evaluator.read(labels, scope, texts));
            let nested =
                |labels| Nested { name, labels, body: &content.body, header: header(block) };
            visit(labels.unwrap_or(Ok(Vec::new())).map(nested).map(Member::Block), scope);
        });
    }
    Ok(())
}
