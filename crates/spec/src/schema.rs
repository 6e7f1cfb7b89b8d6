//! What a job's blocks are called and what they hold, in JSON and in HCL.
//!
//! [`blocks!`] declares each block once, and from that come its struct, its JSON form and its
//! [`Schema`], so the two languages cannot drift apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de};
use serde_json::Value;

use crate::nearest;

#[derive(Debug)]
pub struct Schema {
    pub fields: &'static [Field],
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub json: &'static str,
    pub hcl: &'static str,
    pub kind: Kind,
    pub role: Role,
    /// What a block that is written without this attribute gets, as HCL text.
    pub preset: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An attribute, or a block if its kind says so.
    Member,
    Label,
    /// A member that also takes its block's label when it is not written.
    LabelOrMember,
    /// A member whose values may be written as attributes: `regexp = "x"` is short for
    /// `operator = "regexp"` and `value = "x"`.
    Operator,
    JsonOnly,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Text,
    Integer,
    Flag,
    Duration,
    /// Whatever a driver or a proxy makes of it.
    Free,
    List(&'static Kind),
    Map(&'static Kind),
    Block(&'static Schema),
}

impl Field {
    pub(crate) const fn new(hcl: &'static str, json: &'static str, kind: Kind) -> Self {
        Self { json, hcl, kind, role: Role::Member, preset: None }
    }

    pub(crate) const fn hcl(self, hcl: &'static str) -> Self {
        Self { hcl, ..self }
    }

    pub(crate) const fn preset(self, text: &'static str) -> Self {
        Self { preset: Some(text), ..self }
    }

    pub(crate) const fn label(self) -> Self {
        Self { role: Role::Label, ..self }
    }

    pub(crate) const fn or_label(self) -> Self {
        Self { role: Role::LabelOrMember, ..self }
    }

    pub(crate) const fn operator(self) -> Self {
        Self { role: Role::Operator, ..self }
    }

    pub(crate) const fn json_only(self) -> Self {
        Self { role: Role::JsonOnly, ..self }
    }
}

/// A type that a field can have.
pub trait Shape {
    const KIND: Kind;

    /// Whether it asks for anything. Clients send zero values for what the user left out.
    fn is_set(&self) -> bool;
}

/// A duration as Nomad sends it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nanos(pub i64);

macro_rules! scalars {
    ($($type:ty => $kind:ident),*) => {$(
        impl Shape for $type {
            const KIND: Kind = Kind::$kind;
            fn is_set(&self) -> bool {
                *self != <$type>::default()
            }
        }
    )*};
}

scalars!(String => Text, i64 => Integer, u64 => Integer, bool => Flag, Nanos => Duration);

impl Shape for Value {
    const KIND: Kind = Kind::Free;
    fn is_set(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Number(number) => number.as_i64() != Some(0),
            Self::String(text) => !text.is_empty(),
            Self::Array(items) => !items.is_empty(),
            Self::Object(members) => !members.is_empty(),
        }
    }
}

impl<T: Shape> Shape for Option<T> {
    const KIND: Kind = T::KIND;
    fn is_set(&self) -> bool {
        self.as_ref().is_some_and(T::is_set)
    }
}

impl<T: Shape> Shape for Vec<T> {
    const KIND: Kind = Kind::List(&T::KIND);
    fn is_set(&self) -> bool {
        !self.is_empty()
    }
}

impl<T: Shape> Shape for BTreeMap<String, T> {
    const KIND: Kind = Kind::Map(&T::KIND);
    fn is_set(&self) -> bool {
        !self.is_empty()
    }
}

/// Nomad writes an empty list or map as null.
pub(crate) fn unless_empty<T: Shape>(value: &T) -> Option<&T> {
    (!matches!(T::KIND, Kind::List(_) | Kind::Map(_)) || value.is_set()).then_some(value)
}

impl Schema {
    /// A member from a newer Nomad is harmless while it is empty, and must not be lost otherwise.
    pub(crate) fn allow_unknown<E: de::Error>(&self, key: &str, value: &Value) -> Result<(), E> {
        if !value.is_set() {
            return Ok(());
        }
        Err(E::custom(match nearest(key, self.fields.iter().map(|field| field.json)) {
            Some(known) => format!("unknown field {key:?} (did you mean {known:?}?)"),
            None => format!("unknown field {key:?}"),
        }))
    }
}

/// Each field is `name: Type = "JsonName"`, then any of [`Field`]'s modifiers. Its name in HCL is
/// its name in Rust unless `.hcl(..)` gives another. As in Nomad, JSON names match in any case,
/// and null is the same as absent.
macro_rules! blocks {
    ($($(#[$doc:meta])* $block:ident {
        $($field:ident: $type:ty = $json:literal $(.$modifier:ident($($argument:expr)?))*,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $block {
            $(pub $field: $type,)*
        }

        impl $block {
            pub const SCHEMA: &$crate::schema::Schema = &$crate::schema::Schema {
                fields: &[$(
                    $crate::schema::Field::new(
                        stringify!($field),
                        $json,
                        <$type as $crate::schema::Shape>::KIND,
                    )$(.$modifier($($argument)?))*
                ),*],
            };
        }

        impl $crate::schema::Shape for $block {
            const KIND: $crate::schema::Kind = $crate::schema::Kind::Block(Self::SCHEMA);
            fn is_set(&self) -> bool {
                true
            }
        }

        impl serde::Serialize for $block {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;
                let mut map = serializer.serialize_map(Some(Self::SCHEMA.fields.len()))?;
                $(map.serialize_entry($json, &$crate::schema::unless_empty(&self.$field))?;)*
                map.end()
            }
        }

        impl<'de> serde::Deserialize<'de> for $block {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                struct Members;

                impl<'de> serde::de::Visitor<'de> for Members {
                    type Value = $block;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<A>(self, mut map: A) -> Result<$block, A::Error>
                    where
                        A: serde::de::MapAccess<'de>,
                    {
                        let mut block = $block::default();
                        while let Some(key) = map.next_key::<String>()? {
                            $(if key.eq_ignore_ascii_case($json) {
                                block.$field = map.next_value::<Option<_>>()?.unwrap_or_default();
                                continue;
                            })*
                            $block::SCHEMA.allow_unknown(&key, &map.next_value()?)?;
                        }
                        Ok(block)
                    }
                }

                input.deserialize_map(Members)
            }
        }
    )*};
}

pub(crate) use blocks;
