//! An app's own words, quoted in a message.

/// Fit to be shown in a terminal.
pub fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    text.replace(|c: char| c.is_control() && c != '\n', " ").trim().to_owned()
}
