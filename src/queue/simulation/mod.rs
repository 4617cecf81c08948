//! Real lanes on several instances take random commands, while commits fail, acknowledgements are lost,
//! lost commits arrive late and instances restart. `SIMULATION_SEED=N` replays one run.
//!
//! `scenario` says what a seed does, `commands` draws its commands, and `run` sends them. `history`
//! keeps each request and each state of the database, as `auditor` reads it. `checks` judges that
//! history, and `planted` shows that they can fail.

mod auditor;
mod checks;
mod commands;
mod deletions;
mod full_disk;
mod history;
mod memory;
mod panics;
mod planted;
mod polls;
mod repeats;
mod run;
mod scenario;
mod variety;

use run::run;
use scenario::{ONE_BUSY_INSTANCE, WITH_VARIANTS};

/// In these, a lost commit lands after a poll for its order has found the sale ended.
const RARE_SEEDS: [u64; 2] = [135, 339];

#[test]
fn the_promises_hold() {
    let seeds = match std::env::var("SIMULATION_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => (0..60)
            .chain(RARE_SEEDS)
            .chain(ONE_BUSY_INSTANCE..ONE_BUSY_INSTANCE + 12)
            .chain(WITH_VARIANTS..WITH_VARIANTS + 24)
            .collect(),
    };
    for seed in seeds {
        let findings = std::panic::catch_unwind(|| checks::audit(&run(seed, ""))).unwrap_or(vec!["a panic".into()]);
        assert_eq!(findings.first(), None, "SIMULATION_SEED={seed}");
    }
}
