//! What the command-line programs share: results on standard output, the rest on standard error.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};

use crate::store::AuditStep;

/// The program could not do its work. 1 is left for "did, and found something wrong".
const COULD_NOT: u8 = 2;

pub fn exit_code(result: anyhow::Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        let pipe_closed = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        };
        if !error.chain().any(pipe_closed) {
            eprintln!("error: {error:#}");
        }
        COULD_NOT.into()
    })
}

/// Unlike `println!`, does not panic on a closed pipe.
pub fn print(text: impl std::fmt::Display) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{text}")
}

pub fn print_json(value: &impl serde::Serialize) -> std::io::Result<()> {
    print(serde_json::to_string(value)?)
}

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    Table::new().load_style(presets::NOTHING).set_header(header).add_rows(rows).trim_fmt()
}

/// Drawn only on a terminal.
pub fn progress_bar(length: u64, unit: &str) -> ProgressBar {
    let template = format!("{{msg}} {{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{per_sec:0}}, {{eta}} left");
    ProgressBar::new(length).with_style(ProgressStyle::with_template(&template).expect("the template is valid"))
}

/// Moves a bar along with an audit, whose length grows as it goes.
pub fn show_audit(bar: &ProgressBar) -> impl Fn(AuditStep) {
    |step| match step {
        AuditStep::Expected(steps) => bar.inc_length(steps),
        AuditStep::Done(steps) => bar.inc(steps),
    }
}

pub fn summary_of_audit(items: u64, orders: u64, seconds: f64) -> String {
    format!("Checked {} with {} in {seconds:.1} s", count(items, "item"), count(orders, "order"))
}

/// `count(1, "item")` is "1 item", and any other number takes an s.
pub fn count(number: impl Into<i128>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
