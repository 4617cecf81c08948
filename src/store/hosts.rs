//! The hosts in a store's URL. Connections go to one of them until it fails, then to the next.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::pool::{Adapter, Options};
use super::setup::{durability_faults, not_durable};
use super::sql::Statement;
use super::{Durability, Result, StoreError};

pub(super) struct Hosts<Host> {
    all: Vec<Host>,
    current: AtomicUsize,
    /// Covers the whole log-in, since a frozen server still accepts TCP connections.
    timeout: Duration,
    /// Run on every new connection: the server that takes over is not the one that was checked at start.
    durability_check: Option<String>,
}

impl<Host> Hosts<Host> {
    pub fn new(all: Vec<Host>, options: &Options) -> Self {
        let strict = options.settings.durability == Durability::Strict;
        let durability_check = strict.then(|| options.dialect.file(Statement::UnsafeSettings.into()));
        Self { all, current: AtomicUsize::new(0), timeout: options.settings.connect_timeout, durability_check }
    }

    pub async fn connect<'a, A: Adapter, Opening: Future<Output = Result<A::Type>>>(
        &'a self,
        open: impl Fn(&'a Host) -> Opening,
    ) -> Result<A::Type> {
        let (first, mut failures) = (self.current.load(Relaxed), vec![]);
        for index in (first..self.all.len()).chain(0..first) {
            self.current.store(index, Relaxed);
            match tokio::time::timeout(self.timeout, self.checked::<A>(open(&self.all[index]))).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => failures.push((index, error.of_a_read())),
                Err(_) => failures.push((index, StoreError::Unavailable("connecting timed out".into()))),
            }
        }
        if failures.len() == 1 {
            return Err(failures.remove(0).1);
        }
        let causes: Vec<_> = failures.iter().map(|(index, error)| format!("host {}: {error}", index + 1)).collect();
        let passing = failures.iter().any(|(_, error)| error.is_passing());
        Err(if passing { StoreError::Unavailable } else { StoreError::Rejected }(causes.join("; ")))
    }

    async fn checked<A: Adapter>(&self, opening: impl Future<Output = Result<A::Type>>) -> Result<A::Type> {
        let mut connection = opening.await?;
        if let Some(sql) = &self.durability_check
            && let Some(faults) = durability_faults(A::run(&mut connection, sql, &[]).await?)?
        {
            return Err(StoreError::Rejected(not_durable(&faults)));
        }
        Ok(connection)
    }
}

pub(super) fn one_url_per_host(url: &str) -> impl Iterator<Item = String> {
    let start = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let end = url[start..].find(['/', '?']).map_or(url.len(), |length| start + length);
    let start = url[..end].rfind('@').map_or(start, |at| at + 1);
    url[start..end].split(',').map(move |host| format!("{}{host}{}", &url[..start], &url[end..]))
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
