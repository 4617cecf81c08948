//! Tells when a store that answers reads takes no writes, which its health probe cannot see.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{COMMIT_WINDOW, Result, StoreError};

/// How long a fault counts if nothing more is learned.
const FAULT_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct WriteFaults {
    /// On a full disk a small write may still find room in a page, so a success does not end this.
    full_at: Mutex<Option<Instant>>,
    /// The last failure since a commit hung, as on a server that waits for disk space. A success ends it.
    hung_at: Mutex<Option<Instant>>,
}

impl WriteFaults {
    pub fn are_present(&self) -> bool {
        is_recent(*self.full_at.lock()) || is_recent(*self.hung_at.lock())
    }

    pub fn note_error(&self, error: &StoreError) {
        if let StoreError::Full(_) = error {
            *self.full_at.lock() = Some(Instant::now());
        }
    }

    pub fn note_commit<T>(&self, result: &Result<T>, took: Duration) {
        let mut hung_at = self.hung_at.lock();
        match result {
            Ok(_) => *hung_at = None,
            Err(StoreError::Unknown(_)) if took >= COMMIT_WINDOW => *hung_at = Some(Instant::now()),
            // The commit that hangs still has its row's lock.
            Err(StoreError::Locked) if is_recent(*hung_at) => *hung_at = Some(Instant::now()),
            Err(error) => self.note_error(error),
        }
    }
}

fn is_recent(fault_at: Option<Instant>) -> bool {
    fault_at.is_some_and(|fault_at| fault_at.elapsed() < FAULT_LASTS)
}
