//! `hotrow serve --demo`
//!
//! Its stores and keys are its own and last for one run. It reads no configuration and no secret.

mod crowd;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use hotrow::config::Config;
use hotrow::http::{Keys, Secret, mint_token, server};
use hotrow::service::{Service, shutdown_signal};
use hotrow::terminal;
use tokio::net::TcpListener;

use crowd::Crowd;

const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn run(listen: Option<SocketAddr>) -> anyhow::Result<ExitCode> {
    let shutdown = shutdown_signal()?;
    let folder = tempfile::Builder::new().prefix("hotrow-demo.").tempdir().context("cannot make a temporary folder")?;
    let config = Config::embedded(folder.path())?;
    config.log.install();
    let listener = open_listener(listen, config.listen)?;
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }

    let admin = Secret::generate();
    let token_secret = Secret::generate();
    let keys = Keys { admin: admin.clone(), api: Secret::generate(), token_secret: Some(token_secret.clone()) };
    let service = Service::start(&config, keys, listener, shutdown.clone()).await?;
    tracing::info!(%address, folder = %folder.path().display(), "listening");
    let simulation = async {
        let crowd = Crowd::set_up(address, admin.clone()).await?;
        let token = mint_token(&token_secret, &"you".parse()?, TOKEN_LIFETIME);
        terminal::print(invitation(address, &token, &admin))?;
        crowd.shop().await;
        tracing::info!("the crowd has gone home; the sale stays open");
        anyhow::Ok(())
    };
    let serving = async { anyhow::Ok(service.run().await?) };
    let simulating = async { shutdown.run_until_cancelled(simulation).await.unwrap_or(Ok(())) };
    tokio::try_join!(serving, simulating)?;
    Ok(ExitCode::SUCCESS)
}

/// If no address was asked for and the default port is taken, any free port will do.
fn open_listener(asked_for: Option<SocketAddr>, default: SocketAddr) -> anyhow::Result<TcpListener> {
    let wanted = asked_for.unwrap_or(default);
    let listener = match server::listen(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && asked_for.is_none() => {
            server::listen((wanted.ip(), 0).into())
        }
        result => result,
    };
    listener.with_context(|| format!("cannot listen on {wanted}"))
}

fn invitation(address: SocketAddr, token: &str, admin_key: &Secret) -> String {
    let item = Crowd::FEATURED_ITEM;
    let minutes = Crowd::DURATION.as_secs() / 60;
    let key = admin_key.expose();
    format!(
        "
A sale is about to open, and a simulated crowd will shop for {minutes} minutes.

  Watch it:  http://{address}/console#key={key}

  Join it:   http://{address}/sale/{item}#token={token}

The stores and keys are temporary. Ctrl-C stops the demo and removes them."
    )
}
