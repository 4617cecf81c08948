//! Refuses a server whose settings could lose an acknowledged order.

use compact_str::CompactString;

use super::ask;
use crate::store::driver::{Reply, Statement};
use crate::store::rows::columns;
use crate::store::{Durability, Result, SetupError, Store};

struct ServerSetting {
    name: CompactString,
    value: CompactString,
    needed: CompactString,
}

columns!(ServerSetting { name, value, needed });

/// What is wrong with a server's settings, in words.
pub struct UnsafeSettings(String);

impl UnsafeSettings {
    /// From the reply to [`Statement::UnsafeSettings`]. `None` if nothing is wrong.
    pub fn of(reply: Reply) -> Result<Option<Self>> {
        let describe = |ServerSetting { name, value, needed }| format!("{name} is {value} and must be {needed}");
        let faults: Vec<_> = reply.all()?.into_iter().map(describe).collect();
        Ok((!faults.is_empty()).then(|| Self(faults.join("; "))))
    }

    pub fn refusal(&self) -> String {
        format!(
            "a crash could lose acknowledged orders: {}. Change that on the server, or accept the risk with \
             durability = \"relaxed\"",
            self.0
        )
    }
}

pub(super) async fn check(store: &Store) -> Result<(), SetupError> {
    let Some(faults) = ask(store, Statement::UnsafeSettings, UnsafeSettings::of).await? else { return Ok(()) };
    if store.durability == Durability::Strict {
        return Err(SetupError::new(&store.name, faults.refusal()));
    }
    tracing::warn!(store = %store.name, faults = faults.0, "a crash can lose orders");
    Ok(())
}
