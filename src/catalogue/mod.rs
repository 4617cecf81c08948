//! The catalogue as CSV, read as spreadsheets save it and written so that they show it as text.
//!
//! | Module | Job |
//! |---|---|
//! | `cells` | The meaning of one cell |
//! | `columns` | Which field of an item each column holds |
//! | `sheet` | Reads a file into rows and faults, without the stores |
//! | `import`, `export` | Between the rows and the stores |
//! | `orders` | The export of orders |

mod cells;
mod columns;
mod export;
mod import;
mod orders;
mod sheet;

pub use export::{Exported, export};
pub use import::{ImportError, ImportPlan};
pub use orders::{OrderExport, OrderExportError};
pub use sheet::{FILE_BYTES_MAX, Fault, Sheet};
