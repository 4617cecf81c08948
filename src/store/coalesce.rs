//! Lets the small requests of many items share one statement.
//!
//! There is no timer: a lone request runs at once, and those that arrive meanwhile run together.
//! A statement costs more than a request does, so a second one runs beside the first only when it is full,
//! or when the first is slow.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::driver::within;
use super::{Result, StoreError, StoreSettings};

const GROUP_MAX: usize = 256;
const WAITING_MAX: usize = 65_536;
const SLOW_AFTER: Duration = Duration::from_millis(100);

/// A statement that serves a group of requests.
pub(super) trait GroupStatement: Send + Sync + 'static {
    type Request: Send + Sync;
    type Answer: Send;

    /// Gives an answer for each request, in order.
    fn run(&self, group: &[Self::Request]) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type ReplyTo<S> = oneshot::Sender<Result<<S as GroupStatement>::Answer>>;
type Group<S> = (Vec<<S as GroupStatement>::Request>, Vec<ReplyTo<S>>);

pub(super) struct Coalescer<S: GroupStatement> {
    pub statement: S,
    timeout: Duration,
    runners_max: usize,
    backlog: Mutex<Backlog<S>>,
}

struct Backlog<S: GroupStatement> {
    waiting: VecDeque<(S::Request, ReplyTo<S>)>,
    /// The tasks that take groups from `waiting`.
    runners: usize,
    /// How many of them are in a statement that is slow.
    slow_runners: usize,
}

impl<S: GroupStatement> Coalescer<S> {
    pub fn new(statement: S, settings: &StoreSettings) -> Arc<Self> {
        Arc::new(Self {
            statement,
            timeout: settings.timeout + settings.connect_timeout,
            runners_max: settings.pool_size.get().div_ceil(4).max(2),
            backlog: Mutex::new(Backlog { waiting: VecDeque::new(), runners: 0, slow_runners: 0 }),
        })
    }

    pub async fn submit(self: &Arc<Self>, request: S::Request) -> Result<S::Answer> {
        let (reply_to, answer) = oneshot::channel();
        self.enqueue(request, reply_to)?;
        let abandoned = |_| StoreError::Unknown("the statement was abandoned".into());
        within(self.timeout, async { answer.await.map_err(abandoned)? }).await
    }

    fn enqueue(self: &Arc<Self>, request: S::Request, reply_to: ReplyTo<S>) -> Result<()> {
        let mut backlog = self.backlog.lock();
        if backlog.waiting.len() >= WAITING_MAX {
            return Err(StoreError::Unavailable("too many statements are waiting".into()));
        }
        backlog.waiting.push_back((request, reply_to));
        let fills_a_group = backlog.waiting.len().is_multiple_of(GROUP_MAX);
        if backlog.runners == backlog.slow_runners || fills_a_group {
            self.add_runner(&mut backlog);
        }
        Ok(())
    }

    fn add_runner(self: &Arc<Self>, backlog: &mut Backlog<S>) {
        if backlog.runners < self.runners_max && !backlog.waiting.is_empty() {
            backlog.runners += 1;
            tokio::spawn(self.clone().run_groups());
        }
    }

    /// If the work is slow, another runner takes the groups behind it.
    async fn without_blocking_others<T>(self: &Arc<Self>, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(result) = tokio::time::timeout(SLOW_AFTER, &mut work).await {
            return result;
        }
        {
            let mut backlog = self.backlog.lock();
            backlog.slow_runners += 1;
            self.add_runner(&mut backlog);
        }
        let result = work.await;
        self.backlog.lock().slow_runners -= 1;
        result
    }

    async fn run_groups(self: Arc<Self>) {
        while let Some((group, replies)) = self.next_group() {
            // A panic must not end one of the few runners. Its group sees the senders drop.
            let statement = AssertUnwindSafe(self.statement.run(&group)).catch_unwind();
            let Ok(result) = self.without_blocking_others(statement).await else { continue };
            match result {
                Ok(answers) => {
                    for (reply_to, answer) in replies.into_iter().zip(answers) {
                        drop(reply_to.send(Ok(answer)));
                    }
                }
                Err(error) => {
                    for reply_to in replies {
                        drop(reply_to.send(Err(error.clone())));
                    }
                }
            }
        }
    }

    /// `None` ends the runner that asks.
    fn next_group(&self) -> Option<Group<S>> {
        let mut backlog = self.backlog.lock();
        let is_spare = backlog.runners - backlog.slow_runners > 1 && backlog.waiting.len() < GROUP_MAX;
        if !is_spare {
            let waiting = std::iter::from_fn(|| backlog.waiting.pop_front());
            let still_wanted = waiting.filter(|(_, reply_to)| !reply_to.is_closed());
            let (group, replies): (Vec<_>, Vec<_>) = still_wanted.take(GROUP_MAX).unzip();
            if !group.is_empty() {
                return Some((group, replies));
            }
        }
        backlog.runners -= 1;
        None
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(10);
    const FAILS: usize = 1_000_000;
    const PANICS: usize = 1_000_001;
    const HANGS: usize = 1_000_002;

    /// Answers each number with its double, and notes the groups that it ran.
    #[derive(Default)]
    struct Doubler(Mutex<Vec<Vec<usize>>>);

    impl GroupStatement for Doubler {
        type Request = usize;
        type Answer = usize;

        async fn run(&self, group: &[usize]) -> Result<Vec<usize>> {
            self.0.lock().push(group.to_vec());
            sleep(if group.contains(&HANGS) { 200 * ROUND_TRIP } else { ROUND_TRIP }).await;
            assert!(!group.contains(&PANICS), "a planted bug");
            if group.contains(&FAILS) {
                return Err(StoreError::Locked);
            }
            Ok(group.iter().map(|number| number * 2).collect())
        }
    }

    fn doubler() -> Arc<Coalescer<Doubler>> {
        Coalescer::new(Doubler::default(), &StoreSettings::default())
    }

    async fn submit_after(coalescer: &Arc<Coalescer<Doubler>>, milliseconds: u64, number: usize) -> Result<usize> {
        sleep(Duration::from_millis(milliseconds)).await;
        coalescer.submit(number).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_request_runs_at_once_and_those_behind_it_run_together() {
        let coalescer = doubler();
        let started = Instant::now();
        let answers = join_all([1, 2, 3].map(|number| submit_after(&coalescer, 2 * (number as u64 - 1), number))).await;
        assert_eq!(answers, [Ok(2), Ok(4), Ok(6)]);
        assert_eq!(*coalescer.statement.0.lock(), [vec![1], vec![2, 3]]);
        assert_eq!(started.elapsed(), 2 * ROUND_TRIP);
    }

    #[tokio::test(start_paused = true)]
    async fn full_groups_run_side_by_side_on_a_quarter_of_the_pool() {
        let coalescer = doubler();
        let started = Instant::now();
        let submit = |number| {
            let coalescer = coalescer.clone();
            tokio::spawn(async move { coalescer.submit(number).await })
        };
        let answers = join_all((0..8 * GROUP_MAX).map(submit)).await;
        for (number, answer) in answers.into_iter().enumerate() {
            assert_eq!(answer.unwrap(), Ok(number * 2));
        }
        assert!(coalescer.statement.0.lock().iter().all(|group| group.len() <= GROUP_MAX));
        assert!((2 * ROUND_TRIP..=3 * ROUND_TRIP).contains(&started.elapsed()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_statement_is_overtaken() {
        let coalescer = doubler();
        let others = async { [submit_after(&coalescer, 1, 1).await, submit_after(&coalescer, 500, 2).await] };
        tokio::select! {
            _ = coalescer.submit(HANGS) => panic!("the others waited for it"),
            answers = others => assert_eq!(answers, [Ok(2), Ok(4)]),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_whose_caller_has_left_never_runs() {
        let coalescer = doubler();
        let impatient = timeout(ROUND_TRIP / 2, submit_after(&coalescer, 1, 2));
        let (_, left, _) = tokio::join!(coalescer.submit(1), impatient, submit_after(&coalescer, 2, 3));
        assert!(left.is_err());
        assert_eq!(*coalescer.statement.0.lock(), [[1], [3]]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_or_a_panic_reaches_its_own_group_and_no_other() {
        let coalescer = doubler();
        for (bad, error) in
            [(FAILS, StoreError::Locked), (PANICS, StoreError::Unknown("the statement was abandoned".into()))]
        {
            let answers = tokio::join!(coalescer.submit(bad), coalescer.submit(1), submit_after(&coalescer, 1, 2));
            assert_eq!(answers, (Err(error.clone()), Err(error), Ok(4)));
        }
    }
}
