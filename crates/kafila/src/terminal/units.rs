//! Times, sizes, counts and IDs as people read them.

use std::{fmt::Display, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use kafila_model::between;

/// In local time.
pub fn date(at: Timestamp) -> String {
    at.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

pub fn ago(at: Timestamp) -> String {
    // Another machine's clock may be ahead of ours.
    let elapsed = between(at, Timestamp::now());
    format!("{} ago", span(elapsed))
}

/// The two largest units.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60) {
        (0, 0, 0, seconds) => format!("{seconds}s"),
        (0, 0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (0, hours, minutes, _) => format!("{hours}h{minutes}m"),
        (days, hours, ..) => format!("{days}d{hours}h"),
    }
}

pub fn bytes(count: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let Some((shift, unit)) = units.into_iter().find(|(shift, _)| count >> shift > 0) else {
        return format!("{count} B");
    };
    let amount = format!("{:.1}", count as f64 / (1_u64 << shift) as f64);
    format!("{} {unit}", amount.trim_end_matches(".0"))
}

pub fn mebibytes(count: u64) -> String {
    bytes(count.saturating_mul(1 << 20))
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// A UUID, cut to its first eight digits unless it is wanted in full.
pub fn id(id: impl Display, in_full: bool) -> String {
    id.to_string().chars().take(if in_full { usize::MAX } else { 8 }).collect()
}

/// A word that a shell reads back as `text`.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_to_what_matters() {
        let spans = [0, 59, 61, 3660, 90_000].map(|seconds| span(Duration::from_secs(seconds)));
        assert_eq!(spans, ["0s", "59s", "1m1s", "1h1m", "1d1h"]);
        assert_eq!([0, 1536, 100 << 20].map(bytes), ["0 B", "1.5 KiB", "100 MiB"]);
    }

    #[test]
    fn quotes_only_what_a_shell_would_read_into() {
        assert_eq!(["a/b.hcl", "", "it's $x"].map(shell_word), ["a/b.hcl", "''", r"'it'\''s $x'"]);
    }
}
