//! Gives items a row in a store, and compares and sets the placement of that row.

use crate::domain::{Details, Item, ItemNumber, StoreName, Transition};
use crate::store::driver::{Param, Statement};
use crate::store::rows::{self, TableBuilder};
use crate::store::{Result, Store};

pub struct Placements<'a>(pub(in crate::store) &'a Store);

impl Placements<'_> {
    /// Whether the item's row was as the transition requires.
    pub async fn apply(&self, item: ItemNumber, transition: &Transition) -> Result<bool> {
        self.apply_to_all(&[item], transition).await
    }

    /// Changes the rows that are as the transition requires, and tells whether all were.
    pub(in crate::store) async fn apply_to_all(&self, items: &[ItemNumber], transition: &Transition) -> Result<bool> {
        let Transition { role, epoch, version, to } = transition;
        let params = [
            TableBuilder::of(items).with(|item| item).param(),
            <&str>::from(role).into(),
            (*epoch).into(),
            Param::Int(*version),
            <&str>::from(to.role).into(),
            to.epoch.into(),
            Param::Text(to.peer.as_ref().map(StoreName::as_str)),
            Param::Int(to.lease_until.map(|time| time.0)),
            Param::Int(to.pace),
        ];
        Ok(self.0.execute(Statement::Transition, &params).await?.affected == items.len() as u64)
    }

    /// Adds the items at their first stock: all or, with a conflict if one has a row already, none.
    pub(in crate::store) async fn insert(&self, items: &[(Item, &Details)]) -> Result<()> {
        let items: Vec<_> = items.iter().map(|(item, details)| (item, *details)).collect();
        let json = rows::revisions(&items)
            .with(|(item, _)| &item.id)
            .with(|(item, _)| &item.first_stock)
            .with(|(item, _)| &item.rules_revision)
            .with(|(item, _)| &item.kind)
            .with(|(item, _)| &item.placement)
            .json();
        self.0.execute(Statement::InsertItems, &[json.as_str().into()]).await.map(drop)
    }
}
