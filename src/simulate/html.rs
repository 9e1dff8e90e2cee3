//! A simulation as one page, with a plot for each HPA. It has no script, and loads nothing.

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Row, Simulation, plot, times};
use crate::report::{STYLE, Section, section_as_html};
use crate::text::printable;

impl Simulation<'_> {
    pub fn html(&self) -> Result<String> {
        let articles = self.rows.iter().map(|row| self.article(row));
        let articles = articles.collect::<Result<Vec<_>>>()?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "hpa-guard simulation" }
                    style { (PreEscaped(STYLE)) (PreEscaped(include_str!("plot.css"))) }
                }
                body {
                    h1 { "hpa-guard simulation" }
                    p { (printable(&self.headline())) }
                    div.tiles {
                        div.deny[self.short() > 0] { b { (self.short()) } "too slow or too small" }
                        div { b { (self.rows.len() - self.short()) } "in time" }
                        div { b { (times(self.capacity.largest_factor)) } "largest load for all" }
                    }
                    (section_as_html(&self.table()))
                    (section_as_html(&self.capacity_lines()))
                    h2 { "Each HPA, the worst first" }
                    @for article in articles { (article) }
                    (section_as_html(&Section::lines("Assumptions", self.assumptions())))
                    (section_as_html(&Section::lines("Notes", self.notes.clone())))
                }
            }
        };
        Ok(page.into_string() + "\n")
    }

    fn article(&self, row: &Row) -> Result<Markup> {
        let (title, verdict) = (printable(&row.service.title()), printable(&row.verdict()));
        Ok(html! {
            article.deny[row.outcome.limit.is_some()] {
                p { b { (title) } " " (verdict) "." }
                figure role="img" aria-label={ "Needed and ready pods of " (title) " over time" } {
                    (PreEscaped(plot::as_svg(row, self.span(row))?))
                }
                p.legend.quiet {
                    span { i.needed {} "needed" } span { i.ready {} "ready" }
                    @if row.present.is_some() { span { i.present {} "ready without --set" } }
                }
                @for (index, fix) in row.fixes.iter().enumerate() {
                    p { (if index == 0 { "Fix: " } else { "Or: " }) (printable(&fix.text)) "." }
                    @if let Some(line) = row.instruction(fix) { pre.command { (printable(&line)) } }
                }
            }
        })
    }
}
