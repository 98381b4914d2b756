"""The simulator's settings."""

from pydantic import Field

from neuroslot.settings import Port, ServiceSettings, Settings


class SimulationSettings(Settings):
    track: str = "club"
    """A built-in track (club, eight, oval, tunnel) or a track file."""
    magnet: bool = False
    """Drive a magnet car, which gives no warning before it crashes."""
    rival: bool = False
    """Add a second car, which drives the other lane from 40 s on."""
    hall: bool = False
    """Film with a tilted camera in a busy hall: changing light, glare, shadows and spectators."""
    marshal_s: float = Field(2.0, ge=0)
    """How long a crashed car lies before the marshal reaches for it."""
    seed: int = Field(0, ge=0)
    """Seeds the scenery and all noise."""


class SimulatorSettings(SimulationSettings, ServiceSettings):
    port: Port = 8090
    """The HTTP port, with the camera at /camera.mjpg."""
    box_port: Port = 8091
    """The TCP port of the box, which the controller opens as pololu-serial:socket://HOST:PORT."""
