use serde::{Deserialize, Serialize};

/// Where a group may and should run: the rules of its job, its own, and its tasks'.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub constraints: Vec<Constraint>,
    pub distinct: Vec<Distinct>,
    pub affinities: Vec<Affinity>,
    pub spreads: Vec<Spread>,
}

/// A test of a node. Either side is literal text, or one `${...}` that the node resolves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub attribute: String,
    pub operator: Operator,
    pub value: String,
}

impl std::fmt::Display for Constraint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.attribute, self.operator.name())?;
        if self.value.is_empty() { Ok(()) } else { write!(f, " {}", self.value) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Regexp,
    SetContainsAll,
    SetContainsAny,
    Version,
    Semver,
    IsSet,
    IsNotSet,
}

impl Operator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Regexp => "regexp",
            Self::SetContainsAll => "set_contains",
            Self::SetContainsAny => "set_contains_any",
            Self::Version => "version",
            Self::Semver => "semver",
            Self::IsSet => "is_set",
            Self::IsNotSet => "is_not_set",
        }
    }
}

/// `distinct_hosts` and `distinct_property`: at most `limit` allocations share a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distinct {
    /// `None` is the node itself.
    pub attribute: Option<String>,
    pub limit: u32,
    pub among: Among,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Among {
    Job,
    Group,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affinity {
    pub test: Constraint,
    /// From -100 to 100.
    pub weight: i8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub attribute: String,
    pub weight: u8,
    /// Percentages by value. Empty spreads evenly.
    pub targets: Vec<(String, u8)>,
}
