//! The configuration file and the secrets. `config/hotrow.toml` is the reference.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::domain::StoreName;
use crate::http::server::ServerSettings;
use crate::http::{BuyerSettings, Keys, RateLimits, Secret};
use crate::logging::LogSettings;
use crate::metrics::Metrics;
use crate::queue::QueueSettings;
use crate::store::{Migrate, NORMAL, SetupError, StoreSettings, Stores};

/// Where the embedded default keeps its stores and keys.
pub const EMBEDDED_FOLDER: &str = "hotrow-data";
const TOKEN_SECRET: &str = "HOTROW_TOKEN_SECRET";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// Whether `serve` applies pending schema migrations.
    pub migrate: bool,
    pub stores: BTreeMap<StoreName, StoreSettings>,
    pub keys: KeyFiles,
    pub queue: QueueSettings,
    pub http: ServerSettings,
    pub buyers: BuyerSettings,
    pub rate_limits: RateLimits,
    pub log: LogSettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeyFiles {
    pub admin_key_file: Option<PathBuf>,
    pub api_key_file: Option<PathBuf>,
    pub token_secret_file: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            migrate: true,
            stores: BTreeMap::new(),
            keys: KeyFiles::default(),
            queue: QueueSettings::default(),
            http: ServerSettings::default(),
            buyers: BuyerSettings::default(),
            rate_limits: RateLimits::default(),
            log: LogSettings::default(),
        }
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let first = String::deserialize(deserializer)?.to_socket_addrs().ok().and_then(|mut found| found.next());
    first.ok_or_else(|| de::Error::custom("must be an address and a port, such as \"127.0.0.1:8080\""))
}

impl Config {
    /// Relative paths in the file start from the file's folder.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let in_file = |reason: &dyn std::fmt::Display| ConfigError(format!("{}: {reason}", path.display()));
        let text = fs::read_to_string(path).map_err(|error| in_file(&error))?;
        Self::parse(&text, path.parent().unwrap_or(Path::new(""))).map_err(|error| in_file(&error))
    }

    pub fn parse(text: &str, folder: &Path) -> Result<Self, ConfigError> {
        let explain = |error: &toml::de::Error, key: String| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            // toml's own message quotes the line, and the line may hold a password.
            ConfigError(format!("line {line}: {key}{}", plain_words(&without_strings(error.message()))))
        };
        let document = toml::Deserializer::parse(text).map_err(|error| explain(&error, String::new()))?;
        let mut config: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| explain(error.inner(), format!("{}: ", error.path())))?;
        config.check().map_err(ConfigError)?;
        config.resolve_paths(folder);
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        if !self.stores.keys().any(|name| name.as_str() == NORMAL) {
            return Err(format!("add a section [stores.{NORMAL}] with a url: items are created in that store"));
        }
        let mut durations = vec![
            ("queue.request_timeout".to_owned(), self.queue.request_timeout),
            ("http.idle_timeout".to_owned(), self.http.idle_timeout),
            ("http.shutdown_timeout".to_owned(), self.http.shutdown_timeout),
            ("buyers.link_lifetime".to_owned(), self.buyers.link_lifetime),
        ];
        for (name, store) in &self.stores {
            store.dialect().map_err(|reason| format!("stores.{name}.{reason}"))?;
            durations.push((format!("stores.{name}.timeout"), store.timeout));
            durations.push((format!("stores.{name}.connect_timeout"), store.connect_timeout));
            if store.pool_size.get() > 1000 {
                return Err(format!("stores.{name}.pool_size: must be at most 1000"));
            }
        }
        if self.queue.width.get() > 64 {
            return Err("queue.width: must be at most 64".into());
        }
        let sensible = Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);
        match durations.iter().find(|(_, duration)| !sensible.contains(duration)) {
            Some((key, _)) => Err(format!("{key}: must be from 1ms to 24h")),
            None => Ok(()),
        }
    }

    fn resolve_paths(&mut self, folder: &Path) {
        let KeyFiles { admin_key_file, api_key_file, token_secret_file } = &mut self.keys;
        let mut paths = vec![admin_key_file, api_key_file, token_secret_file];
        for store in self.stores.values_mut() {
            if let Some(path) = store.url.strip_prefix("sqlite://").filter(|path| !path.is_empty()) {
                store.url = format!("sqlite://{}", folder.join(path).display());
            }
            paths.extend([&mut store.password_file, &mut store.ca_file]);
        }
        for path in paths.into_iter().flatten() {
            *path = folder.join(&*path);
        }
    }

    /// Two SQLite stores and generated keys, in a folder that only this user can read.
    pub fn embedded(folder: &Path) -> Result<Self, ConfigError> {
        let store = |name| format!("[stores.{name}]\nurl = 'sqlite://{name}.db'\n");
        let keys =
            "[keys]\nadmin_key_file = 'admin.key'\napi_key_file = 'api.key'\ntoken_secret_file = 'token.secret'\n";
        let config = Self::parse(&[&store(NORMAL), &store("hot"), keys].concat(), folder)?;
        let KeyFiles { admin_key_file, api_key_file, token_secret_file } = &config.keys;
        let prepare = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            [admin_key_file, api_key_file, token_secret_file]
                .into_iter()
                .flatten()
                .try_for_each(|path| generate_key_file(folder, path))
        };
        prepare().map_err(|error| ConfigError(format!("cannot prepare {}: {error}", folder.display())))?;
        Ok(config)
    }

    /// A variable in the environment wins over a file.
    pub fn read_keys(&self) -> Result<Keys, ConfigError> {
        let admin = required_secret("HOTROW_ADMIN_KEY", "admin_key_file", &self.keys.admin_key_file)?;
        let api = required_secret("HOTROW_API_KEY", "api_key_file", &self.keys.api_key_file)?;
        if admin.matches(api.expose().as_bytes()) {
            return Err(ConfigError("the admin key and the API key must differ".into()));
        }
        Ok(Keys { admin, api, token_secret: optional_secret(TOKEN_SECRET, &self.keys.token_secret_file)? })
    }

    pub fn read_token_secret(&self) -> Result<Secret, ConfigError> {
        required_secret(TOKEN_SECRET, "token_secret_file", &self.keys.token_secret_file)
    }

    /// For `serve` and others that may find the stores empty.
    pub fn migrations(&self) -> Migrate {
        if self.migrate { Migrate::Pending } else { Migrate::Never }
    }

    /// For commands that look at stores in use, and never change their schema.
    pub async fn open_stores(&self) -> Result<Arc<Stores>, SetupError> {
        Stores::open(&self.stores, Migrate::Never, &Arc::new(Metrics::default())).await
    }
}

/// Replaces the Rust terms in serde's messages.
fn plain_words(message: &str) -> String {
    let whole = "a whole number above 0, without quotes";
    message
        .replace("a nonzero usize", whole)
        .replace("a nonzero u32", whole)
        .replace("a duration", "a duration such as \"3s\"")
}

/// Drops what stands between double quotes, which is how serde shows a value that it did not expect.
fn without_strings(message: &str) -> String {
    match (message.find(" string \""), message.rfind("\", expected")) {
        (Some(start), Some(end)) if start < end => format!("{} string{}", &message[..start], &message[end + 1..]),
        _ => message.into(),
    }
}

/// The file appears whole or not at all, with mode 0600, and never replaces another.
fn generate_key_file(folder: &Path, path: &Path) -> std::io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", Secret::generate().expose())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

fn required_secret(variable: &str, key: &str, file: &Option<PathBuf>) -> Result<Secret, ConfigError> {
    optional_secret(variable, file)?.ok_or_else(|| ConfigError(format!("set {variable}, or name a file in keys.{key}")))
}

fn optional_secret(variable: &str, file: &Option<PathBuf>) -> Result<Option<Secret>, ConfigError> {
    if let Ok(text) = std::env::var(variable) {
        return parse_secret(&text, variable).map(Some);
    }
    let Some(path) = file else { return Ok(None) };
    let text = fs::read_to_string(path).map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
    parse_secret(&text, path.display()).map(Some)
}

fn parse_secret(text: &str, source: impl std::fmt::Display) -> Result<Secret, ConfigError> {
    let text = text.trim_start_matches('\u{feff}').trim();
    text.parse().map_err(|reason| ConfigError(format!("{source}: {reason}")))
}

/// The `--config` option that the programs share.
#[derive(clap::Args)]
pub struct ConfigOption {
    /// The configuration file [default: the embedded stores in ./hotrow-data]
    #[arg(long, global = true, env = "HOTROW_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigOption {
    /// Whether a file was named, or the embedded default has been set up here.
    pub fn exists(&self) -> bool {
        self.config.is_some() || Path::new(EMBEDDED_FOLDER).is_dir()
    }

    /// Sets up the embedded default if there is no file.
    pub fn load_or_create(&self) -> Result<Config, ConfigError> {
        match &self.config {
            Some(path) => Config::load(path),
            None => Config::embedded(Path::new(EMBEDDED_FOLDER)),
        }
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        if !self.exists() {
            return Err(ConfigError(format!(
                "there is no ./{EMBEDDED_FOLDER} here; pass --config FILE or set HOTROW_CONFIG"
            )));
        }
        self.load_or_create()
    }
}
