//! A request's query string. Handlers take out what they honour, and the rest is refused.

use std::{fmt::Display, str::FromStr};

use axum::extract::Query;
use http::Uri;

use crate::error::{ApiError, Result};

#[derive(Hash)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn of(uri: &Uri) -> Result<Self> {
        let Query(pairs) = Query::try_from_uri(uri).map_err(ApiError::invalid)?;
        Ok(Self(pairs))
    }

    pub fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(key, _)| key == name).map(|(_, value)| value).collect()
    }

    /// As in Nomad and Consul, the first value counts, and an empty one is none.
    pub fn text(&mut self, name: &str) -> Option<String> {
        self.all(name).into_iter().next().filter(|value| !value.is_empty())
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |value: String| {
            let invalid = |error| ApiError::invalid(format!("invalid {name} {value:?}: {error}"));
            value.parse().map_err(invalid)
        };
        self.text(name).map(parse).transpose()
    }

    /// True also when given with no value.
    pub fn flag(&mut self, name: &str) -> Result<bool> {
        match self.all(name).first().map(|value| value.to_ascii_lowercase()).as_deref() {
            Some("" | "1" | "t" | "true") => Ok(true),
            None | Some("0" | "f" | "false") => Ok(false),
            Some(other) => Err(ApiError::invalid(format!(
                "invalid {name} {other:?}: it must be true or false"
            ))),
        }
    }

    /// For a parameter that picks one of several scopes, of which there is only one.
    pub fn only(&mut self, name: &str, accepted: &[&str]) -> Result<()> {
        match (self.text(name), accepted.first()) {
            (Some(value), Some(ours)) if !accepted.contains(&value.as_str()) => {
                Err(ApiError::invalid(format!(
                    "there is no {name} {value:?}: this cluster has {ours:?}"
                )))
            }
            _ => Ok(()),
        }
    }

    pub fn refuse_rest(&self) -> Result<()> {
        match self.0.first() {
            Some((name, _)) => Err(ApiError::invalid(format!(
                "kafila does not support the parameter {name:?} on this endpoint"
            ))),
            None => Ok(()),
        }
    }
}
