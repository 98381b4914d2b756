"""What the vision service tells Prometheus."""

from prometheus_client import Counter, Gauge, Histogram

_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.1, 0.5)

FRAMES = Counter("neuroslot_vision_frames", "Frames tracked.")
_DROPPED = Counter("neuroslot_vision_frames_dropped", "Frames that were not tracked.", ["reason"])
OVERTAKEN, STALE, REPEATED, DAMAGED = map(_DROPPED.labels, ("overtaken", "stale", "repeated", "damaged"))
FRAMES_PER_S = Gauge("neuroslot_vision_frames_per_second", "The camera's measured rate.")
CAMERA_UP = Gauge("neuroslot_vision_camera_up", "1 while the camera delivers a live picture.")
RECONNECTIONS = Counter("neuroslot_vision_reconnections", "Times that a lost camera was opened again.")
DECODE_S = Histogram("neuroslot_vision_decode_seconds", "Time to decode a frame.", buckets=_BUCKETS_S)
TRACK_S = Histogram("neuroslot_vision_track_seconds", "Time to track a decoded frame.", buckets=_BUCKETS_S)
STATUS = Gauge("neuroslot_vision_status", "1 for the car's status in the newest frame.", ["status"])
STREAMS = Gauge("neuroslot_vision_streams", "Open gRPC streams.", ["kind"])
