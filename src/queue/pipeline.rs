//! Keeps two commits of a busy lane in flight, in order.
//!
//! While one batch, the leader, waits for the disk, the next, its follower, inserts its orders. The
//! follower then waits in the database for the leader, and commits only if the leader has. So nobody is
//! served before someone who came earlier, and after a failure both are tried again in their order.

use std::pin::pin;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Queue;
use super::lane::Lane;
use super::round::{Prepared, Round};
use super::ticket::Ticket;
use crate::domain::{Batch, Command};
use crate::store::{COALESCED_ORDERS_MAX, Committed, Contention, Result, StoreError};

/// What the last commit wrote.
#[derive(Default)]
pub(super) struct Written {
    pub writes: usize,
    /// The writes per second that a move has asked for.
    pub pace: Option<i64>,
}

/// A batch and its commit in flight.
struct Sent {
    prepared: Prepared,
    commit: BoxFuture<'static, Result<Committed>>,
}

/// Runs the round, and then its followers for as long as there are any. Each takes the place of `round`
/// once its leader has committed. After an error, `round` is the one that failed.
pub(super) async fn run<'a>(queue: &'a Queue, lane: &'a Lane, round: &mut Round<'a>) -> Result<Written> {
    let Some(prepared) = round.prepare().await? else { return Ok(Written::default()) };
    if follower_min(queue, &prepared).is_none() {
        let writes = round.settle(&prepared, prepared.commit().await)?;
        return Ok(Written { writes, pace: prepared.pace });
    }

    let mut leader = Sent { commit: commit_of(&prepared).boxed(), prepared };
    loop {
        let Sent { prepared, commit } = leader;
        let mut follower = Round::new(queue, lane, vec![]);
        let mut held_back = HeldBack::default();
        let (settled, followed) = {
            let mut settling = pin!(async { round.settle(&prepared, commit.await) });
            follower.tickets = tokio::select! {
                biased;
                writes = &mut settling => return Ok(Written { writes: writes?, pace: prepared.pace }),
                Some(tickets) = async { lane.take_followers(follower_min(queue, &prepared)?).await } => tickets,
            };
            held_back.take_from(&mut follower.tickets, &prepared.batch);
            tokio::join!(settling, follow(&mut follower, &prepared))
        };

        lane.put_back(held_back.rest);
        let writes = match settled {
            Ok(writes) => writes,
            Err(error) => {
                // The follower has failed too, unless the leader's answer was merely lost.
                if let Ok(Some(Sent { prepared, commit })) = followed {
                    drop(follower.settle(&prepared, commit.await));
                }
                lane.put_back(held_back.repeats);
                lane.put_back(follower.tickets);
                return Err(error);
            }
        };
        // All that the leader leaves are repeats, whose place in the lane does not matter.
        lane.put_back(held_back.repeats);
        lane.put_back(std::mem::replace(round, follower).tickets);
        let Some(next) = followed? else { return Ok(Written { writes, pace: None }) };
        leader = next;
    }
}

/// How many purchases must be waiting to follow this batch. `None` if it cannot lead.
///
/// With other writers, a follower could hold a slot that one of them waits for, while the leader waits
/// for that writer. Their commits overlap with this lane's anyway.
fn follower_min(queue: &Queue, prepared: &Prepared) -> Option<usize> {
    let commits_alone = prepared.batch.placed.len() > COALESCED_ORDERS_MAX;
    let is_only_writer = prepared.options.contention == Contention::SoleWriter && queue.settings.width.get() == 1;
    let is_unhindered = !prepared.has_deferred && prepared.pace.is_none();
    if commits_alone && is_only_writer && is_unhindered { prepared.store.follower_min() } else { None }
}

/// Prepares the follower, and sends its commit if it has one.
async fn follow(follower: &mut Round<'_>, leader: &Prepared) -> Result<Option<Sent>> {
    let Some(mut prepared) = follower.prepare().await? else { return Ok(None) };
    prepared.options.follows = leader.batch.new_ids();
    // On a task of its own, so that it starts while the leader is still awaited.
    let task = tokio::spawn(commit_of(&prepared));
    let commit = async { task.await.unwrap_or_else(|panic| Err(StoreError::Unknown(panic.to_string()))) };
    Ok(Some(Sent { prepared, commit: commit.boxed() }))
}

fn commit_of(prepared: &Prepared) -> impl Future<Output = Result<Committed>> + use<> {
    let owned = prepared.clone();
    async move { owned.commit().await }
}

/// The purchases that must wait for the leader's commit. A follower that shared a buyer with its leader
/// could take a row that the leader still needs.
#[derive(Default)]
struct HeldBack {
    /// Those that repeat one of the leader's orders. They take no stock, so anybody may pass them.
    repeats: Vec<Ticket>,
    /// The first other purchase by one of the leader's buyers, and all behind it.
    rest: Vec<Ticket>,
}

impl HeldBack {
    fn take_from(&mut self, tickets: &mut Vec<Ticket>, leader: &Batch) {
        let mut keys: HashMap<_, _> = leader.placed.iter().map(|order| (&order.buyer, Some(&order.key))).collect();
        keys.extend(leader.standings.iter().map(|change| (&change.by.buyer, None)));
        // `None` if the leader does not have this buyer.
        let is_repeat = |ticket: &Ticket| match &ticket.command {
            Command::Place(purchase) => keys.get(&purchase.buyer).map(|key| *key == Some(&purchase.key)),
            _ => None,
        };
        if let Some(position) = tickets.iter().position(|ticket| is_repeat(ticket) == Some(false)) {
            self.rest = tickets.split_off(position);
        }
        self.repeats = tickets.extract_if(.., |ticket| is_repeat(ticket) == Some(true)).collect();
    }
}
