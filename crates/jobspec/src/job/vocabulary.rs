//! What may be written in a block, and what to say about anything else.

use kafila_spec::{
    document::{Document, Group, Task},
    nearest,
    schema::{Field, Kind, Role, Schema},
};

/// The operators that may be written as attributes.
pub(super) const SHORTHANDS: [&str; 8] = [
    "distinct_hosts",
    "distinct_property",
    "regexp",
    "semver",
    "set_contains",
    "set_contains_all",
    "set_contains_any",
    "version",
];

/// What a file may have in a block although the document keeps it further in.
pub(super) fn extras(block: &str) -> Vec<Field> {
    let of = |schema: &Schema, name| schema.fields.iter().find(|field| field.hcl == name).copied();
    let task = of(Group::SCHEMA, "task").filter(|_| block == "job");
    let vault = of(Task::SCHEMA, "vault").filter(|_| ["job", "group"].contains(&block));
    task.into_iter().chain(vault).collect()
}

/// The fields that can be written inside a block.
pub(super) fn written(fields: &[Field]) -> impl Iterator<Item = &Field> {
    fields.iter().filter(|field| !matches!(field.role, Role::Label | Role::JsonOnly))
}

pub(super) fn help_with_unknown(name: &str, fields: &[Field]) -> Option<String> {
    let shorthands =
        fields.iter().filter(|field| field.role == Role::Operator).flat_map(|_| SHORTHANDS);
    let known: Vec<_> = written(fields).map(|field| field.hcl).chain(shorthands).collect();
    let homes = homes(name, "job", Document::SCHEMA);
    let nearby = homes.iter().find(|home| known.contains(home));
    match (nearest(name, known.iter().copied()), nearby.or(homes.first())) {
        _ if known.contains(&"driver") && ["command", "args", "image"].contains(&name) => {
            Some("a driver's settings belong in the task's `config`".into())
        }
        (None, Some(home)) => Some(format!("it belongs in `{home}`")),
        _ => kafila_spec::suggest(name, known),
    }
}

/// The blocks that have a member of this name, each before those inside it.
fn homes(name: &str, block: &'static str, schema: &Schema) -> Vec<&'static str> {
    let own = written(schema.fields).any(|field| field.hcl == name).then_some(block);
    let inner = written(schema.fields).flat_map(|field| match field.kind {
        Kind::Block(schema) | Kind::List(&Kind::Block(schema)) => homes(name, field.hcl, schema),
        _ => Vec::new(),
    });
    own.into_iter().chain(inner).collect()
}
