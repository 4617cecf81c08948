//! The results of a run. This structure, serialized, is the JSON report.

mod html;
mod output;
mod plot;
mod tables;
pub mod targets;

use std::fmt::Display;
use std::num::NonZeroUsize;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub use self::output::ReportFiles;
use crate::case::Case;
use crate::load;
use crate::sample::Sample;

/// Raised when a field of the JSON changes its meaning or goes away.
const FORMAT_VERSION: u32 = 2;

#[derive(Serialize)]
pub struct ProbeResult {
    #[serde(flatten)]
    pub case: Case,
    pub pool_size: Option<usize>,
    pub per_second: f64,
}

/// All the trials of one case.
#[derive(Serialize)]
pub struct Series {
    #[serde(flatten)]
    case: Case,
    pool_size: Option<usize>,
    samples: Vec<Sample>,
    failures: Vec<String>,
}

impl Series {
    fn sorted(&self, value: impl Fn(&Sample) -> Option<f64>) -> Vec<f64> {
        let mut values: Vec<f64> = self.samples.iter().filter_map(value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    fn median(&self, value: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        let values = self.sorted(value);
        let upper_middle = values.get(values.len() / 2)?;
        let lower_middle = values[(values.len() - 1) / 2];
        Some(upper_middle.midpoint(lower_middle))
    }

    fn per_second(&self) -> Option<f64> {
        self.median(|sample| Some(sample.per_second))
    }

    fn total(&self, count: impl Fn(&Sample) -> u64) -> u64 {
        self.samples.iter().map(count).sum()
    }
}

#[derive(Serialize)]
struct EnvironmentNote {
    name: String,
    value: String,
}

#[derive(Serialize)]
pub struct RunResults {
    format_version: u32,
    started_at: Timestamp,
    /// Hardware, versions and settings.
    environment: Vec<EnvironmentNote>,
    results: Vec<Series>,
    pub probes: Vec<ProbeResult>,
    pub targets: Vec<targets::TargetCheck>,
}

impl RunResults {
    pub fn new(threads: NonZeroUsize) -> Self {
        let mut report = Self {
            format_version: FORMAT_VERSION,
            started_at: Timestamp::now(),
            environment: Vec::new(),
            results: Vec::new(),
            probes: Vec::new(),
            targets: Vec::new(),
        };
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        report.note(
            "hotrow-bench",
            format!("{}, {build} build, generator threads: {threads}", env!("CARGO_PKG_VERSION")),
        );
        report.note("Machine", describe_machine().unwrap_or_else(|error| format!("unknown: {error}")));
        report
    }

    pub fn note(&mut self, name: &str, value: impl Display) {
        self.environment.push(EnvironmentNote { name: name.to_owned(), value: value.to_string() });
    }

    pub fn add(&mut self, case: Case, pool_size: Option<usize>, trial: Result<Sample>) {
        let index = self.results.iter().position(|series| series.case == case).unwrap_or_else(|| {
            self.results.push(Series { case, pool_size, samples: Vec::new(), failures: Vec::new() });
            self.results.len() - 1
        });
        let series = &mut self.results[index];
        match trial {
            Ok(sample) => {
                series.failures.extend(sample.faults());
                series.samples.push(sample);
            }
            Err(error) => series.failures.push(format!("{error:#}")),
        }
        series.failures.dedup();
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.results.iter().flat_map(|series| series.failures.iter().map(|why| format!("{}: {why}", series.case)))
    }
}

fn describe_machine() -> Result<String> {
    let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram()))?;
    Ok(format!(
        "{} cores of {}, {:.0} GiB, {}, {}",
        load::core_count(),
        system.cpus().first().map_or("an unknown processor", |cpu| cpu.brand().trim()),
        system.total_memory() as f64 / f64::from(1 << 30),
        System::long_os_version()?,
        System::kernel_long_version()?,
    ))
}
