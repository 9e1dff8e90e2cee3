//! Needed against ready pods over time, in characters and as SVG.

use plotters::prelude::*;

use super::play::{Outcome, Step};
use super::{Row, Simulation, duration};

const COLUMNS: usize = 60;
const ROWS: i64 = 6;
const SVG_POINTS: usize = 400;
/// `plot.css` finds the lines by these colours, and gives each its own dashes and a colour that
/// suits the page.
const NEEDED: RGBColor = RED;
const READY: RGBColor = BLUE;
const PRESENT: RGBColor = MAGENTA;

impl Simulation<'_> {
    /// How many seconds a plot shows: the whole trace, the time allowed, and a little after the last
    /// change.
    pub(super) fn span(&self, row: &Row) -> i64 {
        let (timing, load) = (&self.request.timing, &self.request.load);
        let outcomes = [&row.outcome].into_iter().chain(&row.present);
        let last = outcomes
            .filter_map(|it| it.steps.last())
            .map(|it| it.seconds)
            .max()
            .unwrap_or(0);
        let trace = load.factors.len() as i64 * timing.sync;
        let seconds = (last + last / 10 + timing.sync)
            .max(trace)
            .max(timing.within);
        if seconds > 60 {
            (seconds + 59) / 60 * 60
        } else {
            seconds
        }
    }
}

/// For each part of the span, the step in it that lacks the most pods.
fn resample(outcome: &Outcome, span: i64, parts: usize) -> Vec<Step> {
    let (steps, parts) = (&outcome.steps, parts as i64);
    let worst = |part: i64| {
        let first = steps
            .partition_point(|it| it.seconds * parts <= part * span)
            .saturating_sub(1);
        let end = steps.partition_point(|it| it.seconds * parts < (part + 1) * span);
        let worst = steps
            .get(first..end)
            .and_then(|it| it.iter().max_by_key(|it| it.needed - it.ready));
        worst.copied().unwrap_or_default()
    };
    (0..parts).map(worst).collect()
}

fn highest(outcome: &Outcome) -> i64 {
    outcome
        .steps
        .iter()
        .map(|it| it.needed.max(it.ready))
        .fold(1, i32::max)
        .into()
}

pub(super) fn in_characters(outcome: &Outcome, span: i64) -> Vec<String> {
    let (columns, top) = (resample(outcome, span, COLUMNS), highest(outcome));
    let (rows, width) = (ROWS.min(top), top.to_string().len());
    let height = |pods: i32| (i64::from(pods) * rows + top / 2) / top;
    let mut lines = Vec::new();
    for row in (1..=rows).rev() {
        let cells = columns.iter().map(|step| {
            // Rounding must not hide an overload.
            let needed = height(step.needed).max(1);
            let ready = if step.overloaded {
                height(step.ready).min(needed - 1)
            } else {
                height(step.ready)
            };
            match row {
                _ if row <= ready => '█',
                _ if row <= needed => '░',
                _ => ' ',
            }
        });
        let label = if row == rows {
            top.to_string()
        } else {
            String::new()
        };
        lines.push(
            format!("{label:>width$} │{}", String::from_iter(cells))
                .trim_end()
                .to_owned(),
        );
    }
    lines.push(format!("{:>width$} └{}", 0, "─".repeat(COLUMNS)));
    lines.push(format!(
        "{:width$}  0s{:^50}{:>8}",
        "",
        "█ ready   ░ needed, and not ready",
        duration(span)
    ));
    lines
}

/// It holds no text of the user's.
pub(super) fn as_svg(row: &Row, span: i64) -> anyhow::Result<String> {
    let top = row
        .present
        .iter()
        .map(highest)
        .fold(highest(&row.outcome), i64::max);
    let (unit, name) = match span {
        ..120 => (1.0, "seconds"),
        120..10_800 => (60.0, "minutes"),
        _ => (3600.0, "hours"),
    };
    let line = |outcome: &Outcome, pods: fn(&Step) -> i32| {
        let at = |part: usize| span as f64 * part as f64 / SVG_POINTS as f64 / unit;
        let (mut points, mut part) = (Vec::new(), 0);
        for level in resample(outcome, span, SVG_POINTS).chunk_by(|a, b| pods(a) == pods(b)) {
            points.extend(
                [at(part), at(part + level.len())].map(|x| (x, i64::from(pods(&level[0])))),
            );
            part += level.len();
        }
        points
    };

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (640, 220)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(10)
            .x_label_area_size(38)
            .y_label_area_size(52)
            .build_cartesian_2d(0.0..span as f64 / unit, 0..top + 1 + top / 10)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_desc(name)
            .y_desc("pods")
            .x_label_formatter(&|it| format!("{}", (it * 100.0).round() / 100.0))
            .y_labels(6)
            .label_style(("sans-serif", 16))
            .draw()?;
        let ready = AreaSeries::new(line(&row.outcome, |it| it.ready), 0, READY.mix(0.15));
        chart.draw_series(ready.border_style(READY.stroke_width(2)))?;
        if let Some(present) = &row.present {
            chart.draw_series(LineSeries::new(
                line(present, |it| it.ready),
                PRESENT.stroke_width(2),
            ))?;
        }
        chart.draw_series(LineSeries::new(
            line(&row.outcome, |it| it.needed),
            NEEDED.stroke_width(2),
        ))?;
        area.present()?;
    }
    Ok(svg)
}
