//! Version requirements such as `>= 1.2, < 2` and `~> 1.2`.

use semver::Prerelease;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A pre-release satisfies only a requirement that names a pre-release of the same version.
    Version,
    /// Pre-releases are ordered like any version, and there is no `~>`.
    Semver,
}

struct Version {
    numbers: Vec<u64>,
    pre: Prerelease,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, pre) = text.split_at(end);
        Some(Self {
            numbers: numbers.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?,
            pre: Prerelease::new(pre.strip_prefix('-').unwrap_or(pre)).ok()?,
        })
    }

    /// The first `length` numbers, with zeros for those left out.
    fn padded(&self, length: usize) -> Vec<u64> {
        self.numbers.iter().copied().chain(std::iter::repeat(0)).take(length).collect()
    }
}

/// Text that is no version, or no requirement, satisfies nothing.
pub fn satisfies(version: &str, requirements: &str, dialect: Dialect) -> bool {
    Version::parse(version).is_some_and(|version| {
        requirements.split(',').all(|it| meets(&version, it.trim(), dialect) == Some(true))
    })
}

fn meets(version: &Version, requirement: &str, dialect: Dialect) -> Option<bool> {
    let (operator, bound) = requirement.split_at(requirement.find(|c| !"<>=!~".contains(c))?);
    let bound = Version::parse(bound)?;
    let length = version.numbers.len().max(bound.numbers.len());
    let by_numbers = version.padded(length).cmp(&bound.padded(length));
    let order = by_numbers.then_with(|| version.pre.cmp(&bound.pre));
    let comparable = dialect == Dialect::Semver
        || version.pre.is_empty()
        || (!bound.pre.is_empty() && by_numbers.is_eq());
    Some(match operator {
        "" | "=" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => comparable && order.is_lt(),
        "<=" => comparable && order.is_le(),
        ">" => comparable && order.is_gt(),
        ">=" => comparable && order.is_ge(),
        "~>" if dialect == Dialect::Version => {
            let fixed = bound.numbers.len() - 1;
            comparable && order.is_ge() && version.padded(fixed) == bound.padded(fixed)
        }
        _ => return None,
    })
}
