//! What a mover reports: its progress while it runs, and a summary at the end.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
pub enum Stage {
    #[default]
    Starting,
    Copying,
    Comparing,
    #[strum(to_string = "Cutting over")]
    CuttingOver,
    Purging,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub stage: Stage,
    /// The orders dealt with in this stage, and how many there are thought to be. 0 if not known.
    pub done: u64,
    pub total: u64,
    /// The orders per second that the sale is being held to, over all instances.
    pub pace: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The order rows written. One that changed during the move counts again.
    pub orders: u64,
    pub copy_seconds: f64,
    pub compare_seconds: f64,
    /// The longest time from sending a freeze until the item could sell again. `None` if this run froze nothing.
    pub pause_ms: Option<f64>,
    pub slowed_sale: bool,
}
