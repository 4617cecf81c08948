//! The report as tables of text, which the terminal shows as Markdown and the page as HTML.

use std::collections::BTreeSet;

use comfy_table::CellAlignment;
use comfy_table::presets::ASCII_MARKDOWN;
use indicatif::HumanCount;

use super::targets::{Bound, TargetCheck};
use super::{RunResults, Series};
use crate::case::{Case, Contender, name_of};
use crate::load::tally::{OutcomeCounts, Percentiles};
use crate::sample::{Sample, number};

pub struct TextTable {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    /// The columns that hold numbers.
    pub numeric: std::ops::Range<usize>,
    pub rows: Vec<Vec<String>>,
}

fn optional(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}

/// Those that have rows.
pub fn all(report: &RunResults) -> Vec<TextTable> {
    let tables = [speed(report), cpu(report), baseline(report), outcomes(report), figures(report), targets(report)];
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

/// The range of the trials over their median.
fn spread(series: &Series, value: fn(&Sample) -> Option<f64>) -> String {
    let Some(median) = series.median(value) else { return String::new() };
    match series.sorted(value)[..] {
        [least, .., most] => format!("{:.0}%", 100.0 * (most - least) / median),
        _ => String::new(),
    }
}

fn speed(report: &RunResults) -> TextTable {
    let row = |series: &Series| {
        let rate = series.per_second()?;
        let percentile = |pick: fn(&Percentiles) -> f64| optional(series.median(|sample| Some(pick(&sample.latency))));
        let cells = [
            optional(series.pool_size.map(|size| size as f64)),
            number(rate),
            spread(series, |sample| Some(sample.per_second)),
            percentile(|latency| latency.p50_ms),
            percentile(|latency| latency.p99_ms),
            percentile(|latency| latency.p999_ms),
            percentile(|latency| latency.max_ms),
            optional(series.median(|sample| sample.peak_memory_mb)),
        ];
        Some(case_row(&series.case, cells))
    };
    let header = case_header(&["Pool", "Per second", "Spread", "p50 ms", "p99 ms", "p99.9 ms", "Max ms", "Peak MB"]);
    TextTable {
        title: "Speed",
        numeric: 2..header.len(),
        header,
        rows: report.results.iter().filter_map(row).collect(),
    }
}

fn cpu(report: &RunResults) -> TextTable {
    let row = |series: &Series| {
        let cells = [
            number(series.median(|sample| sample.service_cpu_micros)?),
            optional(series.median(|sample| sample.stores_cpu_micros)),
            optional(series.median(Sample::cpu_micros)),
            spread(series, Sample::cpu_micros),
        ];
        Some(case_row(&series.case, cells))
    };
    let header = case_header(&["Service µs", "Stores µs", "Together µs", "Spread"]);
    let rows = report.results.iter().filter_map(row).collect();
    TextTable { title: "CPU time per order or request", numeric: 2..header.len(), header, rows }
}

/// hotrow's medians over the baseline's, where both passed.
fn baseline(report: &RunResults) -> TextTable {
    let passed = || report.results.iter().filter(|series| series.failures.is_empty());
    let row = |ours: &Series| {
        let theirs = passed().find(|series| series.case == Case { contender: Contender::Baseline, ..ours.case })?;
        let ratio =
            |value: fn(&Sample) -> Option<f64>| Some(format!("{:.3}x", ours.median(value)? / theirs.median(value)?));
        let cells = [
            ratio(|sample| Some(sample.per_second)),
            ratio(|sample| Some(sample.latency.p50_ms)),
            ratio(|sample| sample.service_cpu_micros),
            ratio(|sample| sample.stores_cpu_micros),
            ratio(Sample::cpu_micros),
        ];
        Some(case_row(&ours.case, cells.map(Option::unwrap_or_default)))
    };
    let header = case_header(&["Rate", "p50", "Service CPU", "Stores CPU", "CPU together"]);
    let rows = passed().filter(|series| series.case.contender == Contender::Hotrow).filter_map(row).collect();
    TextTable { title: "Against the baseline", numeric: 2..header.len(), header, rows }
}

fn outcomes(report: &RunResults) -> TextTable {
    let row = |series: &Series| {
        let mut outcomes = OutcomeCounts::default();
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
    TextTable {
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

fn figures(report: &RunResults) -> TextTable {
    let mut rows = Vec::new();
    for series in &report.results {
        for figure in series.samples.iter().flat_map(|sample| sample.figures.keys()).collect::<BTreeSet<_>>() {
            let value = series.median(|sample: &Sample| sample.figures.get(figure).copied());
            let Case { workload, contender, .. } = series.case;
            rows.push(vec![name_of(&workload), contender.to_string(), figure.label().into(), optional(value)]);
        }
    }
    TextTable {
        title: "Further figures",
        header: vec!["Workload", "Contender", "Figure", "Median"],
        numeric: 3..4,
        rows,
    }
}

fn targets(report: &RunResults) -> TextTable {
    let row = |check: &TargetCheck| {
        let unit = if check.is_ratio { "x" } else { "" };
        let describe = |bound| match bound {
            Some(Bound::AtLeast(least)) => format!("at least {least}{unit}"),
            Some(Bound::AtMost(most)) => format!("at most {most}{unit}"),
            None => String::new(),
        };
        let verdict = match (check.floor_met, check.goal_met) {
            (_, Some(true)) => "goal met",
            (Some(true), _) => "floor met",
            (Some(false), _) => "MISSED",
            (None, _) => "",
        };
        vec![
            check.name.into(),
            number(check.measured) + unit,
            describe(check.floor),
            describe(check.goal),
            verdict.into(),
        ]
    };
    let header = vec!["hotrow", "Measured", "Floor", "Goal", "Result"];
    TextTable { title: "Targets", header, numeric: 1..4, rows: report.targets.iter().map(row).collect() }
}

pub fn markdown(report: &RunResults) -> String {
    let mut text: String = report.environment.iter().map(|note| format!("- {}: {}\n", note.name, note.value)).collect();
    for TextTable { title, header, numeric, rows } in all(report) {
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
