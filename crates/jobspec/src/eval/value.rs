use std::collections::BTreeMap;

use serde_json::Value as Json;

pub(crate) type Map = BTreeMap<String, Value>;

/// Up to here, a float holds every whole number exactly.
pub(crate) const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

/// Lists and tuples are one kind of value here, as are maps and objects.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// Always finite.
    Number(f64),
    Text(String),
    List(Vec<Value>),
    /// Sorted, with no value twice.
    Set(Vec<Value>),
    Map(Map),
}

impl Value {
    pub fn number(number: f64) -> Result<Self, String> {
        // Adding zero turns -0 into 0.
        let finite = number.is_finite().then_some(Self::Number(number + 0.0));
        finite.ok_or_else(|| "the result is not a finite number".into())
    }

    pub fn set(mut items: Vec<Self>) -> Self {
        items.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        items.dedup();
        Self::Set(items)
    }

    /// "expected a list, found the string "a"".
    pub fn mismatch(&self, expected: &str) -> String {
        let found = match self {
            Self::Null => "null".into(),
            Self::Bool(flag) => format!("`{flag}`"),
            Self::Number(number) => format!("the number {number}"),
            Self::Text(text) if text.len() <= 60 => format!("the string {text:?}"),
            Self::Text(_) => "a string".into(),
            Self::List(_) => "a list".into(),
            Self::Set(_) => "a set".into(),
            Self::Map(_) => "a map".into(),
        };
        format!("expected {expected}, found {found}")
    }

    pub fn to_text(&self) -> Result<String, String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Number(number) => Ok(number.to_string()),
            Self::Bool(flag) => Ok(flag.to_string()),
            other => Err(other.mismatch("a string")),
        }
    }

    pub fn to_number(&self) -> Result<f64, String> {
        let number = match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        };
        number.ok_or_else(|| self.mismatch("a number"))
    }

    pub fn to_integer(&self) -> Result<i64, String> {
        let number = self.to_number()?;
        if number.abs() > LARGEST_EXACT {
            return Err(format!("{number:e} is too large"));
        }
        (number.fract() == 0.0)
            .then_some(number as i64)
            .ok_or_else(|| self.mismatch("a whole number"))
    }

    pub fn to_bool(&self) -> Result<bool, String> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            Self::Text(text) if text == "true" || text == "1" => Ok(true),
            Self::Text(text) if text == "false" || text == "0" => Ok(false),
            other => Err(other.mismatch("true or false")),
        }
    }

    pub fn as_list(&self) -> Result<&[Self], String> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            other => Err(other.mismatch("a list")),
        }
    }

    pub fn as_map(&self) -> Result<&Map, String> {
        match self {
            Self::Map(map) => Ok(map),
            other => Err(other.mismatch("a map")),
        }
    }

    /// The keys and values that a loop goes through.
    pub fn into_entries(self) -> Result<Vec<(Self, Self)>, String> {
        match self {
            Self::List(items) => Ok((0_usize..).map(Self::from).zip(items).collect()),
            Self::Set(items) => Ok(items.into_iter().map(|item| (item.clone(), item)).collect()),
            Self::Map(map) => Ok(map.into_iter().map(|(key, item)| (key.into(), item)).collect()),
            other => Err(other.mismatch("a list, a set or a map")),
        }
    }

    /// Roughly the bytes that the value takes, and how deeply it nests.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), (more, inner): (usize, usize)| {
            (bytes + more, depth.max(inner + 1))
        };
        let own = (size_of::<Self>(), 0);
        match self {
            Self::Text(text) => (own.0 + text.len(), 0),
            Self::List(items) | Self::Set(items) => items.iter().map(Self::measure).fold(own, add),
            Self::Map(map) => map.iter().fold(own, |(bytes, depth), (key, item)| {
                add((bytes + size_of::<String>() + key.len(), depth), item.measure())
            }),
            _ => own,
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(number) => self.to_integer().map_or_else(|_| (*number).into(), Json::from),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) | Self::Set(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => map.iter().map(|(key, item)| (key, item.to_json())).collect(),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => number.as_f64().map_or(Self::Null, Self::Number),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => items.into_iter().collect(),
            Json::Object(map) => Self::Map(map.into_iter().map(|(k, v)| (k, v.into())).collect()),
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
