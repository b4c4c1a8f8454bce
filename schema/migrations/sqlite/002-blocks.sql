-- Blocks are an index for `trend`: daemon/store/block.h describes them. They hold nothing that the
-- other tables do not, so deleting one is always safe.
CREATE TABLE blocks (
    id           INTEGER PRIMARY KEY,
    service      TEXT NOT NULL,
    labels       TEXT NOT NULL,
    build        TEXT NOT NULL,
    owner        INTEGER NOT NULL,
    engine       TEXT NOT NULL,
    event        TEXT NOT NULL,
    sampled      INTEGER NOT NULL,
    -- The ends of its first and last profiles.
    first_end_ns INTEGER NOT NULL,
    end_ns       INTEGER NOT NULL,
    profiles     INTEGER NOT NULL,
    -- Too small to be worth any rows in the two tables below.
    thin         INTEGER NOT NULL
);
CREATE INDEX blocks_by_time ON blocks (end_ns);
CREATE INDEX blocks_by_series ON blocks (service, labels, build, end_ns);

CREATE TABLE block_members (
    block   INTEGER PRIMARY KEY,
    members BLOB NOT NULL,
    hosts   BLOB NOT NULL
);

CREATE TABLE block_columns (
    block    INTEGER NOT NULL,
    function INTEGER NOT NULL,
    sum      BLOB,
    costs    BLOB NOT NULL,
    UNIQUE (block, function)
);

-- 0 while the profile is loose, in no block.
ALTER TABLE profiles ADD COLUMN block INTEGER NOT NULL DEFAULT 0;
CREATE INDEX profiles_by_block ON profiles (block);
CREATE INDEX profiles_to_pack ON profiles (service, labels, build, end_ns) WHERE block = 0;

CREATE TRIGGER block_broken AFTER DELETE ON profiles BEGIN
    DELETE FROM blocks WHERE id = old.block;
END;

CREATE TRIGGER block_removed AFTER DELETE ON blocks BEGIN
    UPDATE profiles SET block = 0 WHERE block = old.id;
    DELETE FROM block_members WHERE block = old.id;
    DELETE FROM block_columns WHERE block = old.id;
END;
