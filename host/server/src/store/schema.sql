-- Times are nanoseconds since 1970. Ids are never used again, since folders are named after them.

CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    created INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    -- Null: the server's default.
    topologies INTEGER,
    memory_mb INTEGER,
    disk_mb INTEGER
) STRICT;

-- A session expires, and an API token does not.
CREATE TABLE tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    user INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    hash BLOB NOT NULL UNIQUE,
    label TEXT NOT NULL,
    created INTEGER NOT NULL,
    expires INTEGER
) STRICT;

CREATE TABLE secrets (
    user INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    changed INTEGER NOT NULL,
    PRIMARY KEY (user, name)
) STRICT;

-- Topologies, sources and destinations.
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    owner INTEGER NOT NULL REFERENCES users,
    name TEXT NOT NULL,
    wanted TEXT NOT NULL,
    -- JSON: what rebalancing has set, and the resets that await a start.
    tuning TEXT NOT NULL,
    created INTEGER NOT NULL,
    UNIQUE (kind, owner, name)
) STRICT;

-- An item's newest is the one in force.
CREATE TABLE revisions (
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    number INTEGER NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    created INTEGER NOT NULL,
    vars TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (item, number)
) STRICT;

CREATE TABLE shares (
    item INTEGER NOT NULL REFERENCES items ON DELETE CASCADE,
    user INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    access TEXT NOT NULL,
    PRIMARY KEY (item, user)
) STRICT;

-- Each value is JSON.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
