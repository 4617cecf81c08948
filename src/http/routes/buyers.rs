//! Erasing a buyer.

use crate::domain::Buyer;
use crate::http::feed::SEGMENT_LIFETIME;
use crate::http::wire::output;
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, Result};
use crate::migrator::{EraseError, erase_buyer};
use crate::store::StoreError;

/// Erase a buyer
///
/// Removes their name, keys and references from all their orders, which keep their units. Their limits and keys start
/// afresh. While they have a hold, the answer is 409 `order_reserved`.
#[utoipa::path(delete, path = "/v1/buyers/{buyer}", operation_id = "erase_buyer", tag = "orders",
    params(("buyer" = Buyer, Path)), responses((status = 204, description = "No order has this buyer any more")))]
pub async fn erase(api: &Api, buyer: Buyer) -> Result {
    // Some orders may have been erased, so no failure may say that nothing was written.
    let unfinished = |cause: &dyn ToString| Problem::new(Code::OutcomeUnknown, cause.to_string());
    erase_buyer(&api.stores, &buyer).await.map_err(|error| match &error {
        EraseError::Refused(refusal) => refusal.clone().into(),
        EraseError::Busy(_) => unfinished(&error),
        EraseError::Store(damage @ StoreError::Corrupt(_)) => api.failed(None, damage),
        EraseError::Store(cause) => {
            api.stores.log_failure(None, cause);
            unfinished(&"a store failed, and the buyer may be partly erased; send the request again")
        }
    })?;
    // By then no instance still has events with the old name to hand out.
    tokio::time::sleep(SEGMENT_LIFETIME).await;
    Ok(output::no_content())
}
