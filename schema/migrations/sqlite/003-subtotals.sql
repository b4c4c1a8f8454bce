-- Subtotals answer selectors and trends: daemon/archive/subtotals.h describes them. They hold
-- nothing that the other tables do not, so deleting one is always safe.
DROP TRIGGER block_broken;
DROP TRIGGER block_removed;
DROP INDEX profiles_by_block;
DROP INDEX profiles_to_pack;
DROP TABLE block_columns;
DROP TABLE block_members;
DROP TABLE blocks;
ALTER TABLE profiles DROP COLUMN block;

ALTER TABLE profiles ADD COLUMN incomplete INTEGER NOT NULL DEFAULT 0;

-- Retention sums only these. sql_conditions() must give the same condition, word for word.
DROP INDEX profiles_by_period;
CREATE INDEX profiles_to_sum ON profiles (period, end_ns)
WHERE `trigger` IN ('--every', 'hourly sum', 'daily sum') OR `trigger` LIKE '--dump-every%';

-- A number is never used again, so a profile may go on naming a subtotal that is gone.
CREATE TABLE subtotals (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,
    end_ns  INTEGER NOT NULL,
    service TEXT NOT NULL,
    host    TEXT NOT NULL,
    aside   INTEGER NOT NULL,
    size    INTEGER NOT NULL,
    members BLOB NOT NULL,
    body    BLOB NOT NULL
);
CREATE INDEX subtotals_by_time ON subtotals (end_ns, service, host);

-- What each member of a small subtotal spent in a function. The row of function -1 has no costs,
-- and shows that the others are there.
CREATE TABLE subtotal_costs (
    subtotal INTEGER NOT NULL,
    function INTEGER NOT NULL,
    costs    BLOB NOT NULL,
    PRIMARY KEY (subtotal, function)
) WITHOUT ROWID;
ALTER TABLE profiles ADD COLUMN subtotal INTEGER NOT NULL DEFAULT 0;
ALTER TABLE profiles ADD COLUMN place INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER subtotal_removed AFTER DELETE ON subtotals BEGIN
    DELETE FROM subtotal_costs WHERE subtotal = old.number;
END;

CREATE TABLE slots (
    number     INTEGER PRIMARY KEY,
    profiles   INTEGER NOT NULL,
    revision   INTEGER NOT NULL,
    removed_ns INTEGER NOT NULL
);
INSERT INTO slots SELECT end_ns >> 40, count(*), 1, 0 FROM profiles GROUP BY 1;

CREATE TRIGGER slot_filled AFTER INSERT ON profiles BEGIN
    INSERT INTO slots VALUES (new.end_ns >> 40, 1, random(), 0)
    ON CONFLICT DO UPDATE SET profiles = profiles + 1, revision = random();
END;

CREATE TRIGGER slot_emptied AFTER DELETE ON profiles BEGIN
    UPDATE slots SET profiles = profiles - 1, revision = random(),
        removed_ns = strftime('%s') * 1000000000 WHERE number = old.end_ns >> 40;
END;
