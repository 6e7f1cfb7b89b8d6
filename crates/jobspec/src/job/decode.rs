//! From blocks to the JSON that their schema describes, noting where everything was written.

use hcl_edit::{Span as _, structure::Attribute};
use kafila_spec::{
    document::{Document, Group, Task},
    schema::{Field, Kind, Role, Schema},
};
use serde_json::{Value as Json, json};

use super::{
    body::{Member, Nested, members},
    place::Place,
    vocabulary::{SHORTHANDS, help_with_unknown, written},
};
use crate::{
    Diagnostics,
    diagnostics::Span,
    duration,
    eval::{Evaluator, Scope, Value},
};

type Object = serde_json::Map<String, Json>;

pub(super) struct Decoder<'a> {
    pub evaluator: &'a Evaluator<'a>,
    pub errors: &'a mut Diagnostics,
}

impl Decoder<'_> {
    fn refuse(&mut self, span: Option<Span>, message: String, help: impl Into<Option<String>>) {
        self.errors.push(self.evaluator.source.error(span, message).help(help));
    }

    /// A job may hold two blocks that its document does not: a `task`, which gets a group of its
    /// own ahead of the others, and a `vault` for every task that has none.
    pub fn job(&mut self, block: &Nested) -> (Json, Option<Json>, Place) {
        let borrowed = |from: &Schema, name| from.fields.iter().find(|f| f.hcl == name).copied();
        let extras = [borrowed(Group::SCHEMA, "task"), borrowed(Task::SCHEMA, "vault")];
        let fields = Document::SCHEMA.fields.iter().copied().chain(extras.into_iter().flatten());
        let (mut job, mut place) = self.block(&fields.collect::<Vec<_>>(), block, Scope::default());
        if let Some(Json::Array(tasks)) = job.remove("Tasks") {
            let own = tasks.into_iter().map(|task| json!({"Name": task["Name"], "Tasks": [task]}));
            let groups = job.remove("TaskGroups").unwrap_or_default();
            let groups = own.chain(groups.as_array().into_iter().flatten().cloned());
            job.insert("TaskGroups".into(), groups.collect());
            place.wrap("task", "group");
        }
        let vault = job.remove("Vault");
        (job.into(), vault, place)
    }

    fn block(&mut self, fields: &[Field], block: &Nested, scope: Scope) -> (Object, Place) {
        let (mut object, mut place) = (Object::new(), Place::block(block));
        self.labels(fields, block, &mut object);
        members(self.evaluator, block.body, scope, &mut |member, scope| {
            let (name, span) = match &member {
                _ if self.errors.is_full() => return,
                Ok(Member::Attribute(attribute)) => (attribute.key.as_str(), attribute.key.span()),
                Ok(Member::Block(nested)) => (nested.name, nested.header.clone()),
                Err(error) => return self.errors.push(error.clone()),
            };
            let field = written(fields).find(|field| field.hcl == name);
            let has_operator = fields.iter().any(|field| field.role == Role::Operator);
            match (member, field) {
                (Ok(Member::Attribute(attribute)), Some(field)) => {
                    place.children.push(Place::attribute(attribute));
                    if let Some(value) = self.attribute(field.kind, attribute, scope) {
                        self.set(&mut object, field, value, span);
                    }
                }
                (Ok(Member::Block(nested)), Some(field)) => {
                    place.children.extend(self.nested(field, &nested, scope, &mut object));
                }
                (Ok(Member::Attribute(attribute)), None)
                    if has_operator && SHORTHANDS.contains(&name) =>
                {
                    place.children.push(self.shorthand(attribute, scope, &mut object));
                }
                _ => {
                    let help = help_with_unknown(name, fields);
                    self.refuse(span, format!("`{}` has no `{name}`", block.name), help);
                }
            }
        });
        for field in fields {
            let preset = field.preset.map(|text| convert(field.kind, &text.into()));
            let label = block.labels.first().filter(|_| field.role == Role::LabelOrMember);
            if let Some(value) = preset.and_then(Result::ok).or(label.map(|it| it.as_str().into()))
            {
                object.entry(field.json).or_insert(value);
            }
        }
        (object, place)
    }

    fn shorthand(&mut self, attribute: &Attribute, scope: Scope, rule: &mut Object) -> Place {
        let (hcl, json) = match attribute.key.as_str() {
            "distinct_property" => ("attribute", "LTarget"),
            _ => ("value", "RTarget"),
        };
        if let Some(value) = self.attribute(Kind::Text, attribute, scope) {
            rule.insert("Operand".into(), attribute.key.as_str().into());
            rule.insert(json.into(), value);
        }
        Place::attribute(attribute).named(hcl)
    }

    fn labels(&mut self, fields: &[Field], block: &Nested, object: &mut Object) {
        let field = fields.iter().find(|f| matches!(f.role, Role::Label | Role::LabelOrMember));
        let (name, span) = (block.name, block.header.clone());
        match (field, block.labels.as_slice()) {
            (None, []) => {}
            (Some(field), [label]) if field.role == Role::Label => {
                object.insert(field.json.into(), label.as_str().into());
            }
            (Some(_), [_]) => {}
            (Some(_), _) => {
                let help = format!("write `{name} \"NAME\" {{ ... }}`");
                self.refuse(span, format!("`{name}` takes one label"), help);
            }
            (None, [label, ..]) => {
                let named = written(fields).any(|field| field.hcl == "name");
                let help = named.then(|| format!("write `name = {label:?}` inside it"));
                self.refuse(span, format!("`{name}` takes no label"), help);
            }
        }
    }

    fn set(&mut self, object: &mut Object, field: &Field, value: Json, span: Option<Span>) {
        if object.insert(field.json.into(), value).is_some() {
            let message = format!("there can be only one `{}` here", field.hcl);
            self.refuse(span, message, "merge the two".to_owned());
        }
    }

    /// `None` is null, or an error that has been noted.
    fn attribute(&mut self, kind: Kind, attribute: &Attribute, scope: Scope) -> Option<Json> {
        let name = attribute.key.as_str();
        if let Kind::Block(_) | Kind::List(Kind::Block(_)) | Kind::Map(Kind::Block(_)) = kind {
            let help = format!("write `{name} {{ ... }}`, with no `=`");
            self.refuse(attribute.key.span(), format!("`{name}` is a block"), help);
            return None;
        }
        let read = |value| match value {
            Value::Null => Ok(None),
            value => {
                convert(kind, &value).map(Some).map_err(|reason| format!("`{name}`: {reason}"))
            }
        };
        self.errors.keep(self.evaluator.read(&attribute.value, scope, read))?
    }

    fn nested(
        &mut self,
        field: &Field,
        block: &Nested,
        scope: Scope,
        outer: &mut Object,
    ) -> Option<Place> {
        let (name, span) = (block.name, block.header.clone());
        let (object, place) = match field.kind {
            Kind::Block(schema)
            | Kind::List(&Kind::Block(schema))
            | Kind::Map(&Kind::Block(schema)) => self.block(schema.fields, block, scope),
            Kind::Map(values) => {
                self.labels(&[], block, outer);
                self.open_block(*values, block, scope)
            }
            _ => {
                self.refuse(
                    span,
                    format!("`{name}` is not a block"),
                    format!("write `{name} = ...`"),
                );
                return None;
            }
        };
        match field.kind {
            Kind::List(_) => append(outer, field.json, object.into()),
            Kind::Map(Kind::Block(_)) => {
                let label = block.labels.first()?;
                let entry = &mut outer.entry(field.json).or_insert(Json::Null)[label];
                if !std::mem::replace(entry, object.into()).is_null() {
                    self.refuse(span, format!("there is already a `{name}` named {label:?}"), None);
                }
            }
            _ => self.set(outer, field, object.into(), span),
        }
        Some(place)
    }

    /// A block whose keys are the user's own, such as `env` or a driver's `config`.
    fn open_block(&mut self, values: Kind, block: &Nested, scope: Scope) -> (Object, Place) {
        let (mut object, mut place) = (Object::new(), Place::block(block));
        members(self.evaluator, block.body, scope, &mut |member, scope| match member {
            Ok(Member::Attribute(attribute)) => {
                place.children.push(Place::attribute(attribute));
                let value = self.attribute(values, attribute, scope);
                object.extend(value.map(|value| (attribute.key.as_str().into(), value)));
            }
            Ok(Member::Block(nested)) if matches!(values, Kind::Free) => {
                let (inner, inner_place) = self.open_block(values, &nested, scope);
                if nested.labels.len() > MOST_LABELS {
                    let message = format!("a block may have at most {MOST_LABELS} labels");
                    return self.refuse(nested.header, message, None);
                }
                let labelled = |inner: Json, label: &String| json!({label: [inner]});
                append(
                    &mut object,
                    nested.name,
                    nested.labels.iter().rfold(inner.into(), labelled),
                );
                place.children.push(inner_place);
            }
            Ok(Member::Block(nested)) => {
                let help = format!("write `{} = ...`", nested.name);
                self.refuse(nested.header, format!("`{}` cannot hold blocks", block.name), help);
            }
            Err(error) => self.errors.push(error),
        });
        (object, place)
    }
}

/// Each label is a level of nesting in the document. No driver takes more than two.
const MOST_LABELS: usize = 4;

fn append(object: &mut Object, key: &str, item: Json) {
    match object.entry(key).or_insert_with(|| json!([])) {
        Json::Array(items) => items.push(item),
        single => *single = json!([single.take(), item]),
    }
}

fn convert(kind: Kind, value: &Value) -> Result<Json, String> {
    match (kind, value) {
        (Kind::Text, _) => value.to_text().map(Json::from),
        (Kind::Integer, _) => value.to_integer().map(Json::from),
        (Kind::Flag, _) => value.to_bool().map(Json::from),
        (Kind::Duration, Value::Text(text)) => duration::parse(text).map(Json::from),
        (Kind::Duration, Value::Number(_)) => value.to_integer().map(Json::from),
        (Kind::Duration, _) => Err(value.mismatch("a duration, such as \"30s\"")),
        (Kind::List(item), _) => value.as_list()?.iter().map(|each| convert(*item, each)).collect(),
        (Kind::Map(item), _) => (value.as_map()?.iter())
            .filter(|(_, each)| **each != Value::Null)
            .map(|(key, each)| {
                Ok((key, convert(*item, each).map_err(|why| format!("{key:?}: {why}"))?))
            })
            .collect(),
        // Drivers take a map and a block alike, and a block is a list of maps.
        (Kind::Free, Value::Map(_)) => Ok(json!([value.to_json()])),
        (Kind::Free, _) => Ok(value.to_json()),
        (Kind::Block(_), _) => Err(value.mismatch("a block")),
    }
}
