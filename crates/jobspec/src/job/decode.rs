//! From blocks to the JSON that their schema describes, noting where everything was written.

use hcl_edit::{Span as _, structure::Attribute};
use kafila_spec::{
    Document,
    schema::{Field, Kind, Role, Schema},
};
use serde_json::{Value as Json, json};

use super::{
    body::{Member, Nested, members},
    convert::convert,
    place::Place,
    vocabulary::{SHORTHANDS, extras, help_with_unknown, written},
};
use crate::{
    Diagnostics,
    diagnostics::Span,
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

    /// A `task` that is written straight in the job gets a group of its own, ahead of the others.
    pub fn job(&mut self, block: &Nested) -> (Json, Place) {
        let (mut job, mut place) = self.block(Document::SCHEMA, block, Scope::default());
        let mut groups = Vec::new();
        if let Some(Json::Array(tasks)) = job.remove("Tasks") {
            groups.extend(
                tasks.into_iter().map(|task| json!({"Name": task["Name"], "Tasks": [task]})),
            );
            place.wrap("task", "group");
        }
        if let Some(Json::Array(written)) = job.remove("TaskGroups") {
            groups.extend(written);
        }
        job.insert("TaskGroups".into(), groups.into());
        let mut job = job.into();
        hand_down_vault(&mut job, "TaskGroups");
        for group in job["TaskGroups"].as_array_mut().into_iter().flatten() {
            hand_down_vault(group, "Tasks");
        }
        (job, place)
    }

    fn block(&mut self, schema: &Schema, block: &Nested, scope: Scope) -> (Object, Place) {
        let fields: Vec<_> = schema.fields.iter().copied().chain(extras(block.name)).collect();
        let fields = fields.as_slice();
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
            | Kind::Map(&Kind::Block(schema)) => self.block(schema, block, scope),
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

/// Moves a block's `vault` to each of its children that has none.
fn hand_down_vault(block: &mut Json, children: &str) {
    let Some(vault) = block.as_object_mut().and_then(|block| block.remove("Vault")) else { return };
    let children = block[children].as_array_mut().into_iter().flatten();
    children
        .filter(|child| child["Vault"].is_null())
        .for_each(|child| child["Vault"] = vault.clone());
}

fn append(object: &mut Object, key: &str, item: Json) {
    match object.entry(key).or_insert_with(|| json!([])) {
        Json::Array(items) => items.push(item),
        single => *single = json!([single.take(), item]),
    }
}
