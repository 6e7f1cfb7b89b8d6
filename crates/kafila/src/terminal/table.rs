//! Columns, and `Name = value` lists, laid out as Nomad's are so that `awk` and `grep` carry over.

use super::{Text, Tone, line, text::render};

/// A row of a [`Table`], from anything that can be displayed.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { [$($crate::terminal::Text::from($cell)),+] };
}
pub(crate) use row;

pub struct Table<const COLUMNS: usize>(Vec<[Text; COLUMNS]>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(titles: [&str; COLUMNS], rows: impl IntoIterator<Item = [Text; COLUMNS]>) -> Self {
        let titles = titles.map(|title| Tone::Bold.of(title));
        Self([titles].into_iter().chain(rows).collect())
    }

    pub fn print(&self) {
        align(&self.0, "  ").iter().for_each(|parts| line(parts));
    }

    /// Under a heading, unless there are no rows.
    pub fn print_under(&self, heading: &str) {
        if self.0.len() > 1 {
            super::heading(heading);
            self.print();
        }
    }
}

/// For use inside an error.
impl<const COLUMNS: usize> std::fmt::Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lines = align(&self.0, "  ");
        lines.iter().try_for_each(|parts| writeln!(f, "{}", render(parts, false).trim_end()))
    }
}

#[derive(Default)]
pub struct Fields(Vec<[Text; 2]>);

impl Fields {
    /// An empty value is left out.
    pub fn with(mut self, name: &str, value: impl Into<Text>) -> Self {
        let value = value.into();
        if value.width() > 0 {
            self.0.push([name.into(), value]);
        }
        self
    }

    pub fn with_some(self, name: &str, value: Option<impl Into<Text>>) -> Self {
        value.into_iter().fold(self, |fields, value| fields.with(name, value))
    }

    pub fn print(&self) {
        align(&self.0, " = ").iter().for_each(|parts| line(parts));
    }
}

fn align<const COLUMNS: usize>(rows: &[[Text; COLUMNS]], gap: &str) -> Vec<Vec<Text>> {
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let lay_out = |row: &[Text; COLUMNS]| {
        let padded = row.iter().zip(widths).flat_map(|(cell, width)| {
            [cell.clone(), format!("{}{gap}", " ".repeat(width - cell.width())).into()]
        });
        padded.take(2 * COLUMNS - 1).collect()
    };
    rows.iter().map(lay_out).collect()
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn columns_line_up_after_escaping() {
        let table = Table::new(["ID", "Note"], [row!["a\tb", 1], row!["é", ""]]);
        assert_eq!(table.to_string(), "ID    Note\na\\tb  1\né\n");
    }
}
