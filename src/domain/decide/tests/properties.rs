//! What holds for any batch.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn any_command() -> impl Strategy<Value = Command> {
    prop_oneof![
        8 => "buy [a-d] [k-n] [1-3]",
        6 => "(confirm|cancel|refund|expire) [1-9]",
        8 => "buy [a-d] [k-n] [sm]:[1-2](,[sm]:1)?",
        4 => "(refund|scrap) [1-4]( [p-r] (1|[sm]:1))?",
        1 => "(add|count) [r-t](@[sm])? [1-4]",
        1 => "extend [1-9] [1-9]",
        1 => "add [r-t] -?[1-4]",
        1 => "limit [1-5]",
    ]
    .prop_map(|text| command(&text))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2027), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_batch_keeps_the_promises(
        rules in "(stock [0-9]( variants s,m:[0-5])?|variants s:[0-5],m:[0-5])( limit [1-4])?( hold [1-3])?",
        batches in prop::collection::vec(prop::collection::vec(any_command(), 1..12), 1..10),
    ) {
        let mut snapshot = item(&rules);
        for commands in batches {
            let Decision { batch, verdicts } = decide_on(&snapshot, &commands);
            prop_assert_ne!(&verdicts[0], &Verdict::Deferred, "the head of the lane always moves");
            for (command, verdict) in commands.iter().zip(&verdicts) {
                if matches!(verdict, Verdict::Refused(_) | Verdict::Replayed(_)) {
                    let alone = decide_on(&snapshot, std::slice::from_ref(command));
                    prop_assert_eq!(verdict, &alone.verdicts[0], "it rests on committed state");
                }
            }
            let written = verdicts.iter().filter(|verdict| matches!(verdict, Verdict::Written(_))).count();
            let answered = batch.events.iter().filter(|event| !matches!(event, Event::Adjusted { is_write_off: true, .. }));
            prop_assert_eq!(answered.map(Event::count).sum::<usize>(), written);

            commit(&mut snapshot, &batch);
            snapshot.now = snapshot.now + std::time::Duration::from_secs(1);
            let Snapshot { item, orders, adjustments, .. } = &snapshot;
            let units = |wanted: &dyn Fn(&Order) -> bool| orders.iter().filter(|it| wanted(it)).map(|it| it.quantity.get() - it.refunded()).sum::<i64>();
            let adjusted = |wanted: &dyn Fn(&Adjustment) -> bool| adjustments.iter().filter(|it| wanted(it)).map(|it| it.delta.get()).sum::<i64>();
            let stock = item.first_stock.get() + adjusted(&|it| it.variant.is_none() || item.own_available().is_none());
            let reserved = units(&|it| it.status == Status::Reserved);
            let sold = units(&|it| it.status == Status::Confirmed);
            prop_assert_eq!(item.counters, Counters { available: stock - reserved - sold, reserved, sold });
            prop_assert!(item.counters.available >= 0);
            for Variant { id, first_stock, available, reserved, sold, .. } in &item.variants {
                let stock = first_stock.map(|first| first.get() + adjusted(&|it| it.variant.as_ref() == Some(id)));
                prop_assert_eq!(*available, stock.map(|stock| stock - reserved - sold));
                prop_assert!(available.is_none_or(|available| available >= 0));
            }
            if !item.variants.is_empty() {
                prop_assert_eq!(item.variants.iter().map(|it| it.reserved).sum::<i64>(), reserved);
                prop_assert_eq!(item.variants.iter().map(|it| it.sold).sum::<i64>(), sold);
            }
            for Standing { buyer, held, .. } in &snapshot.standings {
                prop_assert_eq!(*held, units(&|it| it.buyer == *buyer && it.status.holds_units() && !it.slot.is_for_first_order()));
            }
            for new in &batch.placed {
                let held = units(&|it| it.buyer == new.buyer && it.status.holds_units());
                prop_assert!(item.rules.per_buyer_limit.is_none_or(|limit| held <= limit.get()));
                let clashes = |it: &&Arc<Order>| (it.buyer == new.buyer && it.key == new.key) || it.slot == new.slot;
                prop_assert_eq!(orders.iter().filter(clashes).count(), 1);
            }
        }
    }
}
