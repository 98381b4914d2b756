-- Format 1. `driver` is a policy version, 0 for the creep or -1 for a person; `show` is 0 for real life.
-- AUTOINCREMENT keeps a number from being given again after its row is deleted.

CREATE TABLE documents (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE policies (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    track_id TEXT NOT NULL,
    show INTEGER NOT NULL,
    kind TEXT NOT NULL,
    origin TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    size_bytes INTEGER NOT NULL,
    sha256 TEXT,  -- NULL once retention has removed the file
    state TEXT NOT NULL DEFAULT 'candidate',
    reason TEXT NOT NULL DEFAULT '',
    chosen INTEGER NOT NULL DEFAULT 0,  -- it has been champion or pinned
    laps INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    stalls INTEGER NOT NULL DEFAULT 0,
    total_s REAL NOT NULL DEFAULT 0,
    best_lap_s REAL
);
CREATE UNIQUE INDEX policies_by_content ON policies (sha256, show);
CREATE INDEX policies_by_time ON policies (track_id, show, best_lap_s);
CREATE INDEX constants_by_time ON policies (track_id, show, best_lap_s) WHERE kind = 'constant';
CREATE INDEX champions ON policies (track_id, show) WHERE state = 'champion';

CREATE TABLE laps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    track_id TEXT NOT NULL,
    show INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    driver INTEGER NOT NULL,
    lane INTEGER NOT NULL,
    time_s REAL NOT NULL,
    splits_s TEXT NOT NULL
);
CREATE INDEX laps_by_lane ON laps (show, lane);
CREATE INDEX laps_by_track ON laps (track_id, show, lane);
CREATE INDEX laps_by_driver ON laps (driver, show, lane);
CREATE INDEX laps_by_time ON laps (driver, track_id, show, lane, time_s);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    track_id TEXT NOT NULL,
    show INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    driver INTEGER NOT NULL,
    kind TEXT NOT NULL,
    position REAL NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX events_by_show ON events (show);
CREATE INDEX events_by_kind ON events (show, kind);
CREATE INDEX crashes_by_track ON events (track_id, show, position) WHERE kind = 'crash';

CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    track_id TEXT NOT NULL,
    show INTEGER NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER,
    reason TEXT NOT NULL
);
CREATE INDEX history_by_show ON history (show);
CREATE INDEX history_by_kind ON history (show, kind);
