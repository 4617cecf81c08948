//! The hosts in a store's URL. Connections go to one of them until it fails, then to the next.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::Statement;
use super::pool::{Adapter, PoolOptions, Sql};
use crate::store::setup::UnsafeSettings;
use crate::store::{Durability, Result, StoreError};

pub(super) struct Hosts<Host> {
    all: Vec<Host>,
    current: AtomicUsize,
    /// Covers the whole log-in, since a frozen server still accepts TCP connections.
    timeout: Duration,
    /// Run on every new connection: the server that takes over is not the one that was checked at start.
    durability_check: Option<Sql>,
}

impl<Host> Hosts<Host> {
    pub fn new<A: Adapter>(all: Vec<Host>, options: &PoolOptions) -> Self {
        let is_strict = options.settings.durability == Durability::Strict;
        Self {
            all,
            current: AtomicUsize::new(0),
            timeout: options.settings.connect_timeout,
            durability_check: is_strict.then(|| Sql::new::<A>(options.dialect, Statement::UnsafeSettings)),
        }
    }

    pub async fn connect<'a, A: Adapter, Opening: Future<Output = Result<A::Type>>>(
        &'a self,
        open: impl Fn(&'a Host) -> Opening,
    ) -> Result<A::Type> {
        let first = self.current.load(Relaxed);
        let mut failures = vec![];
        for index in (first..self.all.len()).chain(0..first) {
            self.current.store(index, Relaxed);
            match tokio::time::timeout(self.timeout, self.checked::<A>(open(&self.all[index]))).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => failures.push((index, error.of_a_read())),
                Err(_) => failures.push((index, StoreError::Unavailable("connecting timed out".into()))),
            }
        }
        Err(combine(failures))
    }

    async fn checked<A: Adapter>(&self, opening: impl Future<Output = Result<A::Type>>) -> Result<A::Type> {
        let mut connection = opening.await?;
        if let Some(sql) = &self.durability_check
            && let Some(faults) = UnsafeSettings::of(A::run(&mut connection, sql, &[]).await?)?
        {
            return Err(StoreError::Rejected(faults.refusal()));
        }
        Ok(connection)
    }
}

/// One error for the failures of all hosts. Trying again can help if it can for any of them.
fn combine(failures: Vec<(usize, StoreError)>) -> StoreError {
    if let [(_, only)] = &failures[..] {
        return only.clone();
    }
    let causes: Vec<_> = failures.iter().map(|(index, error)| format!("host {}: {error}", index + 1)).collect();
    let causes = causes.join("; ");
    if failures.iter().any(|(_, error)| error.is_passing()) {
        StoreError::Unavailable(causes)
    } else {
        StoreError::Rejected(causes)
    }
}

pub(super) fn one_url_per_host(url: &str) -> impl Iterator<Item = String> {
    let after_scheme = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let hosts_end = url[after_scheme..].find(['/', '?']).map_or(url.len(), |length| after_scheme + length);
    let hosts_start = url[..hosts_end].rfind('@').map_or(after_scheme, |at| at + 1);
    let before = &url[..hosts_start];
    let after = &url[hosts_end..];
    url[hosts_start..hosts_end].split(',').map(move |host| format!("{before}{host}{after}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_hosts_are_split() {
        let cases: [(&str, &[&str]); 4] = [
            ("mysql://a:p,w@one,two:7/shop?x=1,2", &["mysql://a:p,w@one/shop?x=1,2", "mysql://a:p,w@two:7/shop?x=1,2"]),
            ("postgresql://[::1]:5,two", &["postgresql://[::1]:5", "postgresql://two"]),
            ("postgres://one?user=a@b", &["postgres://one?user=a@b"]),
            ("postgres:///shop?host=/run", &["postgres:///shop?host=/run"]),
        ];
        for (url, expected) in cases {
            assert_eq!(super::one_url_per_host(url).collect::<Vec<_>>(), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::fuzz::config())]

        #[test]
        fn any_url_gives_one_for_each_host(rest in crate::fuzz::jumble(&["@", ",", "/", "?", ":", "host", "é"])) {
            let url = format!("mysql://{rest}");
            let urls: Vec<_> = super::one_url_per_host(&url).collect();
            proptest::prop_assert!(urls.iter().all(|one| one.starts_with("mysql://") && super::one_url_per_host(one).count() == 1));
            proptest::prop_assert!(urls.len() > 1 || urls == [url]);
        }
    }
}
