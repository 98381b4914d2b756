"""Step logs: one row for each state, as CSV or Parquet."""

from neuroslot.logs.reading import Log, read_steps
from neuroslot.logs.writing import write_laps, write_steps

__all__ = ["Log", "read_steps", "write_laps", "write_steps"]
