//! Run-time `${name}` in a job's text.

/// Replaces each `${name}` that `lookup` knows and leaves the others as they are. `$${` stands for
/// a literal `${`. What is substituted is never scanned again.
pub fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        rest = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        // Stopping at `$` keeps a text of many unclosed `${` linear.
        let (name, tail) = after.split_at(after.find(['}', '$']).unwrap_or(after.len()));
        match tail.strip_prefix('}').and_then(|tail| Some((lookup(name)?, tail))) {
            Some((value, tail)) => {
                expanded.push_str(&value);
                rest = tail;
            }
            None => expanded.push_str("${"),
        }
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn expands_known_names_once_and_keeps_the_rest() {
        let lookup = |name: &str| (name == "a").then(|| "${a}!".to_owned());
        for (text, expected) in [
            ("x${a}y${a}", "x${a}!y${a}!"),
            ("${b} $a ${", "${b} $a ${"),
            ("$${a}", "${a}"),
            ("${b:-${a}}", "${b:-${a}!}"),
        ] {
            assert_eq!(expand(text, lookup), expected, "{text}");
        }
    }
}
