//! Who may call, and how often.
//!
//! | Module | Job |
//! |---|---|
//! | `gate` | Admits or refuses each request, with the help of the next four |
//! | `keys`, `tokens` | The shop's credentials, and the buyers' |
//! | `limiter`, `address` | Rate limits, and the address that a request is counted against |
//! | `challenge` | The picture puzzle, and the order link that solving it earns |
//! | `cors`, `buyers` | The origins that a browser may call from, and the other settings for buyers |

mod address;
mod buyers;
mod challenge;
pub mod cors;
mod gate;
mod keys;
mod limiter;
mod tokens;

pub use buyers::BuyerSettings;
pub use challenge::{Challenges, solve_challenge};
pub use gate::{Access, Gate, RateLimits};
pub use keys::{Keys, Secret};
pub use tokens::mint_token;
