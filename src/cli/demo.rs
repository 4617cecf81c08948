//! `hotrow serve --demo`
//!
//! Its stores and keys are its own and last for one run. It reads no configuration and no secret.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use hotrow::config::Config;
use hotrow::http::{Crowd, Keys, Secret, mint_token, server};
use hotrow::service::{Service, shutdown_signal};
use hotrow::terminal;

const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn run(listen: Option<SocketAddr>) -> anyhow::Result<ExitCode> {
    let shutdown = shutdown_signal()?;
    let folder = tempfile::Builder::new().prefix("hotrow-demo.").tempdir().context("cannot make a temporary folder")?;
    let config = Config::embedded(folder.path())?;
    config.log.install();
    let wanted = listen.unwrap_or(config.listen);
    let listener = match server::listen(wanted) {
        Err(error) if error.kind() == ErrorKind::AddrInUse && listen.is_none() => {
            server::listen((wanted.ip(), 0).into())
        }
        result => result,
    };
    let listener = listener.with_context(|| format!("cannot listen on {wanted}"))?;
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }

    let (admin, token_secret) = (Secret::generate(), Secret::generate());
    let keys = Keys { admin: admin.clone(), api: Secret::generate(), token_secret: Some(token_secret.clone()) };
    let service = Service::start(&config, keys, listener, shutdown.clone()).await?;
    tracing::info!(%address, folder = %folder.path().display(), "listening");
    let show = async {
        let crowd = Crowd::gather(address, admin.clone()).await?;
        let token = mint_token(&token_secret, &"you".parse()?, TOKEN_LIFETIME);
        terminal::print(invitation(address, &token, &admin))?;
        crowd.shop().await;
        tracing::info!("the crowd has gone home; the sale stays open");
        anyhow::Ok(())
    };
    tokio::try_join!(async { Ok(service.run().await?) }, async {
        shutdown.run_until_cancelled(show).await.unwrap_or(Ok(()))
    },)?;
    Ok(ExitCode::SUCCESS)
}

fn invitation(address: SocketAddr, token: &str, admin_key: &Secret) -> String {
    let (item, minutes, key) = (Crowd::HEADLINE, Crowd::STAY.as_secs() / 60, admin_key.expose());
    format!(
        "
A sale is about to open, and a simulated crowd will shop for {minutes} minutes.

  Watch it:  http://{address}/console#key={key}

  Join it:   http://{address}/sale/{item}#token={token}

The stores and keys are temporary. Ctrl-C stops the demo and removes them."
    )
}
