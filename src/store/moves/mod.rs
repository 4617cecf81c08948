//! The statements of a move. [`crate::domain::moves`] says which to run.

mod copies;
mod placements;

pub use copies::{Copies, CopyPage, PurgeCursor};
pub use placements::Placements;
