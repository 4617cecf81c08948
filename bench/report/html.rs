//! The report as one page that needs no other file and no script.

use anyhow::Result;
use maud::{DOCTYPE, PreEscaped, html};

use super::{RunResults, plot, tables};

pub fn page(report: &RunResults) -> Result<String> {
    let plots = [plot::throughput(report)?, plot::p99(report)?];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "hotrow benchmark" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "hotrow benchmark" }
                @for failure in report.failures() { p.failure { "Failed: " (failure) } }
                dl {
                    dt { "Started" } dd { (report.started_at.strftime("%F %R UTC")) }
                    @for note in &report.environment { dt { (note.name) } dd { (note.value) } }
                }
                div.plots { @for plot in plots { (PreEscaped(plot)) } }
                @for table in tables::all(report) {
                    h2 { (table.title) }
                    div.scrolls { table {
                        thead { tr { @for (index, name) in table.header.iter().enumerate() {
                            th.number[table.numeric.contains(&index)] { (name) }
                        } } }
                        @for row in &table.rows { tr { @for (index, cell) in row.iter().enumerate() {
                            td.number[table.numeric.contains(&index)] { (cell) }
                        } } }
                    } }
                }
            }
        }
    };
    Ok(page.into_string())
}
