"""Waiting on conditions, and other small things that tests with real processes need."""

import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wait_until(condition, what, timeout_s=30.0, every_s=0.02):
    """The condition's first true value; fails the test at the deadline."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout_s} s for {what}")
        time.sleep(every_s)
    return value


def program(name):
    """The path of a program from outside Python. Without it the test is skipped, or in CI fails."""
    found = shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
