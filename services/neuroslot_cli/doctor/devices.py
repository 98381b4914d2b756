"""Checks of the camera and the box. Neither is opened while a service has it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from neuroslot.box import Box
from neuroslot.errors import NeuroslotError
from neuroslot_cli.doctor.finding import Finding, Verdict
from neuroslot_cli.doctor.settings import DoctorSettings
from neuroslot_cli.doctor.stack import Stack
from neuroslot_controller.boxes import open_box
from neuroslot_controller.boxes.claims import BoxInUseError
from neuroslot_controller.boxes.pololu_usb import NotPluggedInError, UsbBox
from neuroslot_controller.boxes.smc import LONGEST_TIMEOUT_MS
from neuroslot_vision.service.camera import Camera

WATCH_S = 2.2
"""The camera counts its frames over each second, and the first holds its start."""
FEWEST_FRAMES_PER_S, AMPLE_FRAMES_PER_S = 14, 25
DARKEST_MEAN = 20
LOWEST_SUPPLY_V = 6.5
_BOX_TROUBLE = "the box: "


def check_camera(settings: DoctorSettings, stack: Stack) -> Iterator[Finding]:
    if stack.runs("vision"):
        if stack.frames_per_s:
            yield _judge_rate(stack.frames_per_s, "vision's camera")
        else:
            yield Finding(Verdict.FAIL, "camera", "vision gets no picture; see what it is waiting for")
        if settings.camera:
            yield Finding(Verdict.SKIP, "camera", "the one that is named is not opened while vision runs")
    elif settings.camera is None:
        yield Finding(Verdict.SKIP, "camera", "none is named; give --camera 0 for the first one, or a path or URL")
    else:
        try:
            with Camera(settings) as camera:
                yield from _watch(camera)
        except NeuroslotError as error:
            yield Finding(Verdict.FAIL, "camera", str(error))


def _watch(camera: Camera) -> Iterator[Finding]:
    last, frames, repeats, until_s = None, 0, 0, time.monotonic() + WATCH_S
    while time.monotonic() < until_s:
        if frame := camera.next_frame(0.1):
            repeats += last is not None and np.array_equal(frame.image, last)
            last, frames = frame.image, frames + 1
    if last is None:
        yield Finding(Verdict.FAIL, "camera", f"{camera.name} opens but gives no picture; check its cable or network")
        return
    yield _judge_rate(camera.frames_per_s, f"{camera.name}, {last.shape[1]}x{last.shape[0]},")
    warnings = camera.warnings
    if repeats > frames / 4:
        warnings.append(f"{repeats} of {frames} frames repeat the one before; check that the picture is live")
    if last.mean() < DARKEST_MEAN:
        warnings.append("the picture is nearly black; take off the lens cap, add light or raise --exposure-ms")
    yield from (Finding(Verdict.WARN, "camera", warning) for warning in warnings)


def _judge_rate(frames_per_s: float, name: str) -> Finding:
    text = f"{name} gives {frames_per_s:.0f} frames a second"
    if frames_per_s >= AMPLE_FRAMES_PER_S:
        return Finding(Verdict.OK, "camera", text)
    verdict = Verdict.WARN if frames_per_s >= FEWEST_FRAMES_PER_S else Verdict.FAIL
    return Finding(verdict, "camera", f"{text}; add light, set --exposure-ms or pick a smaller --camera-size")


def check_box(settings: DoctorSettings, stack: Stack, fix: bool) -> Iterator[Finding]:
    if stack.runs("controller"):
        troubles = [text for text in stack.services["controller"].warnings if text.startswith(_BOX_TROUBLE)]
        if not troubles:
            yield Finding(Verdict.OK, "box", "the controller has it armed, so it is not opened here")
            return
        if not fix:
            yield Finding(Verdict.FAIL, "box", troubles[0].removeprefix(_BOX_TROUBLE))
            return
    try:
        with closing(open_box(settings.box or "pololu-usb")) as box:
            if fix and isinstance(box, UsbBox):
                yield from (Finding(Verdict.OK, "box", f"fixed: {change}") for change in box.fix_settings())
            findings = _try(box)
        yield from findings
    except BoxInUseError as error:
        yield Finding(Verdict.WARN, "box", str(error))
    except NeuroslotError as error:
        if isinstance(error, NotPluggedInError) and not (settings.box or settings.camera or fix):
            yield Finding(Verdict.SKIP, "box", "no Pololu is on USB; name any other box with --box")
        else:
            yield Finding(Verdict.FAIL, "box", str(error))


def _try(box: Box) -> list[Finding]:
    box.arm()
    reading = box.read()
    hand = "no hand throttle" if reading.hand_throttle is None else f"hand throttle at {reading.hand_throttle:.0%}"
    text = f"its watchdog cuts power within {LONGEST_TIMEOUT_MS} ms; supply {reading.supply_v:.1f} V; {hand}"
    findings = [Finding(Verdict.OK, "box", text)]
    if reading.supply_v < LOWEST_SUPPLY_V:
        findings.append(Finding(Verdict.FAIL, "box", "the track has no power; connect its supply and switch it on"))
    elif reading.errors:
        errors = ", ".join(reading.errors)
        findings.append(Finding(Verdict.FAIL, "box", f"it reports {errors}; check its supply and wiring"))
    return findings
