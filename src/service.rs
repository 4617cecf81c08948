//! One instance of the service, from its start-up checks to its drain.

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::http::server::{self, ServerSettings};
use crate::http::{Api, ApiSettings, Keys};
use crate::instance::{self, Reporter};
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::store::{SetupError, StoreError, Stores};

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("could not lease order ids from the store `normal`: {0}")]
    Ids(StoreError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Service {
    listener: TcpListener,
    settings: ServerSettings,
    stores: Arc<Stores>,
    queue: Arc<Queue>,
    reporter: Arc<Reporter>,
    metrics: Arc<Metrics>,
    api: Arc<Api>,
    shutdown: CancellationToken,
}

impl Service {
    /// Checks the stores. Nothing is accepted from the listener until [`Self::run`].
    pub async fn start(
        config: &Config,
        keys: Keys,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> Result<Self, ServiceError> {
        let metrics = Arc::new(Metrics::default());
        let stores = Stores::open(&config.stores, config.migrations(), &metrics).await?;
        let queue = Queue::new(config.queue.clone(), stores.clone(), metrics.clone());
        let address = listener.local_addr()?.to_string();
        let reporter = Reporter::start(address, stores.clone(), queue.clone(), metrics.clone());
        let reporter = reporter.await.map_err(ServiceError::Ids)?;
        let settings = ApiSettings { keys, rate_limits: config.rate_limits.clone(), buyers: config.buyers.clone() };
        let api =
            Api::new(stores.clone(), queue.clone(), reporter.clone(), metrics.clone(), settings, shutdown.clone());
        Ok(Self { listener, settings: config.http.clone(), stores, queue, reporter, metrics, api, shutdown })
    }

    /// Serves until the shutdown signal, then answers what is in the lanes, within the deadline.
    pub async fn run(self) -> Result<(), ServiceError> {
        let Self { listener, settings, stores, queue, reporter, metrics, api, shutdown } = self;
        let mut background_tasks = instance::spawn_background_tasks(&stores, &queue, &reporter, &metrics);

        let handler = move |request, peer| api.clone().answer(request, peer);
        let deadline = async {
            shutdown.cancelled().await;
            tracing::info!("draining");
            Ok(Instant::now() + settings.shutdown_timeout)
        };
        let ((), deadline) = tokio::try_join!(server::serve(listener, &settings, shutdown.clone(), handler), deadline)?;
        background_tasks.shutdown().await;
        if timeout_at(deadline, queue.drain()).await.is_err() {
            tracing::warn!("the lanes were not empty at the shutdown deadline");
        }
        // A lease that is not handed back runs out by itself.
        drop(timeout(std::time::Duration::from_secs(1), reporter.sign_off()).await);
        tracing::info!("stopped");
        Ok(())
    }
}

/// Cancelled by SIGTERM or Ctrl-C.
pub fn shutdown_signal() -> std::io::Result<CancellationToken> {
    use tokio::signal::unix::{SignalKind, signal};
    let token = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let token = token.clone();
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}
