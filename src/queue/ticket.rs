//! A command waiting for its answer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::capacity::Admission;
use crate::domain::{Command, OrderId, Outcome, Refusal, StoreName};
use crate::store::StoreError;

pub type Answer = Result<Success, Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Success {
    pub outcome: Outcome,
    /// Whether an earlier request did the work.
    pub replayed: bool,
    pub store: StoreName,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("too many requests are waiting; nothing was written")]
    Overloaded,
    #[error("the item's store did not take the request; nothing was written")]
    Unavailable,
    #[error("the store did not say whether the write was committed; send the same request again")]
    OutcomeUnknown,
    #[error("stored data of this item is damaged, and needs a database administrator; trying again will not help")]
    Damaged,
}

impl From<&StoreError> for Failure {
    fn from(error: &StoreError) -> Self {
        match error {
            StoreError::Unknown(_) => Self::OutcomeUnknown,
            StoreError::Corrupt(_) => Self::Damaged,
            _ => Self::Unavailable,
        }
    }
}

pub struct Receipt(oneshot::Receiver<Answer>);

impl Future for Receipt {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Answer> {
        // Only a panic or the end of the process drops a ticket unanswered.
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Failure::OutcomeUnknown)))
    }
}

pub(super) struct Ticket {
    pub command: Command,
    pub buyer_hash: u32,
    pub deadline: Instant,
    /// It was in a commit that may have taken effect, or may yet.
    pub in_doubt: bool,
    pub admission: Option<Admission>,
    reply: oneshot::Sender<Answer>,
}

impl Ticket {
    pub fn new(command: Command, buyer_hash: u32, timeout: Duration) -> (Self, Receipt) {
        let (reply, receipt) = oneshot::channel();
        let deadline = Instant::now() + timeout;
        (Self { command, buyer_hash, deadline, in_doubt: false, admission: None, reply }, Receipt(receipt))
    }

    pub fn is_purchase(&self) -> bool {
        matches!(self.command, Command::Place(_))
    }

    /// The order that this ticket would change.
    pub fn order(&self) -> Option<OrderId> {
        if let Command::Change(change) = &self.command { Some(change.order) } else { None }
    }

    /// A ticket in doubt ends as a success or as unknown, never as a refusal.
    pub fn answer(self, answer: Answer) {
        let answer = match answer {
            Ok(success) if self.in_doubt => Ok(Success { replayed: false, ..success }),
            Err(_) if self.in_doubt => Err(Failure::OutcomeUnknown),
            certain => certain,
        };
        // The client may have left.
        drop(self.reply.send(answer));
    }
}
