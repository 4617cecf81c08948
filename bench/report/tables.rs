//! The report as tables of text, which the terminal shows as Markdown and the page as HTML.

use std::collections::BTreeSet;

use comfy_table::CellAlignment;
use comfy_table::presets::ASCII_MARKDOWN;
use indicatif::HumanCount;

use super::targets::{Bound, Judgement};
use super::{Case, Report, Sample, Series};
use crate::load::tally::{Latency, Outcomes};
use crate::shop::name_of;

pub struct Table {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    /// The columns that hold numbers.
    pub numeric: std::ops::Range<usize>,
    pub rows: Vec<Vec<String>>,
}

/// Three significant digits, or all the digits before the point.
pub fn number(value: f64) -> String {
    match value {
        100.0.. => HumanCount(value.round() as u64).to_string(),
        _ if value.fract() == 0.0 => format!("{value}"),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

fn optional(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}

/// Those that have rows.
pub fn all(report: &Report) -> Vec<Table> {
    let tables = [speed(report), outcomes(report), figures(report), targets(report)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn case_row(case: &Case, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    [name_of(&case.workload), case.contender.to_string(), number(case.connections as f64)]
        .into_iter()
        .chain(cells)
        .collect()
}

fn case_header(columns: &[&'static str]) -> Vec<&'static str> {
    [&["Workload", "Contender", "Connections"], columns].concat()
}

fn speed(report: &Report) -> Table {
    let row = |series: &Series| {
        let (rate, rates) = (series.per_second()?, series.sorted(|sample| Some(sample.per_second)));
        let spread = match rates[..] {
            [least, .., most] => format!("{:.0}%", 100.0 * (most - least) / rate),
            _ => String::new(),
        };
        let percentile = |pick: fn(&Latency) -> f64| optional(series.median(|sample| Some(pick(&sample.latency))));
        let cells = [
            optional(series.pool_size.map(|size| size as f64)),
            number(rate),
            spread,
            percentile(|latency| latency.p50_ms),
            percentile(|latency| latency.p99_ms),
            percentile(|latency| latency.p999_ms),
            percentile(|latency| latency.max_ms),
            optional(series.median(|sample| sample.peak_memory_mb)),
        ];
        Some(case_row(&series.case, cells))
    };
    let header = case_header(&["Pool", "Per second", "Spread", "p50 ms", "p99 ms", "p99.9 ms", "Max ms", "Peak MB"]);
    Table { title: "Speed", numeric: 2..header.len(), header, rows: report.results.iter().filter_map(row).collect() }
}

fn outcomes(report: &Report) -> Table {
    let row = |series: &Series| {
        let mut outcomes = Outcomes::default();
        series.samples.iter().for_each(|sample| outcomes.merge(&sample.outcomes));
        let counts = [
            outcomes.accepted,
            outcomes.replayed,
            outcomes.refusal_count(),
            outcomes.error_count(),
            series.total(|sample| sample.total(|found| found.acknowledged)),
            series.total(|sample| sample.total(|found| found.stored)),
        ];
        let words = [verdict(series), outcomes.problems()];
        case_row(&series.case, counts.map(|count| HumanCount(count).to_string()).into_iter().chain(words))
    };
    let header = ["Accepted", "Replayed", "Refused", "Errors", "Acknowledged", "Stored", "Check", "Problems"];
    Table {
        title: "Outcomes",
        header: case_header(&header),
        numeric: 2..9,
        rows: report.results.iter().map(row).collect(),
    }
}

fn verdict(series: &Series) -> String {
    let oversold = series.total(|sample| sample.total(|found| found.oversold));
    let found: Vec<_> = series.samples.iter().flat_map(|sample| &sample.reconciliations).collect();
    if oversold > 0 {
        format!("OVERSOLD {}", HumanCount(oversold))
    } else if !series.failures.is_empty() {
        "FAILED".into()
    } else if found.is_empty() {
        "no orders".into()
    } else if found.iter().all(|found| found.by_id) {
        "ids match".into()
    } else {
        "counts match".into()
    }
}

fn figures(report: &Report) -> Table {
    let mut rows = Vec::new();
    for series in &report.results {
        for figure in series.samples.iter().flat_map(|sample| sample.figures.keys()).collect::<BTreeSet<_>>() {
            let value = series.median(|sample: &Sample| sample.figures.get(figure).copied());
            let Case { workload, contender, .. } = series.case;
            rows.push(vec![name_of(&workload), contender.to_string(), figure.label().into(), optional(value)]);
        }
    }
    Table { title: "Further figures", header: vec!["Workload", "Contender", "Figure", "Median"], numeric: 3..4, rows }
}

fn targets(report: &Report) -> Table {
    let row = |judgement: &Judgement| {
        let unit = if judgement.is_ratio { "x" } else { "" };
        let target = match judgement.target {
            Bound::AtLeast(least) => format!("at least {least}{unit}"),
            Bound::AtMost(most) => format!("at most {most}{unit}"),
        };
        let verdict = if judgement.met { "met" } else { "MISSED" };
        vec![judgement.name.into(), number(judgement.measured) + unit, target, verdict.into()]
    };
    let header = vec!["hotrow", "Measured", "Target", "Result"];
    Table { title: "Targets", header, numeric: 1..3, rows: report.targets.iter().map(row).collect() }
}

pub fn markdown(report: &Report) -> String {
    let mut text: String = report.environment.iter().map(|note| format!("- {}: {}\n", note.name, note.value)).collect();
    for Table { title, header, numeric, rows } in all(report) {
        let mut table = comfy_table::Table::new();
        table.load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows);
        for column in table.column_iter_mut().take(numeric.end).skip(numeric.start) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        text += &format!("\n### {title}\n\n{table}\n");
    }
    text.extend(report.failures().map(|failure| format!("\nFAILED {failure}\n")));
    text
}
