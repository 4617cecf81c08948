//! Which items to promote to a hot store, and which to send back. The policy has no I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::domain::{ItemId, StoreName};
use crate::store::{Heat, InstanceReport};

/// An instance that is getting requests reports every second. An older report is a dead instance's.
const FRESH_FOR: Duration = Duration::from_secs(3);

/// The instances' reports as one list, the hottest item first.
pub fn hottest(reports: &[(InstanceReport, Duration)]) -> Vec<Heat> {
    let mut items = BTreeMap::<&ItemId, Heat>::new();
    let fresh = reports.iter().filter(|(_, age)| *age < FRESH_FOR);
    for heat in fresh.flat_map(|(report, _)| &report.hottest) {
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
    /// The most requests a second that an item missing from `heat` may be getting. Infinite if no instance reports.
    pub unlisted_rate: f64,
    /// The items of each hot store that can be moved to and from.
    pub hot_stores: BTreeMap<StoreName, BTreeSet<ItemId>>,
    /// Items whose sale is about to start, the soonest first.
    pub starting: Vec<ItemId>,
    pub pinned: BTreeSet<ItemId>,
    /// The items that any migrator is moving, and where to.
    pub moving: BTreeMap<ItemId, StoreName>,
}

impl Situation {
    fn may_move(&self, item: &ItemId) -> bool {
        !self.pinned.contains(item) && !self.moving.contains_key(item)
    }

    fn is_promoted(&self, item: &ItemId) -> bool {
        self.hot_stores.values().any(|items| items.contains(item))
    }
}

/// The requests a second of each item that the instances have listed.
type ItemRates<'a> = BTreeMap<&'a ItemId, f64>;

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
        let rates: ItemRates = situation.heat.iter().map(|heat| (&heat.item, heat.requests_per_second)).collect();
        self.update_timers(now, situation, &rates);

        // The moves that are running, and those that are planned here.
        let mut destinations = situation.moving.clone();
        let mut planned = vec![];
        for (item, reason) in self.due_for_promotion(now, situation) {
            if destinations.len() >= self.policy.moves_max {
                break;
            }
            let Some(to) = self.least_loaded_store(situation, &rates, &destinations) else { continue };
            // An item is listed twice if it is both hot and about to go on sale.
            let is_new = destinations.insert(item.clone(), to.clone()).is_none();
            if is_new {
                planned.push(PlannedMove { item: item.clone(), to, reason });
            }
        }

        let moves_left = self.policy.moves_max.saturating_sub(destinations.len());
        planned.extend(self.demotions(now, situation).into_iter().take(moves_left));
        planned
    }

    fn is_hot_in_normal(&self, heat: &Heat) -> bool {
        heat.requests_per_second >= self.policy.promote_above && heat.store == self.normal
    }

    fn update_timers(&mut self, now: Duration, situation: &Situation, rates: &ItemRates) {
        let hot = situation.heat.iter().filter(|heat| self.is_hot_in_normal(heat)).map(|heat| &heat.item);
        self.hot_since = continue_timers(&self.hot_since, hot, now);

        let starting: BTreeSet<_> = situation.starting.iter().collect();
        let promoted = situation.hot_stores.values().flatten();
        let cool = promoted.filter(|item| {
            let rate = rates.get(item).copied().unwrap_or(situation.unlisted_rate);
            rate < self.policy.demote_below && !starting.contains(item)
        });
        self.cool_since = continue_timers(&self.cool_since, cool, now);
    }

    /// Each item with the reason: first those that are hot, then those that are about to go on sale.
    fn due_for_promotion<'a>(&self, now: Duration, situation: &'a Situation) -> Vec<(&'a ItemId, String)> {
        let Policy { promote_above, promote_after, .. } = self.policy;
        let mut due = vec![];
        for heat in situation.heat.iter().filter(|heat| self.is_hot_in_normal(heat)) {
            let hot_for = now - self.hot_since[&heat.item];
            if hot_for >= promote_after {
                let rate = heat.requests_per_second;
                let reason = format!("{rate:.0} requests a second, and at least {promote_above} for {promote_after:?}");
                due.push((&heat.item, reason));
            }
        }
        for item in &situation.starting {
            due.push((item, "its sale is about to start".to_owned()));
        }
        due.retain(|(item, _)| situation.may_move(item) && !situation.is_promoted(item));
        due
    }

    fn demotions(&self, now: Duration, situation: &Situation) -> Vec<PlannedMove> {
        let Policy { demote_below, demote_after, .. } = self.policy;
        let mut demotions = vec![];
        for (item, since) in &self.cool_since {
            let cool_for = now - *since;
            if cool_for >= demote_after && situation.may_move(item) {
                let reason = format!("under {demote_below} requests a second for {demote_after:?}");
                demotions.push(PlannedMove { item: item.clone(), to: self.normal.clone(), reason });
            }
        }
        demotions
    }

    /// `None` if every hot store is full.
    fn least_loaded_store(
        &self,
        situation: &Situation,
        rates: &ItemRates,
        destinations: &BTreeMap<ItemId, StoreName>,
    ) -> Option<StoreName> {
        // A quiet item counts as if it had just turned hot, since it was promoted for a reason.
        let load_of = |item: &ItemId| rates.get(item).unwrap_or(&0.0).max(self.policy.promote_above);
        let mut candidates = vec![];
        for (store, present) in &situation.hot_stores {
            let arriving = destinations.iter().filter(|(item, to)| *to == store && !present.contains(item));
            let items: Vec<_> = present.iter().chain(arriving.map(|(item, _)| item)).collect();
            if items.len() < self.policy.items_per_store_max {
                let load: f64 = items.into_iter().map(load_of).sum();
                candidates.push((store, load));
            }
        }
        let (store, _) = candidates.into_iter().min_by(|(_, one), (_, other)| one.total_cmp(other))?;
        Some(store.clone())
    }
}

/// Each of `items` keeps its time from `since`, or starts at `now`. The timers of all other items are dropped.
fn continue_timers<'a>(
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
        let policy = Policy {
            promote_above: 100.0,
            demote_below: 10.0,
            promote_after: Duration::from_secs(3),
            demote_after: Duration::from_secs(60),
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
        let items_in =
            |wanted| items.iter().filter(|(_, store, _)| *store == wanted).map(|(id, ..)| name(id)).collect();
        Situation {
            heat: items.iter().map(heat).collect(),
            hot_stores: ["hot1", "hot2"].map(|store| (name(store), items_in(store))).into(),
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
        now.pinned = [name("pinned"), name("kept")].into();
        now.starting = vec![name("soon"), name("next")];
        now.unlisted_rate = 10.0;
        let mut watcher = watcher();
        assert_eq!([0, 999].map(|second| moves(&mut watcher, second, &now)), ["next>hot2", "next>hot2"]);
    }
}
