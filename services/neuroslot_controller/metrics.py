"""The controller's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

_LATENCIES_MS = (0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10, 15, 20, 30, 50, 100)

TICKS = Counter("neuroslot_controller_ticks", "Decisions made")
MISSED_TICKS = Counter("neuroslot_controller_missed_ticks", "Decisions that were due while driving and not made")
SKIPPED_STATES = Counter("neuroslot_controller_skipped_states", "States passed over for a newer one")
LATENCY = Histogram(
    "neuroslot_controller_latency_seconds",
    "From a decoded frame to its command at the box; from the state's arrival if vision is on another host",
    buckets=[milliseconds / 1000 for milliseconds in _LATENCIES_MS],
)
THROTTLE = Gauge("neuroslot_controller_throttle", "The throttle at the box")
FAULTS = Counter("neuroslot_controller_faults", "Times that power was cut for a fault")
BOX_ARMED = Gauge("neuroslot_controller_box_armed", "1 while the box answers and its watchdog is proven")
SUPPLY = Gauge("neuroslot_controller_supply_volts", "The track's supply, as the box measures it")
REDIS_UP = Gauge("neuroslot_controller_redis_up", "1 while Redis takes the journal")
STORED = Counter("neuroslot_controller_transitions_stored", "Transitions that Redis has acknowledged")
LAPS_STORED = Counter("neuroslot_controller_laps_stored", "Laps that Redis has acknowledged")
BUFFERED = Gauge("neuroslot_controller_transitions_buffered", "Transitions that wait for Redis")
LOST = Counter("neuroslot_controller_transitions_lost", "Transitions dropped because the buffer was full")
