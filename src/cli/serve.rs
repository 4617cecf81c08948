//! `hotrow serve`

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Context;
use hotrow::config::{ConfigOption, EMBEDDED_FOLDER};
use hotrow::http::server;
use hotrow::service::{Service, shutdown_signal};

#[derive(clap::Args)]
pub struct Serve {
    /// Listen here instead of where the configuration says
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Run a sale with a simulated crowd on temporary stores, and print links to its pages
    #[arg(long)]
    demo: bool,
}

impl Serve {
    pub async fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        if self.demo {
            if let Some(path) = &option.config {
                eprintln!("The demo has stores of its own, and does not read {}.", path.display());
            }
            return super::demo::run(self.listen).await;
        }
        let config = option.load_or_create()?;
        config.log.install();
        let keys = config.read_keys()?;
        let address = self.listen.unwrap_or(config.listen);
        let listener = server::listen(address).with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let shutdown = shutdown_signal()?;
        let starting = Service::start(&config, keys, listener, shutdown.clone());
        let Some(service) = shutdown.run_until_cancelled(starting).await.transpose()? else {
            return Ok(ExitCode::SUCCESS);
        };
        tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
        if option.config.is_none() {
            eprintln!("{}", first_steps(address));
        }
        service.run().await?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The commands fetch the keys themselves, so that no key ends up in a log.
fn first_steps(address: SocketAddr) -> String {
    let key = |variable, file| match std::env::var_os(variable) {
        Some(_) => format!("${variable}"),
        None => format!("$(cat {EMBEDDED_FOLDER}/{file})"),
    };
    let admin = key("HOTROW_ADMIN_KEY", "admin.key");
    let api = key("HOTROW_API_KEY", "api.key");
    format!(
        r#"
No configuration was given, so the embedded default is in use: two SQLite stores and generated
keys in ./{EMBEDDED_FOLDER}. From this folder, create an item, buy it and look at its stock:

  curl http://{address}/v1/items -H "Authorization: Bearer {admin}" -d '{{"id": "sneaker", "stock": 100, "store": "hot"}}'
  curl http://{address}/v1/items/sneaker/orders -H "Authorization: Bearer {api}" -H 'Idempotency-Key: first' -d '{{"buyer": "ann"}}'
  curl http://{address}/v1/items/sneaker -H "Authorization: Bearer {api}"
"#
    )
}
