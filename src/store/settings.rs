//! One store's section of the configuration, and the server that it points at.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

use super::Dialect;

/// Not `Debug`, since the URL may hold a password.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a section such as [stores.normal] with a `url`")]
pub struct StoreSettings {
    pub url: String,
    pub password_file: Option<PathBuf>,
    pub pool_size: NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub connect_timeout: Duration,
    pub durability: Durability,
    pub tls: Option<Tls>,
    pub ca_file: Option<PathBuf>,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            password_file: None,
            pool_size: const { NonZeroUsize::new(16).unwrap() },
            timeout: Duration::from_secs(3),
            connect_timeout: Duration::from_secs(2),
            durability: Durability::Strict,
            tls: None,
            ca_file: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    Strict,
    Relaxed,
}

/// There is no mode that encrypts without checking who listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    Verify,
    Off,
}

#[derive(Debug, thiserror::Error)]
pub enum BadSetting {
    #[error("url: {0}")]
    Url(String),
    #[error("{0}")]
    Other(String),
}

/// A store's URL, less the TLS options that each driver spells in its own way.
pub(super) struct Endpoint {
    pub dialect: Dialect,
    /// For SQLite, the path.
    pub url: String,
    pub password: Option<String>,
    tls: Option<Tls>,
    ca_file: Option<PathBuf>,
}

impl StoreSettings {
    pub fn dialect(&self) -> Result<Dialect, BadSetting> {
        match self.url.split_once("://").map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => Ok(Dialect::Postgres),
            Some("mysql") => Ok(Dialect::Mysql),
            Some("sqlite") => Ok(Dialect::Sqlite),
            _ => Err(BadSetting::Url(
                "must start with postgres://, postgresql://, mysql:// (also for MariaDB) or sqlite://".into(),
            )),
        }
    }

    pub(super) fn endpoint(&self) -> Result<Endpoint, BadSetting> {
        let dialect = self.dialect()?;
        let read = |path: &PathBuf| match std::fs::read_to_string(path) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned()),
            Err(error) => Err(BadSetting::Other(format!("password_file: cannot read {}: {error}", path.display()))),
        };
        let password = self.password_file.as_ref().map(read).transpose()?;
        let mut endpoint =
            Endpoint { dialect, url: self.url.clone(), password, tls: self.tls, ca_file: self.ca_file.clone() };
        match self.url.strip_prefix("sqlite://") {
            Some(path) => endpoint.url = path.into(),
            None => endpoint.take_tls_options()?,
        }
        Ok(endpoint)
    }

    /// A password that is not percent-encoded ends up in other parts of the URL, which a driver's
    /// message would quote.
    pub(super) fn explain(&self, bad: BadSetting) -> String {
        let after_host = self.url.split_once("://").and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
        let may_show_password = after_host.is_some_and(|(_, rest)| rest.contains('@'));
        match bad {
            BadSetting::Url(_) if may_show_password => {
                "url: is not valid; percent-encode a password's / ? # and @, or use password_file".into()
            }
            _ => bad.to_string(),
        }
    }
}

impl Endpoint {
    fn take_tls_options(&mut self) -> Result<(), BadSetting> {
        let Some((base, query)) = self.url.split_once('?') else { return Ok(()) };
        let mut kept = vec![];
        for option in query.split('&') {
            let Some((name, value)) = form_urlencoded::parse(option.as_bytes()).next() else { continue };
            match (&*name, &*value.to_lowercase().replace('_', "-")) {
                ("sslrootcert", "system") | ("sslmode" | "ssl-mode", "allow" | "prefer" | "preferred") => {}
                ("sslrootcert" | "ssl-ca", _) => self.ca_file = self.ca_file.take().or(Some((*value).into())),
                ("sslmode" | "ssl-mode", "disable" | "disabled") => self.tls = self.tls.or(Some(Tls::Off)),
                ("sslmode" | "ssl-mode", "require" | "required" | "verify-ca" | "verify-full" | "verify-identity")
                | ("require_ssl", "true") => self.tls = self.tls.or(Some(Tls::Verify)),
                ("sslmode" | "ssl-mode" | "require_ssl" | "verify_ca" | "verify_identity", _) => {
                    let reason = format!("this {name} is not supported; set tls = \"verify\" or \"off\" instead");
                    return Err(BadSetting::Url(reason));
                }
                _ => kept.push(option),
            }
        }
        self.url = if kept.is_empty() { base.into() } else { format!("{base}?{}", kept.join("&")) };
        Ok(())
    }

    /// The authorities to verify the server against, or `None` for no TLS. That is the default only
    /// where nothing leaves the machine.
    pub fn trusted_roots<'a>(
        &self,
        mut hosts: impl Iterator<Item = &'a str>,
    ) -> Result<Option<Vec<CertificateDer<'static>>>, BadSetting> {
        let is_local = |host: &str| {
            host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        };
        let roots = match (self.tls, &self.ca_file) {
            (Some(Tls::Off), _) => return Ok(None),
            (None, None) if hosts.all(is_local) => return Ok(None),
            (_, None) => rustls_native_certs::load_native_certs().certs,
            (_, Some(path)) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| BadSetting::Other(format!("ca_file: cannot read {}: {error}", path.display())))?,
        };
        if roots.is_empty() {
            let reason = "found no certificate authority to verify the server with; name a PEM file in ca_file";
            return Err(BadSetting::Other(reason.into()));
        }
        Ok(Some(roots))
    }
}

pub(super) const TLS_ADVICE: &str =
    "name the authority that signed the server's certificate in ca_file or, on a trusted network, set tls = \"off\"";

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn a_url_keeps_its_server_and_no_error_shows_its_password(
            scheme in "postgres|mysql|oracle",
            query in fuzz::jumble(&["sslmode=", "ssl-mode=", "ssl-ca=", "disable", "require", "&", "?", "=", "%", "a"]),
        ) {
            let server = format!("{scheme}://shop:hunter2@db/shop");
            match (StoreSettings { url: format!("{server}?{query}"), ..StoreSettings::default() }).endpoint() {
                Ok(endpoint) => {
                    let options = endpoint.url.strip_prefix(&server).unwrap().replacen('?', "&", 1);
                    prop_assert!(!options.contains("&sslmode=") && !options.contains("&ssl-mode="));
                    prop_assert!(endpoint.tls != Some(Tls::Off) || query.contains("disable"));
                }
                Err(error) => prop_assert!(!error.to_string().contains("hunter2")),
            }
        }
    }
}
