//! A deployment: stores, a configuration file, and the real programs run on them.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use hotrow::config::Config;
use hotrow::metrics::Metrics;
use hotrow::store::{Migrate, Stores};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::{Child, Command};

use super::{ADMIN_KEY, API_KEY, Client, Database, Engine, TOKEN_SECRET, eventually};

pub struct Shop {
    pub normal: Database,
    pub hot: Database,
    pub folder: TempDir,
}

/// What a program printed, and how it ended.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }
}

impl Shop {
    pub async fn on(engine: Engine) -> Self {
        Self::across(engine, engine).await
    }

    pub async fn across(normal: Engine, hot: Engine) -> Self {
        Self::over(Database::new(normal).await, Database::new(hot).await)
    }

    pub fn over(normal: Database, hot: Database) -> Self {
        let shop = Self { normal, hot, folder: TempDir::new().unwrap() };
        shop.configure("");
        shop
    }

    /// One instance on a new deployment.
    pub async fn open(engine: Engine) -> (Self, Instance) {
        let shop = Self::on(engine).await;
        let instance = shop.start().await;
        (shop, instance)
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.path().join("hotrow.toml")
    }

    /// `more` follows the hot store's URL, so it can add keys to that store or open new sections.
    pub fn configure(&self, more: &str) {
        self.configure_urls(&self.normal.url, &self.hot.url, more);
    }

    pub fn configure_urls(&self, normal: &str, hot: &str, more: &str) {
        fs::write(
            self.config_path(),
            format!("[stores.normal]\nurl = '{normal}'\n[stores.hot]\nurl = '{hot}'\n{more}\n"),
        )
        .unwrap();
    }

    /// Any program, with this deployment's configuration and secrets in its environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("HOTROW_CONFIG", self.config_path()).current_dir(self.folder.path()).kill_on_drop(true);
        command.envs([
            ("HOTROW_ADMIN_KEY", ADMIN_KEY),
            ("HOTROW_API_KEY", API_KEY),
            ("HOTROW_TOKEN_SECRET", TOKEN_SECRET),
        ]);
        command
    }

    pub async fn hotrow(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(env!("CARGO_BIN_EXE_hotrow")).args(arguments)).await
    }

    pub async fn migrator(&self, arguments: &[&str]) -> Output {
        Output::of(self.command(env!("CARGO_BIN_EXE_hotspot-migrator")).args(arguments)).await
    }

    pub async fn audit(&self) {
        self.hotrow(&["audit"]).await.exits(0);
    }

    pub async fn start(&self) -> Instance {
        Instance::start(self.command(env!("CARGO_BIN_EXE_hotrow")).args(["serve", "--listen", "127.0.0.1:0"])).await
    }

    /// Why `hotrow serve` does not start.
    pub async fn refusal(&self) -> String {
        self.hotrow(&["serve", "--listen", "127.0.0.1:0"]).await.exits(2).stderr
    }

    /// The stores, opened in this process.
    pub async fn stores(&self) -> Arc<Stores> {
        self.stores_counting_in(&Arc::default()).await
    }

    pub async fn stores_counting_in(&self, metrics: &Arc<Metrics>) -> Arc<Stores> {
        Stores::open(&Config::load(&self.config_path()).unwrap().stores, Migrate::Pending, metrics).await.unwrap()
    }
}

/// A running `hotrow serve`. Dropping it is `kill -9`.
pub struct Instance {
    client: Client,
    pub process: Child,
    log: NamedTempFile,
}

impl Deref for Instance {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Instance {
    pub async fn start(command: &mut Command) -> Self {
        Self::try_start(command).await.unwrap_or_else(|log| panic!("the instance ended:\n{log}"))
    }

    /// Gives the log of an instance that ends before it listens.
    pub async fn try_start(command: &mut Command) -> Result<Self, String> {
        let log = NamedTempFile::new().unwrap();
        let mut process =
            command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).kill_on_drop(true).spawn().unwrap();
        let mut address = None;
        eventually("the instance listens", async || {
            let text = fs::read_to_string(&log).unwrap();
            let line = text.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'));
            address = line.and_then(|line| line.split([' ', '=', '"']).find_map(|word| word.parse().ok()));
            address.is_some() || process.try_wait().unwrap().is_some()
        })
        .await;
        let address = address.ok_or_else(|| fs::read_to_string(&log).unwrap())?;
        Ok(Self { client: Client::new(address, false), process, log })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub async fn signal(&self, name: &str) {
        signal(&self.process, name).await;
    }
}

pub async fn signal(process: &Child, name: &str) {
    let script = format!("kill -s {name} {}", process.id().unwrap());
    Output::of(Command::new("sh").args(["-c", &script])).await.exits(0);
}
