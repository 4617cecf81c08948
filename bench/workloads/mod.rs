//! What each workload does in a trial.

mod audit;
mod history;
mod holds;
mod isolation;
mod lag;
mod memory;
mod moves;
mod orders;
mod overload;
mod readers;
mod reads;
mod trial;

use anyhow::{Context, Result};

pub use self::history::OrderHistory;
pub use self::trial::{BULK_CONNECTIONS, Trial, TrialSpec};
use crate::case::Workload;
use crate::sample::Sample;

/// `history` is for the workloads that need one, which add their own orders to it.
pub fn run(trial: &Trial, history: Option<&mut OrderHistory>) -> Result<Sample> {
    let history = history.context("this workload needs earlier orders");
    match trial.spec.case.workload {
        Workload::HotRow
        | Workload::Curve
        | Workload::OpenLoop
        | Workload::FourInstances
        | Workload::SixteenInstances => orders::hot_row(trial, 0.0),
        Workload::RepeatClicks => orders::hot_row(trial, orders::REPEAT_SHARE),
        Workload::FourInstancesRepeats => orders::hot_row(trial, orders::CROSS_INSTANCE_REPEAT_SHARE),
        Workload::TenSizes => orders::sizes(trial, 10),
        Workload::ManySizes => orders::sizes(trial, 200),
        Workload::Bulk => orders::bulk(trial),
        Workload::Aged => history::aged(trial, history?),
        Workload::SoldOutAged => history::sold_out_aged(trial, history?),
        Workload::RealSale => history::real_sale(trial, history?),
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
        Workload::ExpiryStorm => lag::storm(trial),
        Workload::ExpiryInMove => lag::storm_in_a_move(trial),
        Workload::Followers => readers::followers(trial, 20),
        Workload::ManyFollowers => readers::followers(trial, 2000),
        Workload::LargeItem => readers::large_item(trial),
        Workload::LargeCatalogue => audit::large_catalogue(trial),
        Workload::MoveSmall => moves::there_and_back(trial, 10_000),
        Workload::MoveLarge => moves::there_and_back(trial, 1_000_000),
        Workload::Overload => overload::run(trial),
        Workload::Soak => memory::soak(trial),
        Workload::MillionItems => memory::million_items(trial),
    }
}
