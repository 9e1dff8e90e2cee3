//! A simulation for the terminal: the answer, a table, and a plot of each HPA that falls short.

use super::{Simulation, plot};
use crate::report::Section;
use crate::text::printable;

/// The table has every HPA, and only the worst get a plot.
const MAX_PLOTS: usize = 10;

impl Simulation<'_> {
    pub fn text(&self) -> String {
        let mut lines = vec![self.headline(), String::new()];
        lines.extend(self.table().aligned());
        let rows = self.rows.iter();
        let mut shown = rows.filter(|it| {
            it.outcome.limit.is_some() || it.service.broken.is_some() || self.rows.len() == 1
        });
        for row in shown.by_ref().take(MAX_PLOTS) {
            lines.extend([
                String::new(),
                format!("{} {}.", row.service.title(), row.verdict()),
            ]);
            let plot = plot::in_characters(&row.outcome, self.span(row));
            lines.extend(plot.iter().map(|line| format!("  {line}")));
            for (index, fix) in row.fixes.iter().enumerate() {
                lines.push(format!(
                    "  {}: {}",
                    if index == 0 { "Fix" } else { "Or" },
                    fix.text
                ));
                lines.extend(row.instruction(fix).map(|line| format!("    {line}")));
            }
        }
        if let more @ 1.. = shown.count() {
            lines.extend([
                String::new(),
                format!("For the plots and fixes of {more} more, use -o html."),
            ]);
        }
        let sections = [
            self.capacity_lines(),
            Section::lines("Assumptions", self.assumptions()),
            Section::lines("Notes", self.notes.clone()),
        ];
        for section in sections.iter().filter(|it| !it.rows.is_empty()) {
            lines.extend([String::new(), format!("{}:", section.title)]);
            lines.extend(
                section
                    .rows
                    .iter()
                    .flatten()
                    .map(|line| format!("  {line}")),
            );
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }
}
