//! `hotrow token`

use std::process::ExitCode;
use std::time::Duration;

use hotrow::config::ConfigOption;
use hotrow::domain::Buyer;
use hotrow::http::mint_token;
use hotrow::terminal;
use humantime_serde::re::humantime::parse_duration;

#[derive(clap::Args)]
pub struct Token {
    /// The buyer that the token stands for
    buyer: Buyer,
    /// How long the token is valid, such as 90s, 15m or 2h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    lifetime: Duration,
}

impl Token {
    pub fn run(self, option: &ConfigOption) -> anyhow::Result<ExitCode> {
        terminal::print(mint_token(&option.load()?.read_token_secret()?, &self.buyer, self.lifetime))?;
        Ok(ExitCode::SUCCESS)
    }
}
