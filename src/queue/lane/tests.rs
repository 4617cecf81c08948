//! Who gets in, and who goes next.

use std::num::NonZeroUsize;
use std::time::Duration;

use futures_util::FutureExt;

use super::*;
use crate::domain::{Caller, OrderId, Purchase, Quantity};

fn lane_with(capacity: &Arc<Capacity>, settings: QueueSettings) -> Arc<Lane> {
    Lane::new("item".parse().unwrap(), capacity.clone(), &settings)
}

fn lane() -> Arc<Lane> {
    lane_with(&Capacity::new(None, 100_000), QueueSettings::default())
}

/// `buy N`, `confirm N`, `expire N` or `revise 0`. N is the buyer, or the order.
fn command(text: &str) -> Command {
    let (verb, number) = text.split_once(' ').unwrap();
    let change = |action| Command::Change(Change { order: OrderId(number.parse().unwrap()), action, by: None });
    match verb {
        "buy" => Command::Place(Purchase {
            buyer: number.parse().unwrap(),
            key: "k".parse().unwrap(),
            quantity: Quantity::ONE,
            lines: vec![],
            reference: None,
            caller: Caller::Shop,
        }),
        "confirm" => change(Action::Confirm { reference: None }),
        "expire" => change(Action::Expire),
        _ => Command::Revise(Box::default()),
    }
}

/// Returns the permit, if this ticket got one, or why the ticket was turned away.
fn admit(lane: &Lane, text: &str) -> Result<Option<Permit>, Failure> {
    let buyer_hash = text.strip_prefix("buy ").map_or(0, |buyer| buyer.parse().unwrap());
    let (ticket, receipt) = Ticket::new(command(text), buyer_hash, Duration::from_secs(5));
    let permit = lane.admit(ticket);
    match receipt.now_or_never() {
        Some(answer) => Err(answer.unwrap_err()),
        None => Ok(permit),
    }
}

fn admit_all(lane: &Lane, texts: &[&str]) -> Vec<Permit> {
    texts.iter().filter_map(|text| admit(lane, text).unwrap()).collect()
}

#[track_caller]
fn assert_batch(batch: &[Ticket], texts: &[&str]) {
    let commands: Vec<_> = batch.iter().map(|ticket| ticket.command.clone()).collect();
    assert_eq!(commands, texts.iter().map(|text| command(text)).collect::<Vec<_>>());
}

#[test]
fn one_worker_serves_a_lane_until_it_is_empty() {
    let lane = lane();
    let mut permits = admit_all(&lane, &["buy 1", "buy 2"]);
    assert_eq!(permits.len(), 1);
    let (permit, batch) = lane.take(permits.remove(0), BATCH_MAX).unwrap();
    assert_batch(&batch, &["buy 1", "buy 2"]);
    assert!(lane.take(permit, BATCH_MAX).is_none());
    assert_eq!(admit_all(&lane, &["buy 3"]).len(), 1);
}

#[test]
fn tickets_that_are_put_back_go_before_newcomers() {
    let lane = lane();
    let permit = admit_all(&lane, &["buy 1", "buy 2", "buy 3"]).remove(0);
    let (permit, batch) = lane.take(permit, 2).unwrap();
    admit_all(&lane, &["buy 4"]);
    lane.put_back(batch);
    assert_batch(&lane.take(permit, BATCH_MAX).unwrap().1, &["buy 1", "buy 2", "buy 3", "buy 4"]);
}

#[test]
fn kinds_take_turns_and_an_expiry_waits_for_its_confirm() {
    let lane = lane();
    let texts = ["buy 1", "buy 2", "expire 7", "expire 8", "confirm 7", "revise 0", "revise 0"];
    let mut permit = admit_all(&lane, &texts).remove(0);
    let turns: [&[&str]; 6] =
        [&["expire 8"], &["revise 0"], &["confirm 7"], &["expire 7"], &["revise 0"], &["buy 1", "buy 2"]];
    for expected in turns {
        let batch;
        (permit, batch) = lane.take(permit, BATCH_MAX).unwrap();
        assert_batch(&batch, expected);
    }
}

#[test]
fn two_full_batches_of_expiries_go_before_each_of_purchases_and_only_those_are_paced() {
    let lane = lane();
    let mut permit = admit_all(&lane, &["buy 1", "buy 2", "confirm 8", "confirm 9"]).remove(0);
    admit_all(&lane, &["expire 7"; 2 * BATCH_MAX + 1]);
    let full = &["expire 7"; BATCH_MAX][..];
    for expected in [full, &["confirm 8", "confirm 9"], full, &["buy 1"], &["expire 7"], &["buy 2"]] {
        let batch;
        (permit, batch) = lane.take(permit, 1).unwrap();
        assert_batch(&batch, expected);
    }
}

#[test]
fn orders_and_expiries_cannot_shut_each_other_out() {
    let capacity = Capacity::new(None, 100);
    let [stormed, quiet] = [(); 2].map(|()| lane_with(&capacity, QueueSettings::default()));
    assert_eq!((0..200).filter(|_| admit(&stormed, "buy 1").is_ok()).count(), 75);
    assert_eq!((0..200).filter(|_| admit(&quiet, "expire 7").is_ok()).count(), 100);
    assert!(admit(&quiet, "buy 1").is_ok());
}

#[test]
fn few_lanes_of_a_store_expire_large_batches_at_once() {
    let capacity = Capacity::new(None, 100_000);
    let start_batch = |holds| {
        let lane = lane_with(&capacity, QueueSettings::default());
        let permit = admit_all(&lane, &vec!["expire 7"; holds]).remove(0);
        let (_, batch) = lane.take(permit, BATCH_MAX).unwrap();
        lane.admit_batch(&batch).now_or_never()
    };
    let running: Vec<_> = (0..10).filter_map(|_| start_batch(1000)).collect();
    assert_eq!(running.len(), 4);
    assert!(start_batch(10).is_some());
}

#[test]
fn a_crowd_is_split_into_two_even_batches() {
    let lane = lane();
    let permit = admit_all(&lane, &["buy 1"; 1000]).remove(0);
    let (permit, first) = lane.take(permit, BATCH_MAX).unwrap();
    let (_, second) = lane.take(permit, BATCH_MAX).unwrap();
    assert_eq!([first.len(), second.len()], [500, 500]);
}

#[test]
fn a_lane_full_of_purchases_still_admits_a_payment() {
    let settings = QueueSettings { lane_depth: NonZeroUsize::new(2).unwrap(), ..QueueSettings::default() };
    let lane = lane_with(&Capacity::new(None, 100), settings);
    admit_all(&lane, &["buy 1", "buy 2"]);
    assert_eq!(admit(&lane, "buy 3").err(), Some(Failure::Overloaded));
    assert!(admit(&lane, "confirm 7").is_ok());
}

#[test]
fn a_deep_lane_leaves_a_quarter_of_its_store_to_the_others() {
    let capacity = Capacity::new(None, 100);
    let stormed = lane_with(&capacity, QueueSettings::default());
    let quiet = lane_with(&capacity, QueueSettings::default());
    assert_eq!((0..100).filter(|_| admit(&stormed, "buy 1").is_ok()).count(), 75);
    assert_eq!((0..100).filter(|_| admit(&quiet, "buy 1").is_ok()).count(), SHALLOW);
    drop((stormed, quiet));
    assert_eq!(capacity.used(), 0);
}

#[test]
fn a_buyer_is_in_one_batch_at_a_time() {
    let settings = QueueSettings { width: NonZeroUsize::new(2).unwrap(), ..QueueSettings::default() };
    let lane = lane_with(&Capacity::new(None, 100), settings);
    let mut permits = admit_all(&lane, &["buy 1", "buy 1", "buy 2"]);
    let (first, _) = lane.take(permits.remove(0), 1).unwrap();
    assert_batch(&lane.take(permits.remove(0), BATCH_MAX).unwrap().1, &["buy 2"]);
    assert_batch(&lane.take(first, BATCH_MAX).unwrap().1, &["buy 1"]);
}

#[test]
fn followers_are_taken_once_there_are_enough_and_nothing_else_waits() {
    let lane = lane();
    let _permit = admit_all(&lane, &["buy 1", "buy 2"]);
    let mut taking = Box::pin(lane.take_followers(3));
    assert!((&mut taking).now_or_never().is_none());
    admit_all(&lane, &["buy 3"]);
    assert_batch(&taking.now_or_never().unwrap().unwrap(), &["buy 1", "buy 2", "buy 3"]);

    admit_all(&lane, &["buy 4", "buy 5", "buy 6", "confirm 7"]);
    assert!(lane.take_followers(3).now_or_never().unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn only_a_busy_lane_lingers_and_only_until_its_clients_are_back() {
    for (answered, back, waited) in
        [(LINGER_FROM - 1, 0, Duration::ZERO), (40, 39, LINGER_MAX), (40, 40, Duration::ZERO)]
    {
        let lane = lane();
        let permit = admit_all(&lane, &vec!["buy 1"; answered]).remove(0);
        let _taken = lane.take(permit, BATCH_MAX);
        let started = tokio::time::Instant::now();
        tokio::join!(biased; lane.linger(), async { admit_all(&lane, &vec!["buy 1"; back]) });
        assert_eq!(started.elapsed(), waited);
    }
}
