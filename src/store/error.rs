//! What can go wrong in a store, in terms that every adapter shares.

use super::Store;
use crate::domain::{Invalid, StoreName};

/// Every variant but `Unknown` means that nothing was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StoreError {
    /// A guard failed, or the database broke a deadlock. Read and decide again.
    #[error("another writer came first")]
    Conflict,
    #[error("a lock was not released in time")]
    Locked,
    #[error("not reachable: {0}")]
    Unavailable(String),
    #[error("out of disk space: {0}")]
    Full(String),
    /// The statement was sent and no answer came. It may have committed, or may yet.
    #[error("no answer: {0}")]
    Unknown(String),
    /// The database said no, and would again: a wrong password, a missing grant or table.
    #[error("refused: {0}")]
    Rejected(String),
    #[error("stored data is not valid: {0}")]
    Corrupt(String),
}

impl StoreError {
    /// A read leaves nothing in doubt.
    pub(super) fn of_a_read(self) -> Self {
        match self {
            Self::Unknown(cause) => Self::Unavailable(cause),
            other => other,
        }
    }

    /// Whether trying again later can help.
    pub fn is_passing(&self) -> bool {
        !matches!(self, Self::Rejected(_) | Self::Corrupt(_))
    }
}

impl From<Invalid> for StoreError {
    fn from(invalid: Invalid) -> Self {
        Self::Corrupt(format!("a value {invalid}"))
    }
}

/// Why a store cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("store `{store}`: {reason}")]
pub struct SetupError {
    pub store: StoreName,
    pub reason: String,
    pub(super) passing: bool,
}

impl SetupError {
    pub(super) fn new(store: &StoreName, reason: impl Into<String>) -> Self {
        Self { store: store.clone(), reason: reason.into(), passing: false }
    }

    pub(super) fn caused_in(store: &Store) -> impl Fn(StoreError) -> Self {
        |error| Self { store: store.name.clone(), reason: error.to_string(), passing: error.is_passing() }
    }
}

/// A driver's error with its causes, which is where the useful part usually is.
pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
