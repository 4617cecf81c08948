//! What each workload does in a trial.

mod holds;
mod isolation;
mod memory;
mod moves;
mod orders;
mod overload;
mod reads;
mod trial;

use anyhow::Result;

pub use self::trial::{BULK_CONNECTIONS, Trial, TrialSpec};
use crate::case::Workload;
use crate::sample::Sample;

pub fn run(trial: &Trial) -> Result<Sample> {
    match trial.spec.case.workload {
        Workload::HotRow
        | Workload::Curve
        | Workload::OpenLoop
        | Workload::FourInstances
        | Workload::SixteenInstances => orders::hot_row(trial, 0.0),
        Workload::RepeatClicks => orders::hot_row(trial, orders::REPEAT_SHARE),
        Workload::Bulk => orders::bulk(trial),
        Workload::Aged => orders::aged(trial),
        Workload::Sale => orders::sale(trial),
        Workload::Healthz => reads::healthz(trial),
        Workload::SoldOut => reads::sold_out(trial),
        Workload::PublicView => reads::public_view(trial),
        Workload::Zipf => orders::zipf(trial),
        Workload::Uniform => orders::uniform(trial),
        Workload::Isolation => isolation::run(trial),
        Workload::Holds => holds::with_api_key(trial),
        Workload::Tokens => holds::with_tokens(trial),
        Workload::Confirms => holds::confirms(trial),
        Workload::Expiry => holds::expiry(trial),
        Workload::MoveSmall => moves::there_and_back(trial, 10_000),
        Workload::MoveLarge => moves::there_and_back(trial, 1_000_000),
        Workload::Overload => overload::run(trial),
        Workload::Soak => memory::soak(trial),
        Workload::MillionItems => memory::million_items(trial),
    }
}
