-- docs/database.md explains every column. Released migrations never change: add a new file.
-- ClickHouse has no transactions, so every statement must be harmless to repeat. Each ends a line.
--
-- Nothing is updated: a pin or a deletion is the same key again, with a higher version. All of a
-- host's profiles of one day are in one partition of one shard, so one insert, which is atomic,
-- can add a sum and delete its members.
CREATE TABLE IF NOT EXISTS livegrind.profiles_local (
    id String, stored_ns Int64, owner Int64, host String, service String, build String,
    labels String, command String, note String, `trigger` String, engine String, sampled UInt8,
    start_ns Int64, end_ns Int64, wall_ns Int64, user_ns Int64, system_ns Int64,
    event String, total Int64, totals String,
    pinned UInt8, forwarded UInt8, period Int64, summed Int64, size Int64,
    label_keys Array(String), label_values Array(String),
    cost_names Array(String), cost_calls Array(Int64), cost_self Array(Int64),
    cost_inclusive Array(Int64),
    minor_keys Array(Int64), minor_calls Array(Int64), minor_self Array(Int64),
    minor_inclusive Array(Int64),
    day Int64, version Int64, deleted UInt8
) ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(day, 7) ORDER BY (service, day, id) SETTINGS index_granularity = 1024;

CREATE TABLE IF NOT EXISTS livegrind.bodies_local (
    id String, host String, day Int64, version Int64, body String
) ENGINE = ReplacingMergeTree(version)
PARTITION BY intDiv(day, 7) ORDER BY id SETTINGS index_granularity = 8;

CREATE TABLE IF NOT EXISTS livegrind.hosts_local (
    host String, last_seen_ns Int64
) ENGINE = ReplacingMergeTree(last_seen_ns) ORDER BY host;
