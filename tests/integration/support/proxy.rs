//! A loopback proxy in front of a database, which loses what it is told to.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// What happens to the connection that sends a marked statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// It closes, and the database never sees the statement.
    BeforeSending,
    /// The database runs the statement, and the answer is lost.
    BeforeAnswering,
    /// It closes at once, and the statement reaches the database this much later.
    Ghost(Duration),
    /// It gets no answer, and the database never sees the statement. This one springs again and again.
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Up,
    /// Connections are closed, new ones too.
    Down,
    /// Bytes wait, and nothing is closed.
    Silent,
    Slow(Duration),
}

pub struct Proxy {
    pub url: String,
    link: watch::Sender<LinkState>,
    trap: Trap,
    counts: Arc<Mutex<ConnectionCounts>>,
    _accepting: JoinSet<()>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectionCounts {
    /// Those that have ever hung.
    pub hung: usize,
    pub closed: usize,
}

type Trap = Arc<Mutex<Option<(&'static str, Cut)>>>;

impl Proxy {
    pub async fn to(url: &str) -> Self {
        let target = url.split(['@', '/']).find(|part| part.starts_with("127.0.0.1:")).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&target, &listener.local_addr().unwrap().to_string());
        let (link, watched) = watch::channel(LinkState::Up);
        let trap = Trap::default();
        let mut accepting = JoinSet::new();
        let shared = trap.clone();
        let counts = Arc::<Mutex<ConnectionCounts>>::default();
        let counted = counts.clone();
        accepting.spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while relays.try_join_next().is_some() {}
                let relayed = relay(client, target.clone(), watched.clone(), shared.clone(), counted.clone());
                let counted = counted.clone();
                relays.spawn(async move {
                    relayed.await;
                    counted.lock().closed += 1;
                });
            }
        });
        Self { url, link, trap, counts, _accepting: accepting }
    }

    pub fn set(&self, link: LinkState) {
        self.link.send_replace(link);
    }

    /// Springs once, on the next bytes from a client that hold `marker`.
    pub fn cut_at(&self, marker: &'static str, cut: Cut) {
        *self.trap.lock() = Some((marker, cut));
    }

    pub fn counts(&self) -> ConnectionCounts {
        *self.counts.lock()
    }

    pub fn has_sprung(&self) -> bool {
        self.trap.lock().is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    target: String,
    mut link: watch::Receiver<LinkState>,
    trap: Trap,
    counts: Arc<Mutex<ConnectionCounts>>,
) -> Option<()> {
    let mut server = TcpStream::connect(target).await.ok()?;
    [&client, &server].into_iter().try_for_each(|socket| socket.set_nodelay(true)).ok()?;
    let mut up = vec![0; 1 << 16];
    let mut down = vec![0; 1 << 16];
    loop {
        let (length, from_client) = tokio::select! {
            biased;
            _ = link.wait_for(|link| *link == LinkState::Down) => return None,
            length = client.read(&mut up) => (length, true),
            length = server.read(&mut down) => (length, false),
        };
        let length = length.ok()?;
        if length == 0 {
            return None;
        }
        let bytes = if from_client { &up[..length] } else { &down[..length] };
        let state = *link.wait_for(|link| *link != LinkState::Silent).await.ok()?;
        match state {
            LinkState::Down => return None,
            LinkState::Slow(delay) => tokio::time::sleep(delay).await,
            LinkState::Up | LinkState::Silent => {}
        }
        if !from_client {
            client.write_all(bytes).await.ok()?;
            continue;
        }
        match spring(&trap, bytes) {
            Some(Cut::Hang) => {
                counts.lock().hung += 1;
                while client.read(&mut up).await.ok()? > 0 {}
                return None;
            }
            None => server.write_all(bytes).await.ok()?,
            Some(Cut::BeforeSending) => return None,
            Some(Cut::BeforeAnswering) => return deliver(server, bytes).await,
            Some(Cut::Ghost(delay)) => {
                drop(client);
                tokio::time::sleep(delay).await;
                return deliver(server, bytes).await;
            }
        }
    }
}

fn spring(trap: &Trap, bytes: &[u8]) -> Option<Cut> {
    let mut trap = trap.lock();
    let (_, cut) = trap.filter(|(marker, _)| bytes.windows(marker.len()).any(|part| part == marker.as_bytes()))?;
    if cut != Cut::Hang {
        *trap = None;
    }
    Some(cut)
}

/// Sends the bytes, and stays until the server has fallen quiet.
async fn deliver(mut server: TcpStream, bytes: &[u8]) -> Option<()> {
    server.write_all(bytes).await.ok()?;
    let mut answer = [0; 4096];
    server.readable().await.ok()?;
    while tokio::time::timeout(Duration::from_millis(200), server.read(&mut answer)).await.ok()?.ok()? > 0 {}
    None
}
