//! Lets the small requests of many items share one statement.
//!
//! There is no timer: a lone request leaves at once, and those that arrive meanwhile leave together.
//! A statement costs more than a rider does, so a second one runs beside the first only when it is full.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::pool::within;
use super::{Result, StoreError, StoreSettings};

const RIDERS_MAX: usize = 256;
const WAITING_MAX: usize = 65_536;

/// Runs one statement for all the requests, and gives an answer for each, in order.
type Carry<Request, Answer> = Box<dyn Fn(Vec<Request>) -> BoxFuture<'static, Result<Vec<Answer>>> + Send + Sync>;

type ReplyTo<Answer> = oneshot::Sender<Result<Answer>>;

pub(super) struct Convoy<Request, Answer> {
    carry: Carry<Request, Answer>,
    patience: Duration,
    drivers_max: usize,
    state: Mutex<State<Request, Answer>>,
}

struct State<Request, Answer> {
    waiting: VecDeque<(Request, ReplyTo<Answer>)>,
    drivers: usize,
}

impl<Request: Send + 'static, Answer: Send + 'static> Convoy<Request, Answer> {
    pub fn new(settings: &StoreSettings, carry: Carry<Request, Answer>) -> Arc<Self> {
        let (patience, drivers_max) =
            (settings.timeout + settings.connect_timeout, settings.pool_size.get().div_ceil(4));
        Arc::new(Self {
            carry,
            patience,
            drivers_max,
            state: Mutex::new(State { waiting: VecDeque::new(), drivers: 0 }),
        })
    }

    pub async fn ride(self: &Arc<Self>, request: Request) -> Result<Answer> {
        let (sender, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.waiting.len() >= WAITING_MAX {
                return Err(StoreError::Unavailable("too many statements are waiting".into()));
            }
            state.waiting.push_back((request, sender));
            if state.drivers == 0
                || (state.waiting.len().is_multiple_of(RIDERS_MAX) && state.drivers < self.drivers_max)
            {
                state.drivers += 1;
                tokio::spawn(self.clone().drive());
            }
        }
        let lost = |_| StoreError::Unknown("the statement was abandoned".into());
        within(self.patience, async { answer.await.map_err(lost)? }).await
    }

    async fn drive(self: Arc<Self>) {
        while let Some((requests, senders)) = self.board() {
            // A panic must not take one of the few drivers with it. The riders see their senders drop.
            let trip = std::panic::AssertUnwindSafe((self.carry)(requests));
            match futures_util::FutureExt::catch_unwind(trip).await {
                Ok(Ok(answers)) => senders.into_iter().zip(answers).for_each(|(to, answer)| drop(to.send(Ok(answer)))),
                Ok(Err(error)) => senders.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
                Err(_) => {}
            }
        }
    }

    fn board(&self) -> Option<(Vec<Request>, Vec<ReplyTo<Answer>>)> {
        let mut state = self.state.lock();
        if state.drivers > 1 && state.waiting.len() < RIDERS_MAX {
            state.drivers -= 1;
            return None;
        }
        let still_wanted = std::iter::from_fn(|| state.waiting.pop_front()).filter(|(_, sender)| !sender.is_closed());
        let riders: (Vec<_>, Vec<_>) = still_wanted.take(RIDERS_MAX).unzip();
        if riders.0.is_empty() {
            state.drivers -= 1;
            return None;
        }
        Some(riders)
    }
}
