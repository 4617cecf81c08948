"""A checkout through a client that was generated from the OpenAPI document. Run by tests/openapi/run."""

import os
import sys

from hotrow_client import AuthenticatedClient
from hotrow_client.api.events import list_events
from hotrow_client.api.items import create_item, delete_item, list_adjustments, list_items
from hotrow_client.api.orders import cancel_order, confirm_order, find_orders, list_orders, place_order, refund_order
from hotrow_client.models import (
    Adjustment,
    Code,
    Confirmation,
    EventType,
    Item,
    NewItem,
    NewLine,
    NewOrder,
    NewRefund,
    NewVariant,
    Order,
    Problem,
    Status,
)

client = AuthenticatedClient(sys.argv[1], os.environ["HOTROW_ADMIN_KEY"], raise_on_unexpected_status=True)


def order(buyer, quantity):
    body = NewOrder(buyer=buyer, lines=[NewLine(variant="42", quantity=quantity)])
    return place_order.sync("shoe", client=client, body=body, idempotency_key="cart-1")


item = create_item.sync(client=client, body=NewItem(id="shoe", hold_seconds=600, variants=[NewVariant("42", stock=4)]))
assert isinstance(item, Item) and item.available == 4, item

ann, bob, cat = order("ann", 2), order("bob", 1), order("cat", 1)
refused = order("dan", 1)
assert isinstance(refused, Problem) and (refused.code, refused.variant) == (Code.SOLD_OUT, "42"), refused

assert confirm_order.sync("shoe", ann.id, client=client).status == Status.CONFIRMED
assert confirm_order.sync("shoe", bob.id, client=client, body=Confirmation("pay-1")).reference == "pay-1"
assert cancel_order.sync("shoe", cat.id, client=client).status == Status.CANCELLED
assert order("cat", 1).order.id == cat.id
assert refund_order.sync("shoe", bob.id, client=client).status == Status.REFUNDED
part = NewRefund(quantity=1, restock=False)
assert refund_order.sync("shoe", ann.id, client=client, body=part, idempotency_key="r").refunded == 1

assert [type(row) for row in list_items.sync(client=client, prefix="sho").data] == [Item]
assert [type(row) for row in list_orders.sync("shoe", client=client).data] == [Order] * 3
assert [type(row) for row in list_adjustments.sync("shoe", client=client).data] == [Adjustment]
assert [row.id for row in find_orders.sync(client=client, reference="pay-1").data] == [bob.id]

page = list_events.sync("shoe", client=client)
assert page.data[0].type_ is EventType.ORDER_RESERVED
assert list_events.sync("shoe", client=client, after=page.next_).data == []
assert type(page).__annotations__["next_"] in (str, "str")

assert delete_item.sync_detailed("shoe", client=client, with_orders=True).status_code == 204
print("The generated client ran a checkout.")
