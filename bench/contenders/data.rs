//! Where a contender keeps its data. It is removed when dropped, and may outlast the processes of one trial.

use anyhow::{Context, Result};

use super::keys::ScratchKeys;
use crate::blocking::block_on;
use crate::case::Contender;
use crate::database::DatabaseUrl;
use crate::database::scratch::Scratch;
use crate::database::statements::SCHEMA;

pub struct ScratchData {
    /// By the store's name. A peer has only `normal`.
    pub(super) stores: Vec<(&'static str, Scratch)>,
    keys: Option<ScratchKeys>,
}

impl ScratchData {
    pub fn create(contender: Contender, server: &DatabaseUrl, redis: Option<&str>) -> Result<Self> {
        let normal = Scratch::create(server)?;
        let Contender::Peer(peer) = contender else {
            // hotrow creates its own tables.
            return Ok(Self { stores: vec![("normal", normal), ("hot", Scratch::create(server)?)], keys: None });
        };
        block_on(async { normal.database.connect().await?.script(SCHEMA.text(server.dialect)).await })?;
        let keys = match redis {
            Some(url) if peer.needs_redis() => Some(ScratchKeys::open(url, &normal.name)?),
            _ => None,
        };
        Ok(Self { stores: vec![("normal", normal)], keys })
    }

    pub(super) fn store(&self, name: &str) -> Result<&Scratch> {
        let (_, scratch) = self.stores.iter().find(|(each, _)| *each == name).context("no such store")?;
        Ok(scratch)
    }

    pub(super) fn keys(&self) -> Result<&ScratchKeys> {
        self.keys.as_ref().context("this peer needs Redis")
    }

    pub fn vacuum(&self) -> Result<()> {
        self.stores.iter().try_for_each(|(_, scratch)| block_on(scratch.vacuum()))
    }
}
