//! What the parsers' property tests share. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(2027) } else { config.rng_seed };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { 2000 };
    ProptestConfig { rng_seed, cases, failure_persistence: None, ..config }
}

/// A parser's own words in any order, with some noise. Noise alone would not get past its first check.
pub fn jumble(words: &'static [&'static str]) -> impl Strategy<Value = String> {
    let word = prop_oneof![
        12 => prop::sample::select(words).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
        1 => prop::sample::select(&["0", "-1", "9223372036854775807", "18446744073709551615"][..]).prop_map(String::from),
    ];
    prop::collection::vec(word, 0..12).prop_map(|words| words.concat())
}
