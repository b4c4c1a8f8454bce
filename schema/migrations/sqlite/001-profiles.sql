-- docs/database.md explains every column. Released migrations never change: add a new file.
CREATE TABLE profiles (
    stored_ns INTEGER PRIMARY KEY,
    end_ns    INTEGER NOT NULL,
    owner     INTEGER NOT NULL,
    host      TEXT NOT NULL,
    service   TEXT NOT NULL,
    build     TEXT NOT NULL,
    labels    TEXT NOT NULL,
    event     TEXT NOT NULL,
    total     INTEGER NOT NULL,
    sampled   INTEGER NOT NULL,
    id        TEXT NOT NULL UNIQUE,
    pinned    INTEGER NOT NULL,
    forwarded INTEGER NOT NULL,
    period    INTEGER NOT NULL,
    summed    INTEGER NOT NULL,
    size      INTEGER NOT NULL,
    start_ns  INTEGER NOT NULL,
    wall_ns   INTEGER NOT NULL,
    user_ns   INTEGER NOT NULL,
    system_ns INTEGER NOT NULL,
    engine    TEXT NOT NULL,
    `trigger` TEXT NOT NULL,
    totals    TEXT NOT NULL,
    note      TEXT NOT NULL,
    command   TEXT NOT NULL
);
CREATE INDEX profiles_by_time ON profiles (end_ns);
CREATE INDEX profiles_by_host ON profiles (host, end_ns);
CREATE INDEX profiles_by_service ON profiles (service, end_ns);
CREATE INDEX profiles_by_owner ON profiles (owner, end_ns);
CREATE INDEX profiles_by_period ON profiles (period, end_ns);
CREATE INDEX profiles_to_forward ON profiles (end_ns) WHERE forwarded = 0;

CREATE TABLE bodies (
    profile INTEGER PRIMARY KEY,
    -- The functions that have a row in costs, as a JSON array, so that those can be removed
    -- without a second index on the largest table.
    listed  TEXT NOT NULL,
    body    BLOB NOT NULL
);

CREATE TABLE labels (
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    end_ns  INTEGER NOT NULL,
    profile INTEGER NOT NULL,
    PRIMARY KEY (key, value, end_ns, profile)
) WITHOUT ROWID;

CREATE TABLE functions (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);

CREATE TABLE costs (
    function  INTEGER NOT NULL,
    profile   INTEGER NOT NULL,
    calls     INTEGER NOT NULL,
    self      INTEGER NOT NULL,
    inclusive INTEGER NOT NULL,
    PRIMARY KEY (function, profile)
) WITHOUT ROWID;

CREATE TABLE minor_costs (
    profile INTEGER PRIMARY KEY,
    costs   BLOB NOT NULL
);

CREATE VIEW function_costs AS
SELECT p.id, p.end_ns, p.host, p.service, p.build, p.labels, p.event, p.sampled,
       f.name AS function, c.calls, c.self, c.inclusive
FROM functions f JOIN costs c ON c.function = f.id JOIN profiles p ON p.stored_ns = c.profile;

-- A profile that is sent again after it was deleted or summed must not come back.
CREATE TABLE removed (
    id         TEXT PRIMARY KEY,
    removed_ns INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE hosts (
    host         TEXT PRIMARY KEY,
    last_seen_ns INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER profile_added AFTER INSERT ON profiles BEGIN
    INSERT INTO labels SELECT key, value, new.end_ns, new.stored_ns FROM json_each(new.labels);
END;

CREATE TRIGGER profile_removed AFTER DELETE ON profiles BEGIN
    DELETE FROM costs WHERE profile = old.stored_ns AND function IN
        (SELECT j.value FROM bodies b, json_each(b.listed) j WHERE b.profile = old.stored_ns);
    DELETE FROM labels WHERE (key, value, end_ns, profile) IN
        (SELECT key, value, old.end_ns, old.stored_ns FROM json_each(old.labels));
    DELETE FROM minor_costs WHERE profile = old.stored_ns;
    DELETE FROM bodies WHERE profile = old.stored_ns;
    INSERT OR REPLACE INTO removed VALUES (old.id, strftime('%s') * 1000000000);
END;
