-- The peers' tables. No counter is indexed and pages have room, so the hot row's updates stay HOT.
CREATE TABLE items (
    id text COLLATE "C" PRIMARY KEY,
    available bigint NOT NULL CONSTRAINT items_in_stock CHECK (available >= 0),
    version bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- The benchmark's limit is one unit a buyer, so one index enforces both the limit and the key.
CREATE TABLE orders (
    id bigint PRIMARY KEY,
    item text COLLATE "C" NOT NULL,
    buyer text COLLATE "C" NOT NULL,
    idempotency_key text NOT NULL,
    unit_price bigint NOT NULL,
    created_micros bigint NOT NULL,
    quantity bigint NOT NULL DEFAULT 1,
    status smallint NOT NULL DEFAULT 1,
    CONSTRAINT one_order_a_buyer UNIQUE (item, buyer)
);

-- One row for each unsold unit, for the SKIP LOCKED peer.
CREATE TABLE units (
    item text COLLATE "C" NOT NULL,
    unit bigint NOT NULL,
    PRIMARY KEY (item, unit)
);

-- An item's stock over several rows, for the split-stock peer.
CREATE TABLE stock_parts (
    item text COLLATE "C" NOT NULL,
    part bigint NOT NULL,
    available bigint NOT NULL CONSTRAINT stock_parts_in_stock CHECK (available >= 0),
    PRIMARY KEY (item, part)
) WITH (fillfactor = 10);
