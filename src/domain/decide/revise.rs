//! Changing an item's rules, its details or its variants.

use std::sync::Arc;

use super::{Decider, Verdict};
use crate::domain::rules::patched;
use crate::domain::{
    Counters, Details, Event, InvalidField, Item, ItemKind, NewVariant, Outcome, Patch, Refusal, VARIANTS_MAX, Variant,
    VariantEdit,
};

impl Decider<'_> {
    pub(super) fn revise(&mut self, patch: &Patch) -> Result<Verdict, Refusal> {
        let item = &self.snapshot.item;
        let (rules, details) = patch.apply(&item.rules, &self.snapshot.details)?;
        Ok(self.revise_to(Item { rules, ..item.clone() }, details))
    }

    pub(super) fn edit_variant(&mut self, edit: &VariantEdit) -> Result<Verdict, Refusal> {
        let mut item = self.snapshot.item.clone();
        match edit {
            VariantEdit::Add(new) => {
                let variant = self.add_variant(new)?;
                item.variants.push(variant);
                item.counters = item.counters + self.batch.delta;
            }
            VariantEdit::Revise { id, title, price } => {
                let variant =
                    item.variants.iter_mut().find(|variant| variant.id == *id).ok_or(Refusal::NoSuchVariant)?;
                variant.title = patched(title, &variant.title);
                variant.price = patched(price, &variant.price);
            }
        }
        Ok(self.revise_to(item, self.snapshot.details.clone()))
    }

    fn add_variant(&mut self, new: &NewVariant) -> Result<Variant, Refusal> {
        let item = &self.snapshot.item;
        let number = item.variants.len();
        if item.kind == ItemKind::Plain {
            return Err(InvalidField::new("item", "was created without `variants`, and cannot get any").into());
        }
        if item.variant(&new.id).is_some() {
            return Err(Refusal::VariantExists);
        }
        if number == VARIANTS_MAX {
            return Err(InvalidField::new("item", format!("has {VARIANTS_MAX} variants, which is the most")).into());
        }
        let Some(stock) = new.stock else {
            if item.kind == ItemKind::Variants {
                return Err(InvalidField::new("stock", "is required, since the item has none to share").into());
            }
            return Ok(new.at(number));
        };
        // Its units arrive as an adjustment, so that the item's still add up.
        self.check_room_for(stock.get(), Counters::default())?;
        self.record_adjustment(self.own_adjustment(&format!("variant/{number}"), Some(&new.id), stock.get()), false);
        Ok(Variant { first_stock: Some(0.try_into()?), ..new.at(number) })
    }

    fn revise_to(&mut self, item: Item, details: Details) -> Verdict {
        let is_unchanged = item == self.snapshot.item && details == self.snapshot.details;
        let revised = Arc::new((item, details));
        if is_unchanged {
            return Verdict::Replayed(Outcome::Revised(revised));
        }
        self.batch.events.push(Event::Revised { previous_limit: self.snapshot.item.rules.per_buyer_limit });
        self.batch.revised = Some(revised.clone());
        self.batch.raises_revision = true;
        self.is_closed = true;
        Verdict::Written(Outcome::Revised(revised))
    }
}
