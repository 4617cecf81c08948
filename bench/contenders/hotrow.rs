//! hotrow under test: instances of the real program on two scratch stores.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use toml::{Table, toml};

use super::process::{Process, free_endpoint, program};
use super::{RunningContender, ScratchData, random_secret};
use crate::api::{ApiClient, LISTED_ORDERS_MAX, ServiceKeys};
use crate::blocking::block_on;
use crate::database::SqlParam;
use crate::database::scratch::Scratch;
use crate::database::statements::{LIST_HOTROW_ITEM_ORDERS, LIST_HOTROW_ORDERS};
use crate::items::ItemSet;
use crate::load::{HttpEndpoint, LoadPace};
use crate::reconcile::StoredSales;
use crate::terminal;

/// What differs from hotrow's default configuration.
#[derive(Default)]
pub struct HotrowSetup {
    /// The folder of another build's programs.
    pub build: Option<PathBuf>,
    pub instances: usize,
    pub pool_size: Option<NonZeroUsize>,
    pub width: Option<NonZeroUsize>,
    /// All load comes from one address, which the default limits would refuse. Raised, they still cost their time.
    pub lift_rate_limits: bool,
}

struct HotrowInstance {
    process: Process,
    endpoint: HttpEndpoint,
    config: NamedTempFile,
}

pub struct Hotrow {
    pub api: ApiClient,
    pub token_secret: String,
    instances: Vec<HotrowInstance>,
    build: Option<PathBuf>,
    /// Last, so that it is dropped after the processes that use it.
    data: Rc<ScratchData>,
}

/// The migrator's report on one item.
#[derive(Deserialize)]
pub struct MoveFigures {
    pub orders: u64,
    pub copy_seconds: f64,
    pub pause_ms: f64,
    pub slowed_sale: bool,
    #[serde(skip)]
    pub peak_memory_mb: Option<f64>,
}

/// What the `hotrow` in this folder says of itself.
pub fn version_of(build: &Path) -> Result<String> {
    let output = program(Some(build), "hotrow")?.arg("--version").output();
    let output = output.with_context(|| format!("could not run the hotrow in {}", build.display()))?;
    ensure!(output.status.success(), "the hotrow in {} failed: {}", build.display(), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Hotrow {
    pub fn start(data: Rc<ScratchData>, setup: &HotrowSetup) -> Result<Self> {
        let mut hotrow = Self {
            api: ApiClient {
                endpoint: free_endpoint()?,
                keys: ServiceKeys { admin: random_secret(), api: random_secret() },
            },
            token_secret: random_secret(),
            instances: Vec::new(),
            build: setup.build.clone(),
            data,
        };
        for index in 0..setup.instances {
            let endpoint = if index == 0 { hotrow.api.endpoint.clone() } else { free_endpoint()? };
            let mut config = NamedTempFile::with_suffix(".toml")?;
            write!(config, "{}", hotrow.config(&endpoint, setup))?;
            let process = Process::serve(hotrow.command("hotrow", &config)?.arg("serve"), &endpoint, setup.instances)?;
            hotrow.instances.push(HotrowInstance { process, endpoint, config });
        }
        Ok(hotrow)
    }

    fn config(&self, endpoint: &HttpEndpoint, setup: &HotrowSetup) -> Table {
        let store = |(name, scratch): &(&str, Scratch)| {
            let mut store = toml! { url = (scratch.database.url.as_str()) };
            if let Some(size) = setup.pool_size {
                store.extend(toml! { pool_size = (size.get() as i64) });
            }
            ((*name).to_owned(), toml::Value::Table(store))
        };
        let stores: Table = self.data.stores.iter().map(store).collect();
        let mut config = toml! {
            listen = (endpoint.address.to_string())
            stores = (stores)
        };
        if let Some(width) = setup.width {
            config.extend(toml! { queue.width = (width.get() as i64) });
        }
        if setup.lift_rate_limits {
            config.extend(toml! {
                rate_limits.per_address = { per_second = 1000000, burst = 1000000 }
                rate_limits.per_buyer = { per_second = 1000000, burst = 1000000 }
            });
        }
        config
    }

    fn command(&self, name: &str, config: &NamedTempFile) -> Result<Command> {
        let mut command = program(self.build.as_deref(), name)?;
        command.arg("--config").arg(config.path());
        command.env("HOTROW_ADMIN_KEY", &self.api.keys.admin).env("HOTROW_API_KEY", &self.api.keys.api);
        command.env("HOTROW_TOKEN_SECRET", &self.token_secret);
        Ok(command)
    }

    pub fn memory_mb(&self) -> Option<f64> {
        self.instances.first()?.process.memory_mb()
    }

    pub fn move_item(&self, item: &str, store: &str) -> Result<MoveFigures> {
        let (report, peak_memory_mb) = self.run_to_end("hotspot-migrator", &["move", item, "--to", store])?;
        Ok(MoveFigures { peak_memory_mb, ..report })
    }

    /// Returns what the program prints with `--json`, and its peak memory in MB.
    pub fn run_to_end<Report: DeserializeOwned>(
        &self,
        name: &str,
        arguments: &[&str],
    ) -> Result<(Report, Option<f64>)> {
        let what = format!("`{name} {}`", arguments.join(" "));
        let output = NamedTempFile::new()?;
        let mut command = self.command(name, &self.instances[0].config)?;
        let mut process = Process::spawn(command.args(arguments).arg("--json"), output.reopen()?)?;
        let mut peak_memory_mb = None;
        let status = terminal::wait_for(&what, LoadPace::DURATION_MAX, || {
            // The figure vanishes with the process, so the last reading stands.
            peak_memory_mb = process.peak_memory_mb().or(peak_memory_mb);
            process.exit_status()
        })?;
        let printed = std::fs::read_to_string(&output)?;
        ensure!(status.success(), "{what} failed ({status}): {}{printed}", process.log());
        let report = serde_json::from_str(&printed).with_context(|| format!("could not read the report of {what}"))?;
        Ok((report, peak_memory_mb))
    }
}

impl RunningContender for Hotrow {
    fn endpoints(&self) -> Vec<HttpEndpoint> {
        self.instances.iter().map(|instance| instance.endpoint.clone()).collect()
    }

    fn api_key(&self) -> &str {
        &self.api.keys.api
    }

    fn create(&self, items: &ItemSet) -> Result<()> {
        self.api.create(items)
    }

    /// The counters come from the API. The orders come from SQL, which is much quicker than paging through them.
    fn stored_sales(&self, items: &ItemSet) -> Result<StoredSales> {
        let mut counts = self.api.stock_counts(items)?;
        let store = self.data.store(items.store.as_deref().unwrap_or("normal"))?;
        let mut session = block_on(store.database.connect())?;
        let rows = if let [count] = &mut counts[..] {
            // The counters can stand in for the orders only if none is from an earlier trial.
            if count.taken > LISTED_ORDERS_MAX && items.last_earlier_order == 0 {
                return Ok(StoredSales { items: counts, order_ids: None });
            }
            let id = items.id(0);
            let params = [SqlParam::Text(&id), SqlParam::Integer(items.last_earlier_order as i64)];
            let rows = block_on(session.query(&LIST_HOTROW_ITEM_ORDERS, &params))?;
            count.taken = rows.iter().map(|row| row.integer(1)).sum::<Result<i64>>()?;
            rows
        } else {
            block_on(session.query(&LIST_HOTROW_ORDERS, &[]))?
        };
        let ids = rows.iter().map(|row| Ok(row.integer(0)? as u64)).collect::<Result<_>>()?;
        Ok(StoredSales { items: counts, order_ids: Some(ids) })
    }

    fn processes(&self) -> Vec<&Process> {
        self.instances.iter().map(|instance| &instance.process).collect()
    }

    fn hotrow(&self) -> Result<&Hotrow> {
        Ok(self)
    }
}
