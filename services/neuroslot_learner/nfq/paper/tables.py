"""The results as rows of named numbers, beside the paper's. Each table becomes one CSV file."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from neuroslot.files import write_atomically
from neuroslot.records import Floats
from neuroslot_learner.nfq.paper import intervals
from neuroslot_learner.nfq.paper.experiments import PAPER_THROTTLE, Design, Results
from neuroslot_learner.nfq.paper.intervals import Estimate

Row: TypeAlias = dict[str, Any]

PAPER_CONSTANT_S = 6.10
PAPER_TABLE1_S = (math.nan, math.nan, 4.55, 4.57, 4.50, 4.55, 4.37, 4.57)
PAPER_TABLE2 = {
    "all": (79, 4.91, 4.53),
    "random": (4, 5.07, 4.78),
    "nps": (16, 5.01, 4.66),
    "nps-neg": (87, 6.54, 5.20),
}
GROUP = 10
"""Table 1 gives the best of this many policies."""


def tables(results: Results) -> dict[str, list[Row]]:
    plan = results.plan
    return {
        "baseline": _baseline(results),
        "alternating": _alternating(results),
        "table1": [_table1(results, *pair) for pair in zip(plan.table1, PAPER_TABLE1_S, strict=True)],
        "table2": [_table2(results, design) for design in plan.table2],
        "crash_share": _crash_share(results),
        "nps_variants": [{"nps_by": name} | _screened(results, design) for name, design in plan.variants.items()],
    }


def write_csv(path: Path, rows: list[Row]) -> None:
    """An estimate keeps its column, and the ends of its interval follow all the others. NaN is an empty cell."""
    flat = []
    for row in rows:
        estimates = {name: cell for name, cell in row.items() if isinstance(cell, Estimate)}
        ends = {f"{name}_{end}": getattr(cell, end) for name, cell in estimates.items() for end in ("low", "high")}
        flat.append(row | {name: cell.value for name, cell in estimates.items()} | ends)
    write_atomically(path, pl.DataFrame(flat).fill_nan(None).write_csv(float_precision=3).encode())


def _baseline(results: Results) -> list[Row]:
    return [
        {
            "throttle_pct": round(100 * throttle),
            "laps": len(driven.lap_times_s),
            "mean_lap_s": intervals.mean(driven.lap_times_s),
            "paper_lap_s": PAPER_CONSTANT_S if throttle == PAPER_THROTTLE else math.nan,
        }
        for throttle, driven in results.constants.items()
    ]


def _alternating(results: Results) -> list[Row]:
    rows = []
    for mode, runs in results.alternating.items():
        pockets = [each.pocket for each in runs if each.pocket]
        laps_s = np.array([each.pocket and each.pocket.mean_lap_s for each in runs], np.float64)
        rows.append(
            {
                "mode": mode,
                "runs": len(runs),
                "driving_minutes": intervals.mean([each.run.time_s / 60 for each in runs]),
                "crashes": intervals.mean([len(each.run.crashes) for each in runs]),
                "pocket_episode": intervals.mean([each.run.roster.champion or math.nan for each in runs]),
                "pocket_lap_s": intervals.mean(laps_s),
                "best_lap_s": float(np.fmin.reduce(laps_s)),
                "pocket_crashes": sum(pocket.crashes for pocket in pockets),
                "in_laps": sum(len(pocket.lap_times_s) for pocket in pockets),
            }
        )
    return rows


def _best_of_groups(laps_s: Floats) -> Floats:
    """For each run, the best of each whole group of its policies, which were picked at random."""
    groups = max(1, laps_s.shape[1] // GROUP)
    return np.asarray(np.fmin.reduce(laps_s[:, : groups * GROUP].reshape(len(laps_s), groups, -1), axis=2))


def _table1(results: Results, design: Design, paper_s: float) -> Row:
    best_s = _best_of_groups(results.laps_s(design))
    return {
        "sampling": design.sampling,
        "samples": design.samples,
        "best_of_10_s": intervals.mean(best_s),
        "groups": best_s.size,
        "groups_without_a_lap": int(np.isnan(best_s).sum()),
        "paper_best_of_10_s": paper_s,
    }


def _screened(results: Results, design: Design) -> Row:
    laps_s = results.laps_s(design)
    return {
        "success_pct": intervals.percentage(np.isfinite(laps_s)),
        "mean_lap_s": intervals.mean(laps_s),
        "best_lap_s": float(np.fmin.reduce(laps_s, axis=None)),
        "policies": laps_s.size,
    }


def _table2(results: Results, design: Design) -> Row:
    paper = zip(
        ("paper_success_pct", "paper_mean_lap_s", "paper_best_lap_s"), PAPER_TABLE2[design.sampling], strict=True
    )
    return {"sampling": design.sampling, "samples": design.samples} | _screened(results, design) | dict(paper)


def _crash_share(results: Results) -> list[Row]:
    """Few crash patterns make policies crash, and many make them slow. What screening ten yields weighs the two.

    A group in which none finishes leaves the user with the constant throttle.
    """
    fallback_s = results.constants[PAPER_THROTTLE].mean_lap_s or math.nan
    return [
        {"crash_share_pct": 100 * (design.crash_share or 0)}
        | _screened(results, design)
        | {"yield_of_10_s": intervals.mean(np.nan_to_num(_best_of_groups(results.laps_s(design)), nan=fallback_s))}
        for design in results.plan.crash_shares
    ]
