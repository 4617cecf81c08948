//! Throughput and latency on one item against the number of connections, as SVG.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::{RunResults, Series};
use crate::case::{Contender, Workload, name_of};
use crate::sample::number;

const SIZE: (u32, u32) = (820, 440);
const LEGEND_WIDTH: u32 = 150;
const FONT: &str = "sans-serif";
/// Paul Tol's muted scheme after a strong red for hotrow; the colour-blind can tell them apart.
const COLOURS: [RGBColor; 11] = [
    RGBColor(204, 51, 17),
    RGBColor(187, 187, 187),
    RGBColor(221, 204, 119),
    RGBColor(153, 153, 51),
    RGBColor(51, 34, 136),
    RGBColor(136, 204, 238),
    RGBColor(17, 119, 51),
    RGBColor(136, 34, 85),
    RGBColor(204, 102, 119),
    RGBColor(170, 68, 153),
    RGBColor(68, 170, 153),
];

/// Each contender's values by connection count.
type PlotLines = BTreeMap<Contender, BTreeMap<usize, f64>>;

/// The hot row and its curve, or in a run without them, the first workload.
fn lines(report: &RunResults, value: impl Fn(&Series) -> Option<f64>) -> (String, PlotLines) {
    let group = |workload| if workload == Workload::Curve { Workload::HotRow } else { workload };
    let shown = report.results.first().map_or(Workload::HotRow, |series| group(series.case.workload));
    let mut lines = PlotLines::new();
    for series in report.results.iter().filter(|series| group(series.case.workload) == shown) {
        if let Some(value) = value(series).filter(|value| *value > 0.0 && series.failures.is_empty()) {
            lines.entry(series.case.contender).or_default().insert(series.case.connections, value);
        }
    }
    let subject = if shown == Workload::HotRow { "One hot item".into() } else { name_of(&shown) };
    (subject, lines)
}

fn values(lines: &PlotLines) -> impl Iterator<Item = f64> {
    lines.values().flat_map(BTreeMap::values).copied()
}

pub fn throughput(report: &RunResults) -> Result<String> {
    let (subject, lines) = lines(report, Series::per_second);
    let top = 1.08 * values(&lines).fold(1.0, f64::max);
    let unit = if report.results.first().is_some_and(|series| series.case.workload <= Workload::Curve) {
        "durable orders"
    } else {
        "answers"
    };
    draw(&format!("{subject}: {unit} per second"), &lines, 0.0..top)
}

pub fn p99(report: &RunResults) -> Result<String> {
    let (subject, lines) = lines(report, |series| series.median(|sample| Some(sample.latency.p99_ms)));
    let bottom = values(&lines).fold(1.0, f64::min);
    let top = values(&lines).fold(10.0, f64::max);
    draw(&format!("{subject}: p99 latency in ms"), &lines, (bottom / 1.5..top * 1.5).log_scale())
}

fn draw<Axis>(title: &str, lines: &PlotLines, vertical: Axis) -> Result<String>
where
    Axis: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let counts: BTreeSet<usize> = lines.values().flat_map(BTreeMap::keys).copied().collect();
    let fewest = *counts.first().unwrap_or(&1) as f64;
    let most = *counts.last().unwrap_or(&1) as f64;
    let ticks = counts.iter().map(|count| *count as f64).collect();
    let horizontal = (fewest / 1.3..most * 1.3).log_scale().with_key_points(ticks);

    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    canvas.fill(&WHITE)?;
    let (plot, legend) = canvas.split_horizontally(SIZE.0 - LEGEND_WIDTH);
    let mut chart = ChartBuilder::on(&plot)
        .caption(title, (FONT, 22))
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(58)
        .build_cartesian_2d(horizontal, vertical)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 16))
        .x_desc("Connections")
        .x_label_formatter(&|count| number(*count))
        .y_labels(8)
        .y_label_formatter(&|value| number(*value))
        .draw()?;

    for (row, (contender, line)) in (0..).zip(lines) {
        let (colour, width) = match contender {
            Contender::Hotrow => (COLOURS[0], 4),
            Contender::Baseline => (BLACK, 2),
            Contender::Peer(peer) => (COLOURS[1 + *peer as usize % (COLOURS.len() - 1)], 2),
        };
        let points = line.iter().map(|(connections, value)| (*connections as f64, *value));
        chart.draw_series(LineSeries::new(points, colour.filled().stroke_width(width)).point_size(width + 1))?;
        legend.draw(&Circle::new((10, 60 + 24 * row), 5, colour.filled()))?;
        legend.draw(&Text::new(contender.to_string(), (22, 54 + 24 * row), (FONT, 17)))?;
    }
    canvas.present()?;
    drop(chart);
    drop((plot, legend, canvas));
    Ok(svg)
}
