-- Orders get a slot of two integers, buyers a standing, and items variants.
--
-- DDL cannot roll back here, so every statement can be run again, and one that must run once is
-- prepared from a text that says so. An instance of 0.1 loses its routines first, and so can change no order or stock.

-- One session at a time. One that has waited finds the work done, and stops at a duplicate key.
DO GET_LOCK(MD5(CONCAT('hotrow migration ', DATABASE())), 86400) //
INSERT INTO hotrow_schema SELECT version FROM hotrow_schema WHERE version = 2 //

DROP PROCEDURE IF EXISTS hotrow_commit //
DROP PROCEDURE IF EXISTS hotrow_copy //
DROP PROCEDURE IF EXISTS hotrow_purge //
DROP PROCEDURE IF EXISTS hotrow_insert_items //
DROP PROCEDURE IF EXISTS hotrow_adjust //
DROP PROCEDURE IF EXISTS hotrow_revise //
DROP PROCEDURE IF EXISTS hotrow_add_items //
DROP PROCEDURE IF EXISTS hotrow_remove_item //
DROP PROCEDURE IF EXISTS hotrow_erase //
DROP PROCEDURE IF EXISTS hotrow_note_references //

SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_orders' AND column_name = 'slot_key'
    ),
    'RENAME TABLE hotrow_orders TO hotrow_orders_1',
    'DO 0'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //

-- No foreign key: checking one would share-lock the hot row.
CREATE TABLE IF NOT EXISTS hotrow_orders (
    item                BIGINT NOT NULL,
    id                  BIGINT NOT NULL,
    buyer_hash          BIGINT NOT NULL,
    slot                BIGINT NOT NULL,
    quantity            BIGINT NOT NULL,
    unit_price          BIGINT,
    created_at          BIGINT NOT NULL,
    expires_at          BIGINT,
    revision            BIGINT NOT NULL,
    updated_at          BIGINT NOT NULL,
    status              VARBINARY(16) NOT NULL,
    currency            VARBINARY(3),
    buyer               VARBINARY(255) NOT NULL,
    idempotency_key     VARBINARY(255) NOT NULL,
    placed_reference    VARBINARY(255),
    confirmed_reference VARBINARY(255),
    -- JSON: [variant, quantity, unit price] for each line, and an object for each refund.
    variant_lines       MEDIUMTEXT CHARACTER SET utf8mb4,
    refunds             MEDIUMTEXT CHARACTER SET utf8mb4,
    -- Stands in for a partial index.
    due_at              BIGINT AS (CASE WHEN status = _binary 'reserved' THEN expires_at END) STORED,
    PRIMARY KEY (item, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC //

-- A run that was killed at its very end has dropped the old table. An empty one takes its place.
SET @change = IF(
    EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'hotrow_orders_1'),
    'DO 0',
    'CREATE TABLE hotrow_orders_1 (PRIMARY KEY (item, id))
     SELECT o.*, buyer AS slot_key, slot AS slot_number FROM hotrow_orders o LIMIT 0'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //

-- The sums over a buyer's orders after their first: the units held, and the orders given back.
CREATE TABLE IF NOT EXISTS hotrow_standings (
    item     BIGINT NOT NULL,
    buyer    VARBINARY(255) NOT NULL,
    held     BIGINT NOT NULL,
    returned BIGINT NOT NULL,
    PRIMARY KEY (item, buyer)
) ENGINE = InnoDB //

-- The ids that an entry's events name although they were not written, as a JSON array.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_ledger' AND column_name = 'repeats'
    ),
    'DO 0',
    'ALTER TABLE hotrow_ledger ADD repeats MEDIUMTEXT'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //

SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_items' AND column_name = 'paused'
    ),
    'DO 0',
    'ALTER TABLE hotrow_items ADD paused BIGINT NOT NULL DEFAULT 0, ADD kind VARBINARY(16) NOT NULL DEFAULT ''plain'''
) //
PREPARE change_once FROM @change //
EXECUTE change_once //

-- Written only under the lock of the item's row. Without stock of its own, `first_stock` and `available` are NULL.
CREATE TABLE IF NOT EXISTS hotrow_variants (
    item        BIGINT NOT NULL,
    number      BIGINT NOT NULL,
    id          VARBINARY(255) NOT NULL,
    first_stock BIGINT,
    available   BIGINT,
    reserved    BIGINT NOT NULL,
    sold        BIGINT NOT NULL,
    price       BIGINT,
    title       VARCHAR(1000) CHARACTER SET utf8mb4,
    PRIMARY KEY (item, number),
    CONSTRAINT hotrow_variants_units
        CHECK (available >= 0 AND LEAST(reserved, sold) >= 0 AND available + reserved + sold <= 9007199254740991)
) ENGINE = InnoDB //

-- A deleted item keeps this row in every store, so that no late step of a move can bring its number back.
SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_details' AND column_name = 'deleted_at'
    ),
    'DO 0',
    'ALTER TABLE hotrow_details ADD deleted_at BIGINT'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //

SET @change = IF(
    EXISTS (
        SELECT 1 FROM information_schema.columns
        WHERE table_schema = DATABASE() AND table_name = 'hotrow_adjustments' AND column_name = 'variant'
    ),
    'DO 0',
    'ALTER TABLE hotrow_adjustments
     ADD variant VARBINARY(255), ADD on_hand BIGINT, ADD INDEX hotrow_adjustments_time (item, created_at, idempotency_key)'
) //
PREPARE change_once FROM @change //
EXECUTE change_once //
