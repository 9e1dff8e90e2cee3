//! Reads a recorded load: CSV, or the answer to a Prometheus range query.

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Load;
use super::load::{LARGEST_FACTOR, LONGEST_SECONDS, duration, times};
use crate::text::shorten;

/// As seconds this is the year 5138, so a larger time is in milliseconds, as Grafana exports it.
const MILLISECONDS_FROM: f64 = 1e11;

struct Point {
    /// `line 3`
    place: String,
    seconds: f64,
    value: f64,
}

/// The first value stands for the present load.
pub fn read(name: &str, text: &str, sync: i64) -> Result<Load> {
    let mut points = match text.trim_start().chars().next() {
        Some('{' | '[') => from_prometheus(text)?,
        _ => from_csv(text)?,
    };
    if points.len() > 2 && points.is_sorted_by(|a, b| a.seconds > b.seconds) {
        points.reverse();
    }
    let [first, .., last] = &points[..] else {
        bail!("it needs at least two rows, each with a time and a load");
    };
    if let Some(pair) = points.windows(2).find(|it| it[0].seconds >= it[1].seconds) {
        bail!(
            "{}: its time is not after that of {}; past midnight, times need their dates",
            pair[1].place,
            pair[0].place
        );
    }
    let (length, period) = (last.seconds - first.seconds, sync as f64);
    ensure!(
        length <= LONGEST_SECONDS as f64,
        "it is longer than the limit of 7 days"
    );
    ensure!(
        length >= period,
        "it is shorter than one sync of {}; a time that is a plain number counts seconds",
        duration(sync)
    );
    ensure!(
        first.value > 0.0,
        "{}: the first value stands for the present load, so it cannot be 0",
        first.place
    );

    // A sync gets the highest value since the one before, so that no short peak is lost.
    let (mut factors, mut held) = (Vec::<f64>::new(), 1.0);
    for point in &points {
        let factor = point.value / first.value;
        ensure!(
            factor <= LARGEST_FACTOR,
            "{}: the load is {} its first value, and the limit is {LARGEST_FACTOR}x",
            point.place,
            times(factor)
        );
        let index = ((point.seconds - first.seconds) / period - 1e-6).ceil() as usize;
        match factors.get_mut(index) {
            Some(earlier) => *earlier = earlier.max(factor),
            None => {
                factors.resize(index, held);
                factors.push(factor);
            }
        }
        held = factor;
    }
    if factors.last() != Some(&held) {
        factors.push(held);
    }
    Ok(Load {
        factors,
        trace: Some(name.to_owned()),
    })
}

fn from_prometheus(text: &str) -> Result<Vec<Point>> {
    let json: Value = serde_json::from_str(text).context("it is not valid JSON")?;
    if let Some(error) = json["error"].as_str() {
        bail!("the query failed: {}", shorten(error, 200));
    }
    // `promtool query range -o json` prints the result alone.
    let result = [&json["data"]["result"], &json["result"], &json]
        .into_iter()
        .find_map(Value::as_array);
    let series = match &result
        .context("it is JSON, but no answer of Prometheus' /api/v1/query_range")?[..]
    {
        [] => bail!("the query matched no series"),
        [series] => series,
        several => bail!(
            "it has {} series; put sum() around the query",
            several.len()
        ),
    };
    let values = series["values"].as_array();
    let values = values
        .context("it has no range of values; ask /api/v1/query_range, and not /api/v1/query")?;
    let point = |(index, sample): (usize, &Value)| {
        let place = format!("sample {}", index + 1);
        let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
        point(place, &text(&sample[0]), &text(&sample[1]), b',')
    };
    values.iter().enumerate().map(point).collect()
}

fn from_csv(text: &str) -> Result<Vec<Point>> {
    // A title may hold any of these, so the rows that start with a digit decide.
    let is_data = |line: &&str| {
        line.trim_start_matches(['"', ' ', '\t', ';', ','])
            .starts_with(|c: char| c.is_ascii_digit())
    };
    let row = text.lines().rfind(is_data).unwrap_or_default();
    let delimiter = [b'\t', b';', b'|']
        .into_iter()
        .find(|it| row.trim().as_bytes().contains(it));
    let delimiter = delimiter.unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());

    let (mut points, mut header) = (Vec::new(), Header::of(&[]));
    let (mut line, mut counted) = (1, 0);
    for record in reader.records() {
        let record = record?;
        // The reader's own position is before the blank lines that it skips.
        let from = usize::try_from(record.position().map_or(0, csv::Position::byte))?;
        let start = text.len()
            - text
                .get(from..)
                .unwrap_or_default()
                .trim_start_matches('\n')
                .len();
        line += text
            .get(counted..start)
            .unwrap_or_default()
            .matches('\n')
            .count();
        counted = start;
        let cells = record.iter().map(|it| it.trim().trim_matches('"'));
        let mut cells = Vec::from_iter(cells.filter(|it| !it.is_empty()));
        let is_figure = |cell: &&str| cell.starts_with(|c: char| c.is_ascii_digit());
        if cells.first().is_none_or(|it| it.starts_with('#')) {
            continue;
        }
        if points.is_empty() && !cells.iter().any(|it| is_figure(it) && time(it).is_some()) {
            header = Header::of(&cells);
            continue;
        }
        // Further columns may hold labels or remarks.
        if cells.len() > 2 && cells.iter().copied().filter(is_figure).count() == 2 {
            cells.retain(is_figure);
        }
        if header.is_time_last {
            cells.reverse();
        }
        match cells[..] {
            [time, value] => {
                let mut point = point(format!("line {line}"), time, value, delimiter)?;
                if time.parse::<f64>().is_ok() {
                    point.seconds *= header.unit;
                }
                points.push(point);
            }
            [only] => bail!(
                "line {line}: expected a time and a load, and found only {:?}",
                shorten(only, 60)
            ),
            _ => bail!(
                "line {line} has {} columns; keep only the time and one load, which may be their sum",
                cells.len()
            ),
        }
    }
    Ok(points)
}

/// What the last row before the data says of the times.
struct Header {
    is_time_last: bool,
    /// In seconds, of a time that is a plain number.
    unit: f64,
}

impl Header {
    fn of(cells: &[&str]) -> Self {
        let unit = |cell: &str| {
            let name = cell.to_lowercase();
            let words = name
                .split(|c: char| !c.is_alphabetic())
                .filter(|it| !it.is_empty());
            // `time (min)` is a time, and `requests per minute` is not.
            let units = words.map(|word| match word.trim_end_matches('s') {
                "time" | "timestamp" | "date" | "datetime" | "elapsed" | "t" | "in" | "second"
                | "sec" | "" => Some(1),
                "minute" | "min" => Some(60),
                "hour" | "h" => Some(3600),
                _ => None,
            });
            units.collect::<Option<Vec<u32>>>()?.into_iter().max()
        };
        let column = cells
            .iter()
            .enumerate()
            .find_map(|(index, it)| Some((index, unit(it)?)));
        let (index, unit) = column.unwrap_or((0, 1));
        Self {
            is_time_last: index > 0 && index + 1 == cells.len(),
            unit: unit.into(),
        }
    }
}

fn point(place: String, when: &str, value: &str, delimiter: u8) -> Result<Point> {
    let seconds = time(when).with_context(|| {
        format!(
            "{place}: {:?} is no time; write seconds, a Unix time, 10:30:00 or 2026-11-27 10:30:00",
            shorten(when, 60)
        )
    })?;
    let value = number(value, delimiter)
        .with_context(|| format!("{place}: cannot read the load {:?}", shorten(value, 60)))?;
    Ok(Point {
        place,
        seconds,
        value,
    })
}

/// In seconds, from whatever start the file counts.
fn time(text: &str) -> Option<f64> {
    if let Ok(number) = text.parse::<f64>() {
        let seconds = if number < MILLISECONDS_FROM {
            number
        } else {
            number / 1000.0
        };
        return seconds.is_finite().then_some(seconds);
    }
    let instant = text.parse::<Timestamp>().ok();
    let instant = instant.or_else(|| {
        Offset::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    });
    let of_day = || {
        Some(
            Time::strptime("%H:%M", text)
                .ok()?
                .duration_since(Time::midnight()),
        )
    };
    let since = instant.map(Timestamp::as_duration).or_else(of_day);
    Some(
        since
            .or_else(|| text.parse::<SignedDuration>().ok())?
            .as_secs_f64(),
    )
}

/// Where semicolons part the cells, a point may group thousands as well as a comma may elsewhere.
fn number(text: &str, delimiter: u8) -> Result<f64> {
    let is_doubtful = |mark| mark == ',' || (mark == '.' && delimiter == b';');
    if let Some((whole, rest)) = text.split_once(is_doubtful) {
        ensure!(
            rest.len() != 3 || whole.len() > 3 || whole == "0",
            "the mark may part thousands or decimals; write the number without grouping, and with fewer or more than three decimals"
        );
    }
    let number = text.replacen(',', ".", 1).parse::<f64>().ok();
    number
        .filter(|it| it.is_finite() && *it >= 0.0)
        .context("expected a plain number of 0 or more")
}
