//! Accepts connections, serves HTTP/1.1 and HTTP/2 on them, and sheds the idle ones.

pub(super) mod body;
mod idle;
mod pieces;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use serde::Deserialize;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use idle::{Activity, InFlight, OpenConnection, TICK};
use pieces::InPieces;

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<Full<Bytes>>;

const HEADER_BYTES_MAX: usize = 32 * 1024;
const HTTP2_STREAMS_MAX: u32 = 1024;
const LISTEN_BACKLOG: u32 = 8192;
/// At the connection limit, a client that has been quiet this long gives up its place.
const IDLE_TIMEOUT_WHEN_FULL: Duration = Duration::from_millis(500);
/// Kept back from clients, so that the stores can always reconnect.
const RESERVED_DESCRIPTORS: u64 = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub max_connections: std::num::NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub shutdown_timeout: Duration,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            max_connections: const { std::num::NonZeroUsize::new(20_000).unwrap() },
            idle_timeout: Duration::from_secs(75),
            shutdown_timeout: Duration::from_secs(15),
        }
    }
}

/// Binds with a backlog deep enough for the first instant of a sale.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit this.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Serves until `shutdown`, then until the requests in flight are answered or time is up.
pub async fn serve<Handler, Answer>(
    listener: TcpListener,
    settings: &ServerSettings,
    shutdown: CancellationToken,
    handler: Handler,
) -> io::Result<()>
where
    Handler: Fn(Request, SocketAddr) -> Answer + Clone + Send + 'static,
    Answer: Future<Output = Response> + Send + 'static,
{
    let capacity = connection_capacity(settings)?;
    let mut protocols = auto::Builder::new(TokioExecutor::new());
    // Without half_close, hyper reads ahead to notice a client leaving, and takes a new buffer for each request.
    protocols.http1().max_buf_size(HEADER_BYTES_MAX).writev(false).half_close(true);
    protocols.http2().max_concurrent_streams(HTTP2_STREAMS_MAX).max_header_list_size(HEADER_BYTES_MAX as u32);
    let graceful = GracefulShutdown::new();
    let mut connections: Vec<OpenConnection> = Vec::new();
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut accept_failed = false;

    loop {
        let full = accept_failed || graceful.count() >= capacity;
        tokio::select! {
            () = shutdown.cancelled() => break,
            _ = ticks.tick() => {
                let idle_timeout = if full { IDLE_TIMEOUT_WHEN_FULL } else { settings.idle_timeout };
                connections.retain(|connection| connection.survives_tick(idle_timeout));
                accept_failed = false;
            }
            accepted = listener.accept(), if !full => match accepted {
                Ok((stream, peer)) => {
                    let activity = Arc::new(Activity::default());
                    let handler = handler.clone();
                    let service_activity = activity.clone();
                    let service = service_fn(move |request| {
                        let in_flight = InFlight::new(&service_activity);
                        handler(request, peer).map(move |response| {
                            drop(in_flight);
                            Ok::<_, Infallible>(response.map(InPieces::from))
                        })
                    });
                    let served = protocols.serve_connection(TokioIo::new(stream), service).into_owned();
                    let task = tokio::spawn(graceful.watch(served));
                    connections.push(OpenConnection { task, activity });
                }
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    accept_failed = true;
                }
            },
        }
    }

    drop(listener);
    let close_idle_connections = async {
        loop {
            ticks.tick().await;
            connections.retain(|connection| connection.survives_tick(IDLE_TIMEOUT_WHEN_FULL));
        }
    };
    tokio::select! {
        () = graceful.shutdown() => {}
        _ = tokio::time::timeout(settings.shutdown_timeout, close_idle_connections) => {
            tracing::warn!("requests were still in flight at the shutdown deadline");
        }
    }
    Ok(())
}

fn connection_capacity(settings: &ServerSettings) -> io::Result<usize> {
    let wanted = settings.max_connections.get() as u64;
    let descriptors = rlimit::increase_nofile_limit(wanted + RESERVED_DESCRIPTORS)?;
    // Under a low limit, clients still get half.
    let for_clients = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(descriptors / 2);
    let capacity = wanted.min(for_clients);
    if capacity < wanted {
        tracing::warn!(capacity, "the open-file limit is below http.max_connections; raise it with ulimit -n");
    }
    Ok(capacity as usize)
}
