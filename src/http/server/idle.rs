//! Finds and closes idle connections. One sweep over all of them costs a request less than a timer
//! of its own would.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::task::JoinHandle;

/// The time between two sweeps.
pub const TICK: Duration = Duration::from_millis(250);

pub struct OpenConnection {
    pub task: JoinHandle<Result<(), Box<dyn std::error::Error + Send + Sync>>>,
    pub activity: Arc<Activity>,
}

impl OpenConnection {
    /// Counts a tick, and closes the connection if it has been idle for too long.
    pub fn survives_tick(&self, idle_timeout: Duration) -> bool {
        let quiet_ticks = self.activity.quiet_ticks.fetch_add(1, Relaxed);
        let awaits_an_answer = self.activity.in_flight.load(Relaxed) > 0;
        if !awaits_an_answer && TICK * quiet_ticks > idle_timeout {
            self.task.abort();
        }
        !self.task.is_finished()
    }
}

#[derive(Default)]
pub struct Activity {
    in_flight: AtomicU32,
    /// Since the last answer.
    quiet_ticks: AtomicU32,
}

/// While it lives, its connection waits for an answer and is not idle.
pub struct InFlight(Arc<Activity>);

impl InFlight {
    pub fn new(activity: &Arc<Activity>) -> Self {
        activity.in_flight.fetch_add(1, Relaxed);
        Self(activity.clone())
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.quiet_ticks.store(0, Relaxed);
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
