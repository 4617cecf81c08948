//! What the handlers share to read requests and to write answers.
//!
//! | Module | Job |
//! |---|---|
//! | `input`, `output` | Bodies, query strings and headers; responses and pages of a list |
//! | `problem` | Errors, with their codes and statuses |
//! | `item`, `variant`, `order` | The JSON that several routes have in common |
//! | `path`, `cursor` | Ids as they stand in a path; places in a list |
//! | `resource` | A response that is prepared once and served often |
//! | `schemas` | The domain's values in the OpenAPI document |

pub mod cursor;
pub mod input;
pub mod item;
pub mod order;
pub mod output;
pub mod path;
pub mod problem;
pub mod resource;
mod schemas;
pub mod variant;
