"""Test hosts in network namespaces of their own, which reach nothing but each other."""

import fcntl
import os
import select
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path

import pytest

from support.waiting import ROOT, program, wait_until

INSIDE = "TEST_NETWORK_IS_ISOLATED"
HERE, THERE = "10.77.0.1", "10.77.0.2"
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def ran_in_own_network(request):
    """Outside, runs the test again in an empty network and returns True. Inside, returns False."""
    ip, unshare = program("ip"), [program("unshare"), "--net", "--map-root-user"]
    if os.environ.get(INSIDE):
        subprocess.run([ip, "link", "set", "lo", "up"], check=True)
        return False
    if subprocess.run([*unshare, "true"]).returncode and not os.environ.get("CI"):
        pytest.skip("this machine does not allow network namespaces")
    command = [*unshare, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
    inner = subprocess.run(command, cwd=ROOT, env=os.environ | {INSIDE: "1"}, capture_output=True, text=True)
    assert inner.returncode == 0, inner.stdout
    assert "1 passed" in inner.stdout
    return True


class OtherHost:
    """A second namespace, at THERE, behind a link that delays each packet and can be cut."""

    def __init__(self, delay_s):
        self.cut, self._delay_s = False, delay_s
        self._holder = subprocess.Popen([program("unshare"), "--net", "cat"], stdin=subprocess.PIPE)
        theirs, ours = Path(f"/proc/{self._holder.pid}/ns/net"), Path("/proc/self/ns/net")
        wait_until(lambda: theirs.readlink() != ours.readlink(), "the other host")
        self.enter = [program("nsenter"), f"--net={theirs}"]
        near, far, ip = _tunnel("near"), _tunnel("far"), program("ip")
        subprocess.run([ip, "link", "set", "far", "netns", str(self._holder.pid)], check=True)
        for enter, name, own, peer in (([], "near", HERE, THERE), (self.enter, "far", THERE, HERE)):
            script = f"link set lo up\naddress add {own} peer {peer} dev {name}\nlink set {name} up\n"
            subprocess.run([*enter, ip, "-batch", "-"], input=script, text=True, check=True)
        threading.Thread(target=self._carry, args=[{near: far, far: near}], daemon=True).start()

    def close(self):
        self._holder.communicate()

    def _carry(self, other_end):
        flying = deque()
        while self._holder.returncode is None:
            wait_s = max(0, flying[0][0] - time.monotonic()) if flying else 0.1
            for end in select.select(list(other_end), [], [], wait_s)[0]:
                packet = os.read(end, 65536)
                if not self.cut:
                    flying.append((time.monotonic() + self._delay_s, other_end[end], packet))
            while flying and flying[0][0] <= time.monotonic():
                os.write(*flying.popleft()[1:])


def _tunnel(name):
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return end
