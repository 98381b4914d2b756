"""Checks of this computer: the data folder, the disk, the pages' port and Redis."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from neuroslot.errors import NeuroslotError
from neuroslot.ports import listen
from neuroslot.redis_server import redis_program
from neuroslot.settings import StackSettings
from neuroslot.store import Store
from neuroslot_cli.doctor.finding import Finding, Verdict

GIB = 2**30
SECRETS = ("token", "redis-password", "grafana-password")


def check_permissions(data: Path, fix: bool) -> Iterator[Finding]:
    try:
        tempfile.TemporaryFile(dir=_nearest(data)).close()
    except OSError as error:
        remedy = "make it yours, or name another folder with --data"
        yield Finding(Verdict.FAIL, "permissions", f"cannot write to {data} ({error.strerror}); {remedy}")
        return
    yield Finding(Verdict.OK, "permissions", f"{data} can be written")
    for secret in (data / name for name in SECRETS if (data / name).exists()):
        if not os.access(secret, os.R_OK):
            yield Finding(Verdict.FAIL, "permissions", f"cannot read {secret}; make it yours with chown")
        elif secret.stat().st_mode & 0o077 and fix:
            secret.chmod(0o600)
            yield Finding(Verdict.OK, "permissions", f"fixed: made {secret} private")
        elif secret.stat().st_mode & 0o077:
            yield Finding(Verdict.FAIL, "permissions", f"other users can read {secret}; run `neuroslot doctor --fix`")


def check_disk(data: Path) -> Finding:
    free_gib = shutil.disk_usage(_nearest(data)).free / GIB
    text = f"{free_gib:.1f} GiB free for the data folder"
    if free_gib >= 1:
        return Finding(Verdict.OK, "disk", text)
    return Finding(Verdict.WARN if free_gib >= 0.1 else Verdict.FAIL, "disk", f"only {text}; free some space")


def check_port(host: str, port: int) -> Finding:
    try:
        listen(host, port, "--port").close()
    except NeuroslotError as error:
        return Finding(Verdict.FAIL, "port", str(error))
    return Finding(Verdict.OK, "port", f"{port} is free for the pages")


def check_embedded_redis(data: Path) -> Finding:
    try:
        program = redis_program(data)
        version = subprocess.run([program, "--version"], capture_output=True, text=True, check=True, timeout=10).stdout
    except NeuroslotError as error:
        return Finding(Verdict.FAIL, "redis", str(error))
    except (OSError, subprocess.SubprocessError) as error:
        return Finding(Verdict.FAIL, "redis", f"the server does not run ({error}); install redis-server again")
    return Finding(Verdict.OK, "redis", f"`neuroslot up` will start {version.partition(' sha=')[0]}")


def check_running_redis(settings: StackSettings) -> Finding:
    try:
        store = Store.connect(settings)
        with store.explained(), store.client:
            facts = store.client.info()
    except (NeuroslotError, OSError) as error:
        return Finding(Verdict.FAIL, "redis", str(error))
    used, limit = facts["used_memory"], facts["maxmemory"]
    for is_faulty, text in (
        (not facts["aof_enabled"], "it would lose records in a power cut; set appendonly to yes"),
        (facts["aof_last_write_status"] != "ok", "it cannot write to its disk; free some space there"),
        (facts["maxmemory_policy"].startswith("allkeys"), "it may evict records; set maxmemory-policy to noeviction"),
        (0 < 0.95 * limit < used, "it is out of memory, or nearly; raise its maxmemory or lower --retention"),
    ):
        if is_faulty:
            return Finding(Verdict.FAIL, "redis", text)
    return Finding(Verdict.OK, "redis", f"it answers, keeps its records on disk and uses {used / 2**20:.0f} MiB")


def _nearest(path: Path) -> Path:
    """The path, or the part of it that exists: looking creates no folder."""
    return next(part for part in (path.absolute(), *path.absolute().parents) if os.path.lexists(part))
