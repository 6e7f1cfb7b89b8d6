//! The operators of `constraint` and `affinity`.

use std::{cell::OnceCell, cmp::Ordering};

use kafila_model::{Constraint, NodeInfo, Operator, Refusal};
use regex::Regex;

use super::version::{self, Dialect};

pub struct Test<'a> {
    constraint: &'a Constraint,
    /// A pattern that is the same for every node is compiled once.
    pattern: OnceCell<Option<Regex>>,
}

impl<'a> Test<'a> {
    pub fn new(constraint: &'a Constraint) -> Self {
        Self { constraint, pattern: OnceCell::new() }
    }

    pub fn check(&self, node: &NodeInfo) -> Result<(), Refusal> {
        if self.holds(node) {
            return Ok(());
        }
        let found = resolve(&self.constraint.attribute, node).into_iter().collect();
        Err(Refusal::Constraint { constraint: self.constraint.clone(), found })
    }

    pub fn holds(&self, node: &NodeInfo) -> bool {
        let Constraint { attribute, operator, value } = self.constraint;
        let (left, right) = (resolve(attribute, node), resolve(value, node));
        match (operator, left.as_deref(), right.as_deref()) {
            (Operator::IsSet, left, _) => left.is_some(),
            (Operator::IsNotSet, left, _) => left.is_none(),
            (Operator::NotEqual, left, right) => left != right,
            (_, None, _) | (_, _, None) => false,
            (Operator::Equal, left, right) => left == right,
            (Operator::Less, Some(left), Some(right)) => order(left, right).is_lt(),
            (Operator::LessOrEqual, Some(left), Some(right)) => order(left, right).is_le(),
            (Operator::Greater, Some(left), Some(right)) => order(left, right).is_gt(),
            (Operator::GreaterOrEqual, Some(left), Some(right)) => order(left, right).is_ge(),
            (Operator::Regexp, Some(left), Some(right)) if right == value => {
                let pattern = self.pattern.get_or_init(|| Regex::new(right).ok());
                pattern.as_ref().is_some_and(|pattern| pattern.is_match(left))
            }
            (Operator::Regexp, Some(left), Some(right)) => {
                Regex::new(right).is_ok_and(|pattern| pattern.is_match(left))
            }
            (Operator::SetContainsAll, Some(left), Some(right)) => {
                members(right).all(|wanted| members(left).any(|member| member == wanted))
            }
            (Operator::SetContainsAny, Some(left), Some(right)) => {
                members(right).any(|wanted| members(left).any(|member| member == wanted))
            }
            (Operator::Version, Some(left), Some(right)) => {
                version::satisfies(left, right, Dialect::Version)
            }
            (Operator::Semver, Some(left), Some(right)) => {
                version::satisfies(left, right, Dialect::Semver)
            }
        }
    }
}

/// Literal text as it is, and `${name}` as the node has it.
pub fn resolve(text: &str, node: &NodeInfo) -> Option<String> {
    match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => node.variable(name),
        None => Some(text.to_owned()),
    }
}

/// As integers if both are, else as decimals if both are, else as text.
fn order(left: &str, right: &str) -> Ordering {
    fn by<T: std::str::FromStr + PartialOrd>(left: &str, right: &str) -> Option<Ordering> {
        left.parse::<T>().ok()?.partial_cmp(&right.parse().ok()?)
    }
    by::<i64>(left, right).or_else(|| by::<f64>(left, right)).unwrap_or_else(|| left.cmp(right))
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}
