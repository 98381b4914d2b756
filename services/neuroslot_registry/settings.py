"""The registry's settings."""

from __future__ import annotations

from pydantic import Field

from neuroslot.settings import Port, ServiceSettings


class RegistrySettings(ServiceSettings):
    port: Port = 8000
    """The port of the API, the pages and /metrics."""
    start: bool = False
    """Start the run if the registry has no data yet. After that, a restart leaves the run as it was."""
    retention: int = Field(500_000, ge=100)
    """The most transitions that Redis keeps of a rig; older ones move to the Parquet archive. An hour has 54,000."""
    public_name: str = ""
    """A domain name that the pages are opened by. IP addresses, names without a dot and *.local need no mention."""
