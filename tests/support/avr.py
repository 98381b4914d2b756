"""The Arduino firmware, compiled and run under simavr."""

import ctypes
import subprocess
from pathlib import Path

from support.waiting import ROOT, program

CLOCK_HZ = 16_000_000


def build(folder):
    for name in ("avr-gcc", "simavr", "cc"):
        program(name)
    subprocess.run(["make", "-sC", ROOT / "deploy/firmware", f"BUILD={folder}"], check=True)
    bench = Path(__file__).with_name("avr_bench.c")
    flags = ["-shared", "-fPIC", "-O2", "-I/usr/include/simavr", "-o", folder / "bench.so"]
    subprocess.run(["cc", *flags, bench, "-lsimavr", "-lelf"], check=True)
    return folder


class Arduino:
    """One at a time. Its time passes only in `run`."""

    def __init__(self, built):
        self.bench = ctypes.CDLL(built / "bench.so")
        assert self.bench.bench_start(bytes(built / "box.elf")) == 0
        self.set_supply(14.8)
        self.set_hand_pin(5.0)
        self.run(0.01)
        self._offset_s = None

    def set_hand_pin(self, volts):
        self.bench.bench_set_analog(0, round(volts * 1000))

    def set_supply(self, volts):
        self.bench.bench_set_analog(1, round(volts * 1000 * 10 / 57))

    def run(self, seconds):
        sent = ctypes.create_string_buffer(4096)
        count = self.bench.bench_run(round(seconds * 1e6), sent)
        assert count >= 0, "the firmware crashed"
        return sent.raw[:count]

    def send(self, *data):
        """Its reply."""
        for byte in data:
            self.bench.bench_send(byte)
        return self.run(0.002 + len(data) * 0.0003)

    def variable(self, number):
        return int.from_bytes(self.send(0xA1, number), "little")

    def probe(self, seconds=0.005):
        """The duty and the frequency on the PWM pin."""
        before = self._counters()
        self.run(seconds)
        cycles, high, pulses = (after - before for before, after in zip(before, self._counters(), strict=True))
        return high / cycles, pulses * CLOCK_HZ / cycles

    def receive(self, data, now_s):
        """Keeps it in step with a real clock."""
        own_s = self._counters()[0] / CLOCK_HZ
        if self._offset_s is None:
            self._offset_s = now_s - own_s
        return self.run(max(0.0, now_s - self._offset_s - own_s)) + (self.send(*data) if data else b"")

    def _counters(self):
        return [ctypes.c_uint64.in_dll(self.bench, name).value for name in ("cycles", "high_cycles", "pulses")]
