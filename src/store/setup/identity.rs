//! Each database knows which store of which deployment it is, so that a wrong URL is noticed.

use compact_str::CompactString;

use super::ask;
use crate::domain::StoreName;
use crate::store::driver::{Reply, Statement};
use crate::store::rows::columns;
use crate::store::{SetupError, Store, StoreError};

struct Identity {
    store: StoreName,
    deployment: CompactString,
}

columns!(Identity { store, deployment });

/// Returns the store's deployment, which must be `expected` if one is given.
pub(super) async fn check(store: &Store, expected: Option<&str>) -> Result<String, SetupError> {
    if ask(store, Statement::Identity, Reply::all::<Identity>).await?.is_empty() {
        assign(store, expected).await?;
    }
    compare(store, ask(store, Statement::Identity, Reply::one).await?, expected)
}

/// Writes nothing.
pub(super) async fn check_if_assigned(store: &Store, expected: Option<&str>) -> Result<(), SetupError> {
    for found in ask(store, Statement::Identity, Reply::all).await? {
        compare(store, found, expected)?;
    }
    Ok(())
}

fn compare(store: &Store, found: Identity, expected: Option<&str>) -> Result<String, SetupError> {
    if found.store != store.name {
        let reason = format!(
            "its url leads to the database of the store `{}`; each store needs a database of its own, so check for \
             swapped or repeated URLs",
            found.store
        );
        return Err(SetupError::new(&store.name, reason));
    }
    if let Some(expected) = expected
        && found.deployment != expected
    {
        let reason = format!(
            "its database belongs to deployment {}, but `normal` belongs to {expected}; check both URLs",
            found.deployment
        );
        return Err(SetupError::new(&store.name, reason));
    }
    Ok(found.deployment.into())
}

async fn assign(store: &Store, deployment: Option<&str>) -> Result<(), SetupError> {
    let new_deployment = format!("{:032x}", rand::random::<u128>());
    let params = [store.name.as_str().into(), deployment.unwrap_or(&new_deployment).into()];
    match store.database.run(Statement::InsertIdentity, &params).await {
        // Another instance was first.
        Ok(_) | Err(StoreError::Conflict) => Ok(()),
        Err(error) => Err(SetupError::caused_in(store)(error)),
    }
}
