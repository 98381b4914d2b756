"""The wheel, away from the checkout, with the bundled Redis."""

import os
import site
import subprocess
import sys

import pytest

from support.stack import lapping_stack
from support.waiting import ROOT


@pytest.mark.long
def test_a_built_wheel_drives_laps_without_the_checkout_torch_or_a_redis_on_path(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True, capture_output=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python, (packages,) = tmp_path / "venv/bin/python", (tmp_path / "venv").glob("lib/*/site-packages")
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *tmp_path.glob("dist/*.whl")]
    subprocess.run(install, check=True, capture_output=True)
    # The dependencies are borrowed. A path added in this way does not bring the checkout's editable install with it.
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    (packages / "torch.py").write_text("raise ImportError('a plain install has no torch')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PATH", os.devnull)

    with lapping_stack(tmp_path / "data") as stack:
        assert stack.get("/status")["transitions"] > 0
        assert stack.processes()["redis"].name() == "valkey-server"
    assert list(packages.glob("neuroslot_vision/__pycache__/*"))
