"""Generates the stack's secrets in the data folder, and hands Redis and Grafana each their own.

Usage: make_secrets.py REDIS_FOLDER GRAFANA_FOLDER. They run as other users, so their copies are readable by all; each
folder is a volume that only its own container mounts.
"""

import sys
from pathlib import Path

from neuroslot.files import write_atomically
from neuroslot.settings import DataSettings, stored_secret


def main(redis_folder: Path, grafana_folder: Path) -> None:
    settings = DataSettings()
    settings.api_token()
    redis_password = stored_secret(settings.data / "redis-password")
    write_atomically(redis_folder / "password", redis_password.encode())
    write_atomically(redis_folder / "secret.conf", f"requirepass {redis_password}\n".encode())
    write_atomically(grafana_folder / "password", stored_secret(settings.data / "grafana-password").encode())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
