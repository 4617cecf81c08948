//! Searches every interleaving of the real `next_step`: two migrators with any goals, selling and
//! thawing instances, aborts, crashes, steps that arrive late, and a copy restored from a backup.

use hotrow::domain::moves::{Goal, Link, PlacementRow, Step, Turn, finish_hand_over, next_step};
use hotrow::domain::{Placement, Role, StoreName, Timestamp, Transition};
use stateright::{Checker, HasDiscoveries, Model, Property};

const STORES: [&str; 3] = ["a", "b", "c"];
/// The first write places an order, and the second changes it.
const WRITES: i64 = 2;

/// What keeps orders from being lost. The search must fail without any one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    StepsRequireTheirEpoch,
    HandOverRequiresTheVerifiedVersion,
    ActivationRequiresAMovedSource,
    ActivationRequiresTheHandOverVersion,
    PagesCheckPlacementAndEpoch,
    ACopyOnlyMovesForward,
    AbortFailsOnceMoved,
    WipeOnlyAfterAbort,
}

#[derive(Clone, Copy)]
struct Protocol {
    stores: usize,
    epochs: i64,
    /// Whether a migrator reads the stores at different moments.
    torn_looks: bool,
    without: Option<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    stores: [Option<ItemRows>; 3],
    acknowledged: i64,
    migrators: [Migrator; 2],
    restored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ItemRows {
    placement: Placement,
    version: i64,
    /// How many of the writes the order's row shows. 0 is no row.
    order: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Migrator {
    Idle,
    /// Has seen this one store, and will see the rest later.
    SawOne(usize, Option<PlacementRow>),
    Planned(Step),
    Copying {
        link: Link,
        after: i64,
        order: i64,
    },
}

#[derive(Clone, Debug, PartialEq)]
enum ModelAction {
    Become(usize, Migrator),
    Deliver(usize),
    Sell(usize),
    Instance(usize, Transition),
    Restore(usize),
}

fn name(index: usize) -> StoreName {
    STORES[index].parse().unwrap()
}

fn index(name: &StoreName) -> usize {
    STORES.iter().position(|store| *store == name.as_str()).unwrap()
}

impl World {
    fn row(&self, store: usize) -> Option<PlacementRow> {
        let stored = self.stores[store].as_ref()?;
        Some(PlacementRow {
            store: name(store),
            placement: stored.placement.clone(),
            version: stored.version,
            now: Timestamp(0),
        })
    }

    fn rows(&self) -> Vec<PlacementRow> {
        (0..STORES.len()).filter_map(|store| self.row(store)).collect()
    }

    fn owners(&self) -> impl Iterator<Item = &ItemRows> {
        self.stores.iter().flatten().filter(|stored| stored.placement.owns())
    }
}

/// The stores' side: what each statement does, as the SQL has it.
impl Protocol {
    fn lacks(&self, rule: Rule) -> bool {
        self.without == Some(rule)
    }

    fn turn(&self, world: &mut World, store: usize, turn: Option<Turn>, transition: &Transition) {
        let Some(stored) = &mut world.stores[store] else { return };
        let any_version = match transition.to.role {
            Role::Moved => self.lacks(Rule::HandOverRequiresTheVerifiedVersion),
            _ => self.lacks(Rule::ActivationRequiresTheHandOverVersion),
        };
        let any_role = turn == Some(Turn::Abort) && self.lacks(Rule::AbortFailsOnceMoved);
        let role_passes = stored.placement.role == transition.role || any_role;
        let epoch_passes = stored.placement.epoch == transition.epoch || self.lacks(Rule::StepsRequireTheirEpoch);
        let version_passes = transition.version.is_none_or(|version| version == stored.version) || any_version;
        if role_passes && epoch_passes && version_passes {
            stored.placement = transition.to.clone();
        }
    }

    fn fenced<'a>(&self, world: &'a mut World, store: &StoreName, role: Role, epoch: i64) -> Option<&'a mut ItemRows> {
        let passes = |stored: &&mut ItemRows| (stored.placement.role, stored.placement.epoch) == (role, epoch);
        world.stores[index(store)]
            .as_mut()
            .filter(|stored| passes(stored) || self.lacks(Rule::PagesCheckPlacementAndEpoch))
    }

    /// Sends the migrator's next statement, and returns what it does after that.
    fn deliver(&self, world: &mut World, migrator: Migrator) -> Option<Migrator> {
        match migrator {
            Migrator::Planned(Step::Turn { turn, store, transition }) => {
                self.turn(world, index(&store), Some(turn), &transition)
            }
            Migrator::Planned(Step::Prepare(Link { source, target, epoch })) => {
                let stored = &mut world.stores[index(&target)];
                let is_purged =
                    |ItemRows { placement, .. }: &ItemRows| placement.role == Role::Moved && placement.peer.is_none();
                if stored.as_ref().is_none_or(|stored| is_purged(stored) && stored.placement.epoch < epoch) {
                    let placement = Placement::new(Role::Incoming, epoch, Some(source));
                    let order = stored.as_ref().map_or(0, |stored| stored.order);
                    *stored = Some(ItemRows { placement, version: 0, order });
                }
            }
            Migrator::Planned(Step::Follow { link, after, .. }) => {
                let order = world.stores[index(&link.source)].as_ref()?.order;
                return (order > 0).then_some(Migrator::Copying { link, after, order });
            }
            Migrator::Copying { link, after, order } => {
                let stored = self.fenced(world, &link.target, Role::Incoming, link.epoch)?;
                if self.lacks(Rule::ACopyOnlyMovesForward) {
                    stored.version = stored.version.max(after + 1);
                    stored.order = order;
                } else if stored.version == after {
                    stored.version = after + 1;
                    stored.order = stored.order.max(order);
                }
            }
            Migrator::Planned(Step::Purge { store, finish }) => {
                self.fenced(world, &store, Role::Moved, finish.epoch)?.order = 0;
                return Some(Migrator::Planned(Step::Turn { turn: Turn::Retire, store, transition: finish }));
            }
            _ => unreachable!("only steps that write are planned"),
        }
        None
    }

    /// Every step that a migrator with any goal could plan from these rows.
    fn plans(&self, rows: &[PlacementRow]) -> Vec<Step> {
        let latest = rows.iter().map(|row| row.placement.epoch).max();
        let mut steps = vec![];
        for goal in (0..self.stores).map(|store| Goal::MoveTo(name(store))).chain([Goal::Abort]) {
            steps.extend([None, latest].map(|verified| next_step(rows, &goal, verified)));
        }
        for row in
            rows.iter().filter(|row| row.placement.role == Role::Incoming && self.lacks(Rule::WipeOnlyAfterAbort))
        {
            steps.push(Step::Turn { turn: Turn::Retire, store: row.store.clone(), transition: row.placement.retire() });
        }
        steps.retain(|step| match step {
            Step::Turn { transition, .. } => transition.to.epoch <= self.epochs,
            Step::Follow { after, through, .. } => after < through,
            Step::Prepare(_) | Step::Purge { .. } => true,
            Step::Done { .. } | Step::Busy { .. } | Step::Unclear(_) => false,
        });
        steps.dedup();
        steps
    }

    /// Whether one more run of the migrator, undisturbed, leaves a tidy deployment.
    fn can_be_mended(&self, mut world: World, goal: Goal) -> bool {
        for _ in 0..40 {
            let rows = world.rows();
            let mut next = match next_step(&rows, &goal, rows.iter().map(|row| row.placement.epoch).max()) {
                Step::Done { .. } => {
                    return world.stores.iter().flatten().all(|stored| stored.placement.owns() || stored.order == 0);
                }
                Step::Busy { target } => return self.can_be_mended(world, Goal::MoveTo(target)),
                Step::Unclear(_) => return false,
                step => Some(Migrator::Planned(step)),
            };
            while let Some(migrator) = next {
                next = self.deliver(&mut world, migrator);
            }
        }
        false
    }
}

impl Model for Protocol {
    type State = World;
    type Action = ModelAction;

    fn init_states(&self) -> Vec<World> {
        let first = ItemRows { placement: Placement::new(Role::Active, 0, None), version: 0, order: 0 };
        vec![World {
            stores: [Some(first), None, None],
            acknowledged: 0,
            migrators: [Migrator::Idle, Migrator::Idle],
            restored: false,
        }]
    }

    fn actions(&self, world: &World, actions: &mut Vec<ModelAction>) {
        for (who, migrator) in world.migrators.iter().enumerate() {
            let plan = |step| ModelAction::Become(who, Migrator::Planned(step));
            match migrator {
                Migrator::Idle => {
                    actions.extend(self.plans(&world.rows()).into_iter().map(plan));
                    let see_one = |store| ModelAction::Become(who, Migrator::SawOne(store, world.row(store)));
                    actions.extend((0..self.stores).filter(|_| self.torn_looks && who == 0).map(see_one));
                    continue;
                }
                Migrator::SawOne(seen, row) => {
                    let rows: Vec<_> = (0..self.stores)
                        .filter_map(|store| if store == *seen { row.clone() } else { world.row(store) })
                        .collect();
                    actions.extend(self.plans(&rows).into_iter().map(plan));
                }
                Migrator::Planned(_) | Migrator::Copying { .. } => actions.push(ModelAction::Deliver(who)),
            }
            // A crash.
            actions.push(ModelAction::Become(who, Migrator::Idle));
        }
        for PlacementRow { store, placement, version, .. } in world.rows() {
            let store = index(&store);
            match placement.role {
                Role::Active => actions.extend((world.acknowledged < WRITES).then_some(ModelAction::Sell(store))),
                Role::Frozen => actions.push(ModelAction::Instance(store, placement.thaw())),
                Role::Moved => actions
                    .extend(placement.activation(version).map(|(peer, step)| ModelAction::Instance(index(peer), step))),
                Role::Incoming => {
                    actions.extend((version > 0 && !world.restored).then_some(ModelAction::Restore(store)))
                }
                Role::Deleted => unreachable!("the model deletes nothing"),
            }
            if placement.role == Role::Frozen && self.lacks(Rule::ActivationRequiresAMovedSource) {
                let moved = placement.hand_over(version).to;
                actions.extend(moved.activation(version).map(|(peer, step)| ModelAction::Instance(index(peer), step)));
            }
        }
    }

    fn next_state(&self, world: &World, action: ModelAction) -> Option<World> {
        let mut world = world.clone();
        match action {
            ModelAction::Become(who, migrator) => world.migrators[who] = migrator,
            ModelAction::Deliver(who) => {
                let migrator = world.migrators[who].clone();
                world.migrators[who] = self.deliver(&mut world, migrator).unwrap_or(Migrator::Idle);
            }
            ModelAction::Sell(store) => {
                let stored = world.stores[store].as_mut()?;
                stored.version += 1;
                stored.order += 1;
                world.acknowledged += 1;
            }
            ModelAction::Instance(store, transition) => self.turn(&mut world, store, None, &transition),
            ModelAction::Restore(store) => {
                let stored = world.stores[store].as_mut()?;
                stored.version = 0;
                stored.order = 0;
                world.restored = true;
            }
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::<Self>::always("at most one store owns the item", |_, world| world.owners().count() <= 1),
            Property::<Self>::always("the owner has every acknowledged write", |_, world| {
                world.owners().all(|owner| (owner.version, owner.order) == (world.acknowledged, world.acknowledged))
            }),
            Property::<Self>::always("the instances alone can get it selling", |_, world| {
                world.restored
                    || world.owners().count() > 0
                    || matches!(finish_hand_over(&world.rows()), Some(Step::Turn { .. }))
            }),
            Property::<Self>::always("running the migrator again mends everything", |protocol, world| {
                world.migrators != [Migrator::Idle, Migrator::Idle]
                    || [Goal::Abort, Goal::MoveTo(name(0))]
                        .into_iter()
                        .all(|goal| protocol.can_be_mended(world.clone(), goal))
            }),
            Property::<Self>::sometimes("it moves there and back with its order", |_, world| {
                let is = |store: usize, role| {
                    world.stores[store]
                        .as_ref()
                        .filter(|stored| stored.placement.role == role && stored.placement.epoch == 2)
                };
                is(0, Role::Active).is_some_and(|stored| stored.order == WRITES) && is(1, Role::Moved).is_some()
            }),
        ]
    }
}

#[test]
fn no_interleaving_loses_an_order() {
    for (stores, epochs, torn_looks) in [(2, 3, true), (3, 3, false)] {
        let checker = Protocol { stores, epochs, torn_looks, without: None }.checker().threads(2).spawn_bfs().join();
        println!("{stores} stores: {} states", checker.unique_state_count());
        checker.assert_properties();
    }
}

#[test]
fn each_rule_is_needed() {
    use Rule::*;
    for rule in [
        StepsRequireTheirEpoch,
        HandOverRequiresTheVerifiedVersion,
        ActivationRequiresAMovedSource,
        ActivationRequiresTheHandOverVersion,
        PagesCheckPlacementAndEpoch,
        ACopyOnlyMovesForward,
        AbortFailsOnceMoved,
        WipeOnlyAfterAbort,
    ] {
        let protocol = Protocol { stores: 2, epochs: 3, torn_looks: false, without: Some(rule) };
        let checker = protocol.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
        let broken: Vec<_> =
            checker.discoveries().into_keys().filter(|property| !property.starts_with("it moves")).collect();
        println!("without {rule:?}: {broken:?}");
        assert!(!broken.is_empty(), "nothing goes wrong without {rule:?}");
    }
}
