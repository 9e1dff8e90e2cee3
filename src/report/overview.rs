//! What an audit says besides its findings.

use crate::model::Name;

/// A table, or with no `head` some lines of one cell each.
#[derive(Clone, Debug)]
pub struct Section {
    pub title: &'static str,
    pub head: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

/// One HPA's replica counts.
#[derive(Clone, Debug)]
pub struct Bar {
    pub namespace: Name,
    pub name: Name,
    pub min: i32,
    pub current: i32,
    pub reachable: i32,
    pub max: i32,
    /// What it gets when all the report's HPAs go to their maximum at once.
    pub together: i32,
    /// Why `reachable` is less than `max`.
    pub cause: Option<String>,
    /// What `reachable` leaves out.
    pub caveats: Vec<String>,
}

impl Bar {
    pub fn is_limited(&self) -> bool {
        self.reachable.min(self.together) < self.max
    }
}

impl Section {
    pub fn table<const N: usize>(
        title: &'static str,
        head: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            title,
            head: head.into(),
            rows: rows.into_iter().map(Vec::from).collect(),
        }
    }

    pub fn lines(title: &'static str, lines: impl IntoIterator<Item = String>) -> Self {
        Self {
            title,
            head: Vec::new(),
            rows: lines.into_iter().map(|line| vec![line]).collect(),
        }
    }

    /// As kubectl prints a table.
    pub fn aligned(&self) -> Vec<String> {
        let head = Vec::from_iter(self.head.iter().map(|name| name.to_uppercase()));
        let rows = Vec::from_iter(
            [&head]
                .into_iter()
                .chain(&self.rows)
                .filter(|row| !row.is_empty()),
        );
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths = Vec::from_iter((0..head.len().max(1)).map(width));
        let line = |row: &&Vec<String>| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell:<width$}"));
            Vec::from_iter(cells).join("   ").trim_end().to_owned()
        };
        rows.iter().map(line).collect()
    }
}
