"""Reading the tables. SQLite writes the lists' JSON itself, which is quicker than Python and does not hold the GIL."""

from __future__ import annotations

import json
import statistics

from neuroslot.records import HUMAN, Lap
from neuroslot.roster import Roster
from neuroslot.store import Scope
from neuroslot_registry.database import Database
from neuroslot_registry.shapes import Records

LARGEST_PAGE = 100_000

_OUTCOME = """'id', id, 'at', at, 'track_id', track_id, 'policy_version', iif(driver > 0, driver, NULL),
    'driver', CASE driver WHEN 0 THEN 'creep' WHEN -1 THEN 'human' ELSE 'policy' END"""
_FIELDS = {
    "laps": f"{_OUTCOME}, 'lane', lane, 'time_s', time_s, 'splits_s', json(splits_s)",
    "events": f"{_OUTCOME}, 'kind', kind, 'position', position, 'detail', detail",
    "history": "'id', id, 'at', at, 'track_id', track_id, 'kind', kind, 'version', version, 'reason', reason",
    "policies": """'version', version, 'kind', kind, 'track_id', track_id, 'origin', origin, 'created_at', created_at,
        'size_bytes', size_bytes, 'state', state, 'reason', reason,
        'pinned', json(iif(version IS :pinned, 'true', 'false')), 'laps', laps, 'crashes', crashes, 'stalls', stalls,
        'best_lap_s', best_lap_s, 'mean_lap_s', total_s / laps""",
}


def page(
    database: Database,
    table: str,
    limit: int = LARGEST_PAGE,
    before: int | None = None,
    after: int | None = None,
    pinned: int | None = None,
    **equal: object,
) -> bytes:
    """A JSON list of the newest rows between two ids whose columns have the given values. None asks for any."""
    conditions = [f"{column} = :{column}" for column, value in equal.items() if value is not None]
    conditions += ["rowid < :before"] * (before is not None) + ["rowid > :after"] * (after is not None)
    newest = f"SELECT * FROM {table} WHERE {' AND '.join(conditions)} ORDER BY rowid DESC LIMIT :limit"
    query = f"SELECT CAST(json_group_array(json_object({_FIELDS[table]})) AS BLOB) FROM ({newest})"
    bounds = {"limit": min(limit, LARGEST_PAGE), "before": before, "after": after, "pinned": pinned}
    return bytes(database.value(query, equal | bounds))


def records(database: Database, track_id: str, roster: Roster) -> Records:
    fastest = "SELECT min(best_lap_s) FROM policies WHERE track_id = :track_id AND show = 0"
    human = f"SELECT min(time_s) FROM laps WHERE driver = {HUMAN} AND track_id = :track_id AND show = 0 AND lane = 1"
    ((best_s, constant_s, human_s),) = database.rows(
        f"SELECT ({fastest}), ({fastest} AND kind = 'constant'), ({human})", {"track_id": track_id}
    )
    recent_s = roster.champions[-1].lap_times_s if roster.champions else []
    champion_s = statistics.fmean(recent_s) if recent_s else None
    return Records(best_s=best_s, champion_s=champion_s, constant_s=constant_s, human_s=human_s)


def fastest_lap(database: Database, version: int, track_id: str) -> Lap | None:
    for serial, time_s, splits_s in database.rows(
        "SELECT serial, time_s, splits_s FROM laps WHERE driver = ? AND track_id = ? AND show = 0 AND lane = 1"
        " ORDER BY time_s LIMIT 1",
        (version, track_id),
    ):
        return Lap(serial, version, time_s, 1, tuple(json.loads(splits_s)))
    return None


_CRASHES = "FROM events INDEXED BY crashes_by_track WHERE track_id = :track_id AND show = :show AND kind = 'crash'"


def crashes_by_sector(database: Database, scope: Scope, sectors: int) -> list[int]:
    query = f"SELECT CAST(position * {sectors} AS INTEGER) % {sectors} AS sector, count(*) {_CRASHES} GROUP BY sector"
    counts = dict(database.rows(query, scope._asdict()))
    return [counts.get(sector, 0) for sector in range(sectors)]


def latest_crashes(database: Database, scope: Scope, limit: int) -> list[float]:
    rows = database.rows(f"SELECT position {_CRASHES} ORDER BY id DESC LIMIT {limit}", scope._asdict())
    return [position for (position,) in rows]
