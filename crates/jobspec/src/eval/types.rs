//! Types, as a variable declares them and `convert` takes them.

use std::collections::BTreeMap;

use hcl_edit::{
    Span as _,
    expr::{Expression, ObjectKey},
};
use kafila_spec::nearest;

use super::{LARGEST_EXACT, Outcome, Value};
use crate::Source;

pub(crate) enum Type {
    Any,
    Text,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    pub fn parse(source: &Source, expression: &Expression) -> Outcome<Self> {
        let inner = |expression| Self::parse(source, expression);
        let (name, arguments) = match expression {
            Expression::Variable(name) => (name.as_str(), Vec::new()),
            Expression::FuncCall(call) => (call.name.name.as_str(), call.args.iter().collect()),
            _ => ("", Vec::new()),
        };
        match (name, arguments.as_slice()) {
            ("any", []) => Ok(Self::Any),
            ("string", []) => Ok(Self::Text),
            ("number", []) => Ok(Self::Number),
            ("bool", []) => Ok(Self::Bool),
            ("list", [item]) => Ok(Self::List(inner(item)?.into())),
            ("set", [item]) => Ok(Self::Set(inner(item)?.into())),
            ("map", [item]) => Ok(Self::Map(inner(item)?.into())),
            ("tuple", [Expression::Array(items)]) => {
                items.iter().map(inner).collect::<Outcome<_>>().map(Self::Tuple)
            }
            ("object", [Expression::Object(members)]) => (members.iter())
                .map(|(key, member)| match key {
                    ObjectKey::Ident(name) => Ok((name.as_str().into(), inner(member.expr())?)),
                    _ => Err(source.error(key.span(), "a member's name is written without quotes")),
                })
                .collect::<Outcome<_>>()
                .map(Self::Object),
            _ => {
                let help = match nearest(name, ["string", "number", "bool"]) {
                    Some(likely) => format!("did you mean `{likely}`?"),
                    None => "write string, number, bool, any, list(T), set(T), map(T), \
                             tuple([T]) or object({name = T}), without quotes"
                        .into(),
                };
                Err(source.error(expression.span(), "this is not a type").help(help))
            }
        }
    }

    /// The type of a variable that declares only a default.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::Text(_) => Self::Text,
            Value::List(_) => Self::List(Self::Any.into()),
            Value::Set(_) => Self::Set(Self::Any.into()),
            Value::Map(_) => Self::Map(Self::Any.into()),
        }
    }

    /// Whether a value on the command line is taken as it is, not as an expression.
    pub fn is_literal(&self) -> bool {
        matches!(self, Self::Any | Self::Text | Self::Number | Self::Bool)
    }

    /// How a value of the type is written. `nth` tells the items of a collection apart.
    pub fn example(&self, nth: usize) -> String {
        let all = |parts: Vec<String>| parts.join(",");
        match self {
            Self::Any | Self::Text => ["\"a\"", "\"b\""][nth % 2].into(),
            Self::Number => (nth + 1).to_string(),
            Self::Bool => (nth == 0).to_string(),
            // Two of each at every level would double with the depth.
            Self::List(of) | Self::Set(of) if !of.is_literal() => format!("[{}]", of.example(0)),
            Self::List(of) | Self::Set(of) => format!("[{},{}]", of.example(0), of.example(1)),
            Self::Map(of) => format!("{{key={}}}", of.example(0)),
            Self::Tuple(types) => {
                format!(
                    "[{}]",
                    all(types.iter().enumerate().map(|(n, of)| of.example(n)).collect())
                )
            }
            Self::Object(members) => {
                let members = members.iter().map(|(key, of)| format!("{key}={}", of.example(0)));
                format!("{{{}}}", all(members.collect()))
            }
        }
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let member = |key: &String, of: &Self, value| {
            Ok((key.clone(), of.convert(value).map_err(|reason| format!("{key:?}: {reason}"))?))
        };
        let items = |of: &Self| value.as_list()?.iter().map(|item| of.convert(item)).collect();
        match self {
            _ if *value == Value::Null => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::Text => value.to_text().map(Value::Text),
            Self::Number => match value.to_number()? {
                // Text keeps digits that a float would lose.
                number if number.abs() > LARGEST_EXACT => Ok(value.clone()),
                number => Value::number(number),
            },
            Self::Bool => value.to_bool().map(Value::Bool),
            Self::List(of) => Result::map(items(of), Value::List),
            Self::Set(of) => items(of).map(Value::set),
            Self::Map(of) => (value.as_map()?.iter())
                .map(|(key, value)| member(key, of, value))
                .collect::<Result<_, String>>()
                .map(Value::Map),
            Self::Tuple(types) => match value.as_list()? {
                items if items.len() == types.len() => {
                    types.iter().zip(items).map(|(of, item)| of.convert(item)).collect()
                }
                items => Err(format!("expected {} items, found {}", types.len(), items.len())),
            },
            Self::Object(members) => {
                let map = value.as_map()?;
                let required = |key| map.get(key).ok_or_else(|| format!("{key:?} is required"));
                let members = members.iter().map(|(key, of)| member(key, of, required(key)?));
                members.collect::<Result<_, String>>().map(Value::Map)
            }
        }
    }
}
