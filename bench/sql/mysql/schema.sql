-- The peers' tables, and the procedures that keep round trips out from under the row lock.
CREATE TABLE items (
    id VARBINARY(255) PRIMARY KEY,
    available BIGINT NOT NULL,
    version BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB;

-- The benchmark's limit is one unit a buyer, so one index enforces both the limit and the key.
CREATE TABLE orders (
    id BIGINT PRIMARY KEY,
    item VARBINARY(255) NOT NULL,
    buyer VARBINARY(255) NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    unit_price BIGINT NOT NULL,
    created_micros BIGINT NOT NULL,
    quantity BIGINT NOT NULL DEFAULT 1,
    status TINYINT NOT NULL DEFAULT 1,
    CONSTRAINT one_order_a_buyer UNIQUE (item, buyer)
) ENGINE = InnoDB;

-- One row for each unsold unit, for the SKIP LOCKED peer.
CREATE TABLE units (
    item VARBINARY(255) NOT NULL,
    unit BIGINT NOT NULL,
    PRIMARY KEY (item, unit)
) ENGINE = InnoDB;

-- An item's stock over several rows, for the split-stock peer.
CREATE TABLE stock_parts (
    item VARBINARY(255) NOT NULL,
    part BIGINT NOT NULL,
    available BIGINT NOT NULL,
    PRIMARY KEY (item, part)
) ENGINE = InnoDB;

-- The hot row comes last, so that it is locked for the commit alone.
CREATE PROCEDURE sell(
    new_id BIGINT, new_item VARBINARY(255), new_buyer VARBINARY(255), new_key VARBINARY(255),
    price BIGINT, created BIGINT, expected_version BIGINT)
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    START TRANSACTION;
    INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
    VALUES (new_id, new_item, new_buyer, new_key, price, created);
    UPDATE items SET available = available - 1, version = version + 1
    WHERE id = new_item AND available >= 1 AND version = COALESCE(expected_version, version);
    IF ROW_COUNT() = 1 THEN
        COMMIT;
        SELECT new_id;
    ELSE
        ROLLBACK;
    END IF;
END;

CREATE PROCEDURE sell_part(
    new_id BIGINT, new_item VARBINARY(255), new_buyer VARBINARY(255), new_key VARBINARY(255),
    price BIGINT, created BIGINT, chosen_part BIGINT)
BEGIN
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    START TRANSACTION;
    INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
    VALUES (new_id, new_item, new_buyer, new_key, price, created);
    UPDATE stock_parts SET available = available - 1 WHERE item = new_item AND part = chosen_part AND available >= 1;
    IF ROW_COUNT() = 1 THEN
        COMMIT;
        SELECT new_id;
    ELSE
        ROLLBACK;
    END IF;
END;

CREATE PROCEDURE sell_unit(
    new_id BIGINT, new_item VARBINARY(255), new_buyer VARBINARY(255), new_key VARBINARY(255),
    price BIGINT, created BIGINT, first_unit BIGINT)
BEGIN
    DECLARE free_unit BIGINT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    START TRANSACTION;
    SELECT unit INTO free_unit FROM units WHERE item = new_item AND unit >= first_unit
    ORDER BY unit LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF free_unit IS NULL THEN
        ROLLBACK;
    ELSE
        DELETE FROM units WHERE item = new_item AND unit = free_unit;
        INSERT INTO orders (id, item, buyer, idempotency_key, unit_price, created_micros)
        VALUES (new_id, new_item, new_buyer, new_key, price, created);
        COMMIT;
        SELECT new_id;
    END IF;
END
