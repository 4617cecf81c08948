//! An item's rules and details, declared once.

use super::{Currency, Description, HoldSeconds, Invalid, Money, Quantity, Refusal, Timestamp, Title};

/// Hands the list of an item's fields to the macro `$define`, which writes code for each. There are three:
///
/// | Macro | In | Writes |
/// |---|---|---|
/// | `define_structs` | This file | [`Details`], [`Rules`] and [`Patch`] |
/// | `define_json` | `http/wire/item.rs` | The bodies that create and patch an item, and its two views |
/// | `define_columns` | `catalogue/columns.rs` | The columns of an import and an export |
///
/// To add a field, add a line here, and its column in `store/rows` and the SQL. The order here is the
/// order in JSON and in CSV, and a doc comment goes into the OpenAPI document. A field that a new item
/// leaves out has its type's default. Anyone can read a public item's fields, except for the rules that
/// are marked `not_in_sale_view`.
macro_rules! with_item_fields {
    ($define:ident) => {
        $define! {
            details {
                title: Option<Title>,
                description: Option<Description>,
            }
            rules {
                price: Option<Money>,
                currency: Option<Currency>,
                /// In units, over all of a buyer's reserved and confirmed orders.
                per_buyer_limit: Option<Quantity>,
                starts_at: Option<Timestamp>,
                ends_at: Option<Timestamp>,
                /// If set, an order is reserved for this long and must be confirmed.
                hold_seconds: Option<HoldSeconds>,
                /// Whether buyers may order with their own tokens. Needs `per_buyer_limit` and `hold_seconds`.
                #[not_in_sale_view = "only a public item has a sale view"]
                public: bool,
                /// Whether a buyer with a token must solve a challenge first.
                challenge: bool,
                /// Whether new orders are refused for now. Those that exist go on as usual.
                #[not_in_sale_view = "its state tells"]
                paused: bool,
            }
        }
    };
}

pub(crate) use with_item_fields;

macro_rules! define_structs {
    (
        details { $($(#[$detail_note:meta])* $detail:ident: $detail_type:ty,)* }
        rules { $($(#[$rule_note:meta])* $rule:ident: $rule_type:ty,)* }
    ) => {
        /// What people read about an item. No rule depends on it, so a sale never loads it.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Details {
            $(pub $detail: $detail_type,)*
        }

        /// What an order is decided by.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Rules {
            $(pub $rule: $rule_type,)*
        }

        /// A change of rules and details. `None` keeps a field, `Some(None)` clears it.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Patch {
            $(pub $detail: Option<$detail_type>,)*
            $(pub $rule: Option<$rule_type>,)*
        }

        impl Patch {
            pub fn apply(&self, rules: &Rules, details: &Details) -> Result<(Rules, Details), InvalidField> {
                let rules = Rules { $($rule: patched(&self.$rule, &rules.$rule),)* };
                rules.check()?;
                let details = Details { $($detail: patched(&self.$detail, &details.$detail),)* };
                Ok((rules, details))
            }
        }
    };
}

with_item_fields!(define_structs);

pub(super) fn patched<T: Clone>(change: &Option<T>, current: &T) -> T {
    change.as_ref().unwrap_or(current).clone()
}

/// A field of an item that cannot have its value, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {reason}")]
pub struct InvalidField {
    pub field: &'static str,
    pub reason: String,
}

impl InvalidField {
    pub fn new(field: &'static str, reason: impl ToString) -> Self {
        Self { field, reason: reason.to_string() }
    }
}

impl From<InvalidField> for Refusal {
    fn from(invalid: InvalidField) -> Self {
        Self::Invalid(Invalid(invalid.to_string()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    NotStarted { starts_at: Timestamp },
    Open,
    Paused,
    Ended { ends_at: Timestamp },
}

impl Rules {
    /// Whether the rules fit together. Each one alone has been checked by its type.
    pub fn check(&self) -> Result<(), InvalidField> {
        if let (Some(starts_at), Some(ends_at)) = (self.starts_at, self.ends_at)
            && ends_at <= starts_at
        {
            return Err(InvalidField::new("ends_at", "must be later than starts_at"));
        }
        let limits_each_buyer = self.per_buyer_limit.is_some() && self.hold_seconds.is_some();
        if self.public && !limits_each_buyer {
            let reason = "needs per_buyer_limit and hold_seconds, or one visitor could take the whole stock unpaid";
            return Err(InvalidField::new("public", reason));
        }
        Ok(())
    }

    pub fn phase(&self, now: Timestamp) -> Phase {
        match (self.starts_at, self.ends_at) {
            (_, Some(ends_at)) if now >= ends_at => Phase::Ended { ends_at },
            _ if self.paused => Phase::Paused,
            (Some(starts_at), _) if now < starts_at => Phase::NotStarted { starts_at },
            _ => Phase::Open,
        }
    }

    pub fn check_open(&self, now: Timestamp) -> Result<(), Refusal> {
        match self.phase(now) {
            Phase::NotStarted { starts_at } => Err(Refusal::NotStarted { starts_at }),
            Phase::Open => Ok(()),
            Phase::Paused => Err(Refusal::Paused),
            Phase::Ended { ends_at } => Err(Refusal::Ended { ends_at }),
        }
    }
}
