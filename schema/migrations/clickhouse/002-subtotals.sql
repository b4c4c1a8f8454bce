-- Subtotals answer selectors: daemon/archive/subtotals.h describes them. Each is of one shard's
-- profiles, and holds nothing that the other tables do not.
CREATE TABLE IF NOT EXISTS livegrind.subtotals_local (
    id String, end_ns Int64, service String, host String, aside UInt8, size Int64,
    members String, body String, stored_ns Int64, deleted UInt8
) ENGINE = ReplacingMergeTree(deleted)
PARTITION BY intDiv(end_ns, 2419200000000000) ORDER BY id SETTINGS index_granularity = 8;

-- The hub makes the Distributed table again, with the new column.
ALTER TABLE livegrind.profiles_local ADD COLUMN incomplete UInt8;
DROP TABLE IF EXISTS livegrind.profiles;
