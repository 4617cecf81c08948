//! Which items to promote to a hot store, and which to send back. The policy has no I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::domain::{ItemId, StoreName};
use crate::store::{Heat, InstanceReport};

/// An instance with heat to report does so every second. An older report is a dead instance's.
const FRESH_FOR: Duration = Duration::from_secs(3);

/// The instances' reports as one list, the hottest item first.
pub fn hottest(reports: &[(InstanceReport, Duration)]) -> Vec<Heat> {
    let mut items = BTreeMap::<&ItemId, Heat>::new();
    for heat in reports.iter().filter(|(_, age)| *age < FRESH_FOR).flat_map(|(report, _)| &report.hottest) {
        let sum = items.entry(&heat.item).or_insert(Heat { requests_per_second: 0.0, lane_depth: 0, ..heat.clone() });
        sum.requests_per_second += heat.requests_per_second;
        sum.lane_depth += heat.lane_depth;
        sum.batch_size = sum.batch_size.max(heat.batch_size);
    }
    let mut items: Vec<_> = items.into_values().collect();
    items.sort_by(|a, b| b.requests_per_second.total_cmp(&a.requests_per_second));
    items
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// Requests a second. The gap between the two, and the two waits, keep an item from flapping.
    pub promote_above: f64,
    pub demote_below: f64,
    pub promote_after: Duration,
    pub demote_after: Duration,
    pub moves_max: usize,
    pub items_per_store_max: usize,
}

/// The deployment at one moment.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub heat: Vec<Heat>,
    /// What an item that `heat` leaves out may be getting. Infinite if no instance reports.
    pub unlisted_rate: f64,
    /// The items of each hot store that can be moved to and from.
    pub hot_stores: BTreeMap<StoreName, BTreeSet<ItemId>>,
    /// Items whose sale is about to start, the soonest first.
    pub starting: Vec<ItemId>,
    pub pinned: BTreeSet<ItemId>,
    /// Items under way, by anyone, and where to.
    pub moving: BTreeMap<ItemId, StoreName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedMove {
    pub item: ItemId,
    pub to: StoreName,
    pub reason: String,
}

pub struct Watcher {
    policy: Policy,
    normal: StoreName,
    hot_since: BTreeMap<ItemId, Duration>,
    cool_since: BTreeMap<ItemId, Duration>,
}

impl Watcher {
    pub fn new(policy: Policy, normal: StoreName) -> Self {
        Self { policy, normal, hot_since: BTreeMap::new(), cool_since: BTreeMap::new() }
    }

    /// `now` is any steady clock. Two watchers that see the same choose the same, so they help each other.
    pub fn decide(&mut self, now: Duration, situation: &Situation) -> Vec<PlannedMove> {
        let Policy { promote_above, demote_below, promote_after, demote_after, .. } = self.policy;
        let rates: BTreeMap<_, _> = situation.heat.iter().map(|heat| (&heat.item, heat.requests_per_second)).collect();
        let starting: BTreeSet<_> = situation.starting.iter().collect();
        let promoted: BTreeSet<_> = situation.hot_stores.values().flatten().collect();
        let is_cool =
            |item| rates.get(item).unwrap_or(&situation.unlisted_rate) < &demote_below && !starting.contains(item);
        let hot =
            situation.heat.iter().filter(|heat| heat.requests_per_second >= promote_above && heat.store == self.normal);
        self.hot_since = still(&self.hot_since, hot.clone().map(|heat| &heat.item), now);
        self.cool_since = still(&self.cool_since, promoted.iter().copied().filter(|item| is_cool(*item)), now);

        let heated = hot.filter(|heat| now - self.hot_since[&heat.item] >= promote_after).map(|heat| {
            let reason = format!(
                "{:.0} requests a second, and at least {promote_above} for {promote_after:?}",
                heat.requests_per_second
            );
            (&heat.item, reason)
        });
        let upcoming = situation.starting.iter().map(|item| (item, "its sale is about to start".to_owned()));
        let mut placed: BTreeMap<_, _> = situation.moving.clone();
        let (mut decisions, is_free) =
            (vec![], |item: &ItemId| !situation.pinned.contains(item) && !situation.moving.contains_key(item));
        for (item, reason) in heated.chain(upcoming).filter(|(item, _)| is_free(item) && !promoted.contains(item)) {
            if let Some(to) = self.emptiest(situation, &rates, &placed).filter(|_| placed.len() < self.policy.moves_max)
                && placed.insert(item.clone(), to.clone()).is_none()
            {
                decisions.push(PlannedMove { item: item.clone(), to, reason });
            }
        }
        let cooled = self.cool_since.iter().filter(|(item, since)| now - **since >= demote_after && is_free(item));
        decisions.extend(cooled.take(self.policy.moves_max.saturating_sub(placed.len())).map(|(item, _)| {
            PlannedMove {
                item: item.clone(),
                to: self.normal.clone(),
                reason: format!("under {demote_below} requests a second for {demote_after:?}"),
            }
        }));
        decisions
    }

    /// The hot store with room and the least load. An item counts as hot even while it is quiet.
    fn emptiest(
        &self,
        situation: &Situation,
        rates: &BTreeMap<&ItemId, f64>,
        placed: &BTreeMap<ItemId, StoreName>,
    ) -> Option<StoreName> {
        let loads = situation.hot_stores.iter().filter_map(|(store, items)| {
            let arriving =
                placed.iter().filter(|(item, to)| *to == store && !items.contains(item)).map(|(item, _)| item);
            let items: Vec<_> = items.iter().chain(arriving).collect();
            let load: f64 =
                items.iter().map(|item| rates.get(item).unwrap_or(&0.0).max(self.policy.promote_above)).sum();
            (items.len() < self.policy.items_per_store_max).then_some((load, store))
        });
        loads.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, store)| store.clone())
    }
}

/// Since when each of `items` has been among them without a break.
fn still<'a>(
    since: &BTreeMap<ItemId, Duration>,
    items: impl Iterator<Item = &'a ItemId>,
    now: Duration,
) -> BTreeMap<ItemId, Duration> {
    items.map(|item| (item.clone(), since.get(item).copied().unwrap_or(now))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name<T: std::str::FromStr<Err = crate::domain::Invalid>>(text: &str) -> T {
        text.parse().unwrap()
    }

    fn watcher() -> Watcher {
        let (promote_after, demote_after) = (Duration::from_secs(3), Duration::from_secs(60));
        let policy = Policy {
            promote_above: 100.0,
            demote_below: 10.0,
            promote_after,
            demote_after,
            moves_max: 2,
            items_per_store_max: 2,
        };
        Watcher::new(policy, name("normal"))
    }

    /// Each item as (id, store, requests a second).
    fn situation(items: &[(&str, &str, f64)]) -> Situation {
        let heat = |&(item, store, requests_per_second): &(&str, &str, f64)| Heat {
            item: name(item),
            store: name(store),
            requests_per_second,
            lane_depth: 0,
            batch_size: 1.0,
        };
        let of = |store| (name(store), items.iter().filter(|item| item.1 == store).map(|item| name(item.0)).collect());
        Situation {
            heat: items.iter().map(heat).collect(),
            hot_stores: [of("hot1"), of("hot2")].into(),
            ..Situation::default()
        }
    }

    fn moves(watcher: &mut Watcher, second: u64, situation: &Situation) -> String {
        let decisions = watcher.decide(Duration::from_secs(second), situation);
        decisions.iter().map(|decision| format!("{}>{}", decision.item, decision.to)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn heat_must_last_and_a_lukewarm_item_stays_where_it_is() {
        let mut watcher = watcher();
        let steps = [
            (0, "normal", 500.0, ""),
            (2, "normal", 99.0, ""),
            (3, "normal", 500.0, ""),
            (5, "normal", 500.0, ""),
            (6, "normal", 500.0, "a>hot1"),
            (7, "hot1", 50.0, ""),
            (100, "hot1", 50.0, ""),
            (101, "hot1", 0.0, ""),
            (150, "hot1", 10.0, ""),
            (151, "hot1", 9.0, ""),
            (210, "hot1", 9.0, ""),
            (211, "hot1", 9.0, "a>normal"),
        ];
        for (second, store, rate, wanted) in steps {
            assert_eq!(moves(&mut watcher, second, &situation(&[("a", store, rate)])), wanted, "at {second}");
        }
    }

    #[test]
    fn items_are_spread_within_the_limits() {
        let mut now = situation(&[
            ("big", "hot1", 9000.0),
            ("a", "normal", 900.0),
            ("b", "normal", 800.0),
            ("c", "normal", 700.0),
        ]);
        let mut watcher = watcher();
        moves(&mut watcher, 0, &now);
        assert_eq!(moves(&mut watcher, 3, &now), "a>hot2 b>hot2");
        now.moving = [(name("a"), name("hot2"))].into();
        now.hot_stores.get_mut(&name("hot2")).unwrap().insert(name("quiet"));
        assert_eq!(moves(&mut watcher, 4, &now), "b>hot1", "one move is left, and hot2 is full");
    }

    #[test]
    fn pins_upcoming_sales_and_missing_reports_hold_an_item_in_place() {
        let mut now = situation(&[("pinned", "normal", 900.0), ("kept", "hot1", 0.0), ("soon", "hot2", 0.0)]);
        now.hot_stores.get_mut(&name("hot1")).unwrap().insert(name("unlisted"));
        (now.pinned, now.starting, now.unlisted_rate) =
            ([name("pinned"), name("kept")].into(), vec![name("soon"), name("next")], 10.0);
        let mut watcher = watcher();
        assert_eq!([0, 999].map(|second| moves(&mut watcher, second, &now)), ["next>hot2", "next>hot2"]);
    }
}
