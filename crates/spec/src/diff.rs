//! What a submission would change, in the shape that `job plan` shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    document::{Document, Group, Task},
    schema::{Field, Kind, Role, Schema, Shape},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiffKind {
    #[default]
    None,
    Added,
    Deleted,
    Edited,
}

macro_rules! diffs {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        pub struct $name {
            #[serde(rename = "Type")]
            pub kind: DiffKind,
            $($(#[$attribute])* #[serde(default, deserialize_with = "or_default")] pub $field: $type,)*
        }
    )*};
}

diffs! {
    JobDiff {
        #[serde(rename = "ID")]
        id: String,
        fields: Vec<FieldDiff>,
        objects: Vec<ObjectDiff>,
        task_groups: Vec<GroupDiff>,
    }
    GroupDiff {
        name: String,
        fields: Vec<FieldDiff>,
        objects: Vec<ObjectDiff>,
        tasks: Vec<TaskDiff>,
        /// What the planner would do, which two documents cannot tell.
        updates: BTreeMap<String, u64>,
    }
    TaskDiff {
        name: String,
        fields: Vec<FieldDiff>,
        objects: Vec<ObjectDiff>,
        annotations: Vec<String>,
    }
    ObjectDiff {
        name: String,
        fields: Vec<FieldDiff>,
        objects: Vec<ObjectDiff>,
    }
    FieldDiff {
        name: String,
        old: String,
        new: String,
    }
}

fn or_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Both documents should be resolved ones, so that a default is not taken for a change.
pub fn diff(old: Option<&Document>, new: &Document) -> JobDiff {
    let id = new.id.clone().unwrap_or_default();
    let (old, new) = (serde_json::json!(old), serde_json::json!(new));
    let task_groups: Vec<_> = pairs(&old["TaskGroups"], &new["TaskGroups"]).map(group).collect();
    // The job's policies show in the groups that inherit them.
    let own = |field: &Field| {
        field.role != Role::JsonOnly
            && !["ID", "TaskGroups", "Update", "Reschedule", "Migrate"].contains(&field.json)
    };
    let ObjectDiff { kind, fields, objects, .. } = block("", Document::SCHEMA, own, (&old, &new));
    let kind = kind.or_edited(task_groups.iter().map(|group| group.kind));
    JobDiff { kind, id, fields, objects, task_groups }
}

/// A value before and after. Null is absent.
type Pair<'a> = (&'a Value, &'a Value);

fn group(pair: Pair) -> GroupDiff {
    let tasks: Vec<_> = pairs(&pair.0["Tasks"], &pair.1["Tasks"]).map(task).collect();
    let own = |field: &Field| !["Name", "Tasks"].contains(&field.json);
    let ObjectDiff { kind, name, fields, objects } = block(name(pair), Group::SCHEMA, own, pair);
    let kind = kind.or_edited(tasks.iter().map(|task| task.kind));
    GroupDiff { kind, name, fields, objects, tasks, updates: BTreeMap::new() }
}

fn task(pair: Pair) -> TaskDiff {
    let own = |field: &Field| field.json != "Name";
    let ObjectDiff { kind, name, fields, objects } = block(name(pair), Task::SCHEMA, own, pair);
    let annotations = match kind {
        DiffKind::Added => vec!["forces create".into()],
        DiffKind::Deleted => vec!["forces destroy".into()],
        DiffKind::None | DiffKind::Edited => Vec::new(),
    };
    TaskDiff { kind, name, fields, objects, annotations }
}

fn name<'a>((old, new): Pair<'a>) -> &'a str {
    identity(new).or(identity(old)).unwrap_or_default()
}

/// The member that tells a block from its siblings, if it has one.
fn identity(block: &Value) -> Option<&str> {
    ["Name", "Label", "DestinationName"].iter().find_map(|key| block[key].as_str())
}

/// Matches the blocks of two lists: first those that are unchanged, then those of the same name.
fn pairs<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = Pair<'a>> {
    let items = |list: &'a Value| list.as_array().into_iter().flatten();
    let mut unmatched: Vec<_> = items(old).collect();
    let mut pairs: Vec<_> = items(new).map(|new| (&Value::Null, new)).collect();
    let tests: [fn(&Value, &Value) -> bool; 2] =
        [|old, new| old == new, |old, new| identity(old) == identity(new)];
    for matches in tests {
        for (old, new) in pairs.iter_mut().filter(|(old, _)| old.is_null()) {
            if let Some(position) = unmatched.iter().position(|old| matches(old, new)) {
                *old = unmatched.remove(position);
            }
        }
    }
    pairs.into_iter().chain(unmatched.into_iter().map(|old| (old, &Value::Null)))
}

fn block(name: &str, schema: &Schema, own: impl Fn(&Field) -> bool, pair: Pair) -> ObjectDiff {
    let mut diff = ObjectDiff { name: name.to_owned(), ..ObjectDiff::default() };
    for field in schema.fields.iter().filter(|field| own(field)) {
        let (name, inner) = (field.json, (&pair.0[field.json], &pair.1[field.json]));
        match field.kind {
            _ if inner.0 == inner.1 => {}
            Kind::Block(schema) => diff.objects.push(block(name, schema, every, inner)),
            Kind::List(Kind::Block(schema)) => {
                let name = singular(name);
                let changed = pairs(inner.0, inner.1).filter(|(old, new)| old != new);
                diff.objects.extend(changed.map(|pair| block(&name, schema, every, pair)));
            }
            Kind::Map(Kind::Free) => {
                let (kind, fields) = (DiffKind::of(inner), leaves("", inner));
                diff.objects.push(ObjectDiff { kind, name: name.into(), fields, objects: vec![] });
            }
            // A zero in a block that comes or goes says nothing, unless it is a count.
            _ if !inner.0.is_set() && !inner.1.is_set() && name != "Count" => {}
            _ => diff.fields.extend(leaves(name, inner)),
        }
    }
    let changed = !diff.fields.is_empty() || !diff.objects.is_empty();
    diff.kind = match DiffKind::of(pair) {
        DiffKind::Edited if !changed => DiffKind::None,
        kind => kind,
    };
    if diff.kind == DiffKind::Edited
        && let Some(known_as) = identity(pair.1).filter(|known_as| *known_as != name)
    {
        // Unchanged, but it says which of several blocks this is.
        let (old, new) = (known_as.to_owned(), known_as.to_owned());
        diff.fields.insert(0, FieldDiff { kind: DiffKind::None, name: "Name".into(), old, new });
    }
    diff
}

fn every(_: &Field) -> bool {
    true
}

fn singular(name: &str) -> String {
    match name.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None => name.trim_end_matches('s').to_owned(),
    }
}

/// The changed scalars under a value, named as `Env[PORT]` and `args[0]`.
fn leaves(name: &str, (old, new): Pair) -> Vec<FieldDiff> {
    fn flatten(name: String, value: &Value, into: &mut BTreeMap<String, String>) {
        let inner = |key: &str| if name.is_empty() { key.into() } else { format!("{name}[{key}]") };
        match value {
            Value::Null => {}
            Value::Array(items) => (items.iter().enumerate())
                .for_each(|(index, item)| flatten(inner(&index.to_string()), item, into)),
            Value::Object(map) => {
                map.iter().for_each(|(key, item)| flatten(inner(key), item, into))
            }
            Value::String(text) => drop(into.insert(name, text.clone())),
            scalar => drop(into.insert(name, scalar.to_string())),
        }
    }
    let (mut before, mut after) = (BTreeMap::new(), BTreeMap::new());
    flatten(name.to_owned(), old, &mut before);
    flatten(name.to_owned(), new, &mut after);
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let compare = |name: &String| {
        let (old, new) = (before.get(name).cloned(), after.get(name).cloned());
        let kind = match (&old, &new) {
            _ if old == new => return None,
            (None, _) => DiffKind::Added,
            (_, None) => DiffKind::Deleted,
            _ => DiffKind::Edited,
        };
        let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
        Some(FieldDiff { kind, name: name.clone(), old, new })
    };
    names.into_iter().filter_map(compare).collect()
}

impl DiffKind {
    fn of(pair: Pair) -> Self {
        match pair {
            (old, new) if old == new => Self::None,
            (Value::Null, _) => Self::Added,
            (_, Value::Null) => Self::Deleted,
            _ => Self::Edited,
        }
    }

    fn or_edited(self, mut parts: impl Iterator<Item = Self>) -> Self {
        if self == Self::None && parts.any(|part| part != Self::None) { Self::Edited } else { self }
    }
}
