//! `hotrow-bench run`: one sale against a service that somebody else started.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::path::Path;

use anyhow::{Context, Result};
use url::Url;

use crate::api::{ApiClient, ServiceKeys};
use crate::case::{Case, Contender, Workload};
use crate::items::ItemSet;
use crate::load::traffic::OrderRequests;
use crate::load::{self, Generator, HttpEndpoint, LoadPace};
use crate::report::{ReportFiles, RunResults};
use crate::sample::Sample;
use crate::terminal;

/// Where `hotrow serve` keeps the keys that it generates when it has no configuration.
const EMBEDDED_FOLDER: &str = "hotrow-data";

#[derive(clap::Args)]
#[command(after_help = "The keys come from HOTROW_ADMIN_KEY and HOTROW_API_KEY, or else from admin.key and api.key \
    in ./hotrow-data. The sale creates one item, named bench-..., and deletes it again unless a check has failed.")]
pub struct SaleOptions {
    /// The service, as http://HOST:PORT
    #[arg(long)]
    url: Url,
    /// Buyers, each of whom tries once for one unit
    #[arg(long, default_value = "100000")]
    buyers: NonZeroU64,
    /// Units on sale
    #[arg(long, default_value = "5000")]
    stock: u32,
    #[arg(long, default_value = "512")]
    connections: NonZeroUsize,
    /// Requests a second, in an open loop [default: as fast as they are answered]
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// The store to create the item in [default: normal]
    #[arg(long)]
    store: Option<String>,
    /// Leave the item and its orders in the service
    #[arg(long)]
    keep: bool,
    /// Threads of the load generator
    #[arg(long, default_value_t = load::default_threads())]
    threads: NonZeroUsize,
    #[command(flatten)]
    pub output: ReportFiles,
}

fn key(variable: &str, file: &str) -> Result<String> {
    let path = Path::new(EMBEDDED_FOLDER).join(file);
    let key = std::env::var(variable).or_else(|_| std::fs::read_to_string(&path));
    Ok(key.with_context(|| format!("set {variable}, or run where {} is", path.display()))?.trim().to_owned())
}

pub fn run(options: &SaleOptions) -> Result<RunResults> {
    let keys = ServiceKeys { admin: key("HOTROW_ADMIN_KEY", "admin.key")?, api: key("HOTROW_API_KEY", "api.key")? };
    let api = ApiClient { endpoint: HttpEndpoint::resolve(&options.url)?, keys };
    let prefix = format!("bench-{:08x}", rand::random::<u32>());
    let items = ItemSet { store: options.store.clone(), ..ItemSet::one(&prefix, options.stock.into()) };

    let mut report = RunResults::new(options.threads);
    report.note("Service", &api.endpoint.host);
    report.note("Sale", format!("{} buyers for {} units of {}", options.buyers, options.stock, items.id(0)));
    terminal::show_trial(items.id(0));
    api.create(&items)?;
    let sample = sell(options, &api, &items);
    let is_evidence = sample.as_ref().is_ok_and(|sample| !sample.faults().is_empty());
    if !options.keep && !is_evidence {
        terminal::show_step("deleting the item");
        if let Err(error) = api.delete(&items) {
            report.note("Not deleted", format!("{error:#}"));
        }
    }
    let case = Case { workload: Workload::Sale, contender: Contender::Hotrow, connections: options.connections.get() };
    report.add(case, None, Ok(sample?));
    Ok(report)
}

fn sell(options: &SaleOptions, api: &ApiClient, items: &ItemSet) -> Result<Sample> {
    let endpoints = std::slice::from_ref(&api.endpoint);
    let mut generator = Generator::connect(endpoints, options.connections.get(), options.threads.get())?;

    terminal::show_step("selling");
    let pace = LoadPace::counting(options.buyers.get()).at(options.rate.map(|rate| rate.get().into()));
    let tally = generator.run(&OrderRequests::new(items, &api.keys.api), pace)?;
    let mut sample = Sample::of(&tally);
    terminal::show_step("reconciling");
    sample.reconcile(items, tally, api.stored_sales(items)?);
    Ok(sample)
}
