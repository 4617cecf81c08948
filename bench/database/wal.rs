//! Gives every trial the write-ahead log (WAL) of a PostgreSQL that has been running for a while.
//!
//! A new server fills each WAL segment with zeroes before its first use, and commits wait for that. Later it
//! reuses old segments, up to `min_wal_size`. Left alone, the first contenders would pay and the later ones not.

use anyhow::{Context, Result};

use super::statements::{COUNT_WAL_SEGMENTS, SWITCH_WAL};
use super::{DatabaseUrl, SqlDialect, SqlSession};
use crate::terminal;

/// 8 GB at the default segment size.
const ALLOCATED_SEGMENTS_MAX: i64 = 512;

pub struct WalControl(Box<dyn SqlSession>);

struct WalSegments {
    existing: i64,
    kept_for_reuse: i64,
}

impl WalControl {
    pub async fn connect(server: &DatabaseUrl) -> Result<Self> {
        Ok(Self(server.connect().await?))
    }

    async fn segments(&mut self) -> Result<WalSegments> {
        let rows = self.0.query(&COUNT_WAL_SEGMENTS, &[]).await.context("--prepare-wal needs a superuser")?;
        let row = rows.first().context("the WAL segments were not counted")?;
        Ok(WalSegments { existing: row.integer(0)?, kept_for_reuse: row.integer(1)? })
    }

    pub async fn segment_count(&mut self) -> Result<i64> {
        Ok(self.segments().await?.existing)
    }

    /// Makes the server create as many segments as it will keep.
    pub async fn allocate(&mut self) -> Result<()> {
        let segments = self.segments().await?;
        let wanted = segments.kept_for_reuse.min(ALLOCATED_SEGMENTS_MAX);
        if segments.existing >= wanted {
            return Ok(());
        }
        for _ in 0..wanted {
            terminal::check_interrupt()?;
            self.0.script(SWITCH_WAL.text(SqlDialect::Postgres)).await?;
        }
        Ok(())
    }

    /// Frees the used segments for reuse, and writes out the pages that earlier trials changed.
    pub async fn checkpoint(&mut self) -> Result<()> {
        self.0.script("CHECKPOINT").await.context("--prepare-wal needs the right to CHECKPOINT")
    }
}
