//! Finds the first of a gateway's routes that matches a host, without trying each.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use kafila_routes::HostPattern;

pub struct Hosts<T> {
    routes: Vec<T>,
    exact: Index,
    suffixes: Index,
    prefixes: Index,
    any: Option<usize>,
}

/// The position of the first route for each text.
#[derive(Default)]
struct Index {
    positions: HashMap<String, usize>,
    lengths: BTreeSet<usize>,
}

impl<T> Hosts<T> {
    pub fn new<'a>(patterns: impl Iterator<Item = (&'a HostPattern, T)>) -> Self {
        let (routes, exact, suffixes, prefixes, any) = Default::default();
        let mut hosts = Self { routes, exact, suffixes, prefixes, any };
        for (position, (pattern, route)) in patterns.enumerate() {
            hosts.routes.push(route);
            match pattern {
                HostPattern::Exact(text) => hosts.exact.add(text, position),
                HostPattern::Suffix(text) => hosts.suffixes.add(text, position),
                HostPattern::Prefix(text) => hosts.prefixes.add(text, position),
                HostPattern::Any => hosts.any = hosts.any.or(Some(position)),
            }
        }
        hosts
    }

    pub fn find(&self, authority: &str) -> Option<&T> {
        let mut host = Cow::from(HostPattern::bare_host(authority));
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            host.to_mut().make_ascii_lowercase();
        }
        // A wildcard stands for at least one character.
        let shorter = ..host.len();
        let suffixes = self.suffixes.lengths.range(shorter);
        let prefixes = self.prefixes.lengths.range(shorter);
        let first = suffixes
            .filter_map(|length| self.suffixes.positions.get(host.get(host.len() - length..)?))
            .chain(prefixes.filter_map(|length| self.prefixes.positions.get(host.get(..*length)?)))
            .chain(self.exact.positions.get(&*host))
            .chain(&self.any)
            .min();
        self.routes.get(*first?)
    }
}

impl Index {
    fn add(&mut self, text: &str, position: usize) {
        self.positions.entry(text.to_ascii_lowercase()).or_insert(position);
        self.lengths.insert(text.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_trying_each_pattern_in_turn() {
        let mut patterns =
            ["a.example", "*.example", "*.b.example", "a.ingress.*", "a.*", "*", "a.example"]
                .map(HostPattern::parse);
        let hosts = [
            "a.example",
            "A.Example.:80",
            "a.b.example",
            ".example",
            "a.ingress.consul",
            "a.ingress",
            "a.",
            "other",
            "",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            random.shuffle(&mut patterns);
            let patterns = &patterns[..random.usize(..=patterns.len())];
            let index = Hosts::new(patterns.iter().zip(0..));
            for host in hosts {
                let first = patterns.iter().position(|pattern| pattern.matches(host));
                assert_eq!(index.find(host).copied(), first, "{host} in {patterns:?}");
            }
        }
    }
}
