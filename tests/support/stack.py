"""A real `neuroslot up` on the simulator."""

import subprocess

from neuroslot.policies.constant import constant_policy
from neuroslot_cli.bench.live_stack import LiveStack
from neuroslot_cli.stack.invocation import invocation

__all__ = ["LiveStack", "lapping_stack", "neuroslot", "next_lap", "upload_constant"]


def neuroslot(*arguments, **options):
    command = invocation(*arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def lapping_stack(data, *flags):
    """A started stack on the shortest track, once a policy has timed a lap. Close it, or use it with `with`."""
    stack = LiveStack(data, "--start", "--track", "oval", *flags)
    try:
        stack.wait(lambda: any(lap["policy_version"] for lap in stack.get("/laps")), "a policy's lap", timeout_s=150)
    except BaseException:
        stack.close()
        raise
    return stack


def next_lap(stack):
    """Waits for one more lap, and returns it."""
    before = stack.wait(lambda: stack.get("/status"), "the registry")["laps"]
    stack.wait(lambda: stack.get("/status")["laps"] > before, "another lap")
    return stack.get("/laps", limit=1)[0]


def upload_constant(stack, throttle):
    policy = constant_policy(throttle, stack.get("/status")["track_id"])
    return stack.post("/policies", content=policy.to_bytes())["version"]
