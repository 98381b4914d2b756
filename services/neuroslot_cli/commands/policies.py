"""The console's policy table and buttons, for a terminal. It imports little, to answer at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

from neuroslot.errors import NeuroslotError
from neuroslot.files import write_atomically
from neuroslot.registry_http import RegistryHttp, Reply
from neuroslot.settings import StackSettings
from neuroslot_cli.flags import with_settings
from neuroslot_cli.lazy import new_app
from neuroslot_cli.tables import print_table

Version = Annotated[int, typer.Argument(help="As `neuroslot policies` lists it.")]
Limit = Annotated[int, typer.Option(min=1, max=100_000, help="How many of the newest to show.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's answer as it is.")]


class _ListsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        only_flags = not args or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["list", *args] if only_flags else args)


command = new_app(cls=_ListsByDefault, help="See and choose which policy drives. Without a command, it lists them.")


def _action(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return lambda function: command.command(name)(with_settings(function))


@_action("list")
def list_policies(settings: StackSettings, limit: Limit = 20, as_json: AsJson = False) -> None:
    """The newest policies with their record on the track, and the champion and the pinned one however old."""
    registry = RegistryHttp(settings)
    reply = registry.request("GET", "/policies", {"limit": limit})
    if as_json:
        typer.echo(reply.content)
        return
    policies, status = reply.json(), registry.request("GET", "/status").json()
    older = {status["champion_version"], status["pinned_version"]} - {None, *(row["version"] for row in policies)}
    policies += [registry.request("GET", f"/policies/{version}").json() for version in sorted(older, reverse=True)]
    _print_policies(policies)
    _print_summary(status)


@_action("show")
def show(settings: StackSettings, version: Version, as_json: AsJson = False) -> None:
    """All that is known of one policy."""
    reply = RegistryHttp(settings).request("GET", f"/policies/{version}")
    _print(reply, as_json, lambda policy: print_table(list(policy.items())))


@_action("status")
def show_status(settings: StackSettings, as_json: AsJson = False) -> None:
    """The run, the stored totals, and what each service is waiting for."""
    _print(RegistryHttp(settings).request("GET", "/status"), as_json, _print_status)


@_action("rigs")
def rigs(settings: StackSettings, as_json: AsJson = False) -> None:
    """The rigs that share this registry. Every other command takes one with --rig."""
    reply = RegistryHttp(settings).request("GET", "/rigs")
    _print(reply, as_json, lambda rows: print_table([list(rows[0]), *(list(row.values()) for row in rows)]))


@_action("history")
def history(settings: StackSettings, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Every change with its reason, newest first."""
    _print(RegistryHttp(settings).request("GET", "/history", {"limit": limit}), as_json, _print_history)


@_action("promote")
def promote(settings: StackSettings, version: Version) -> None:
    """Make a policy champion without a trial."""
    _change(settings, "POST", f"/policies/{version}/promote")


@_action("pin")
def pin(settings: StackSettings, version: Version) -> None:
    """Let only this policy drive, without exploration."""
    _change(settings, "POST", f"/policies/{version}/pin")


@_action("unpin")
def unpin(settings: StackSettings) -> None:
    """Let the champion and the candidates drive again."""
    _change(settings, "DELETE", "/pin")


@_action("rollback")
def roll_back(settings: StackSettings) -> None:
    """Return to the previous champion."""
    _change(settings, "POST", "/rollback")


@_action("start")
def start(settings: StackSettings) -> None:
    """Start the run: the car will move. `neuroslot stop` ends it."""
    _change(settings, "POST", "/run/start")


@_action("mode")
def set_mode(settings: StackSettings, mode: Annotated[Literal["train", "race", "kiosk"], typer.Argument()]) -> None:
    """Give candidates trials (train), let only the champion drive (race), or let visitors drive (kiosk)."""
    _change(settings, "PUT", "/mode", {"mode": mode})


@_action("upload")
def upload(settings: StackSettings, file: Annotated[Path, typer.Argument(help="A .safetensors policy.")]) -> None:
    """Enter a policy that was made for this track as a candidate."""
    from neuroslot.policies.file import PolicyFile

    PolicyFile.read(file)
    _enter(RegistryHttp(settings), file.read_bytes())


@_action("constant")
def constant(settings: StackSettings, throttle: Annotated[float, typer.Argument(min=0, max=1, help="0 to 1.")]) -> None:
    """Enter one throttle all the way round as a candidate. Its laps set the constant-throttle record."""
    from neuroslot.policies.constant import constant_policy

    registry = RegistryHttp(settings)
    if not (track_id := registry.request("GET", "/status").json()["track_id"]):
        raise NeuroslotError("no track is mapped yet; start the run and let the car creep round first")
    if math.isnan(throttle):
        raise NeuroslotError("the throttle must be a number from 0 to 1")
    _enter(registry, constant_policy(throttle, track_id).to_bytes())


def _enter(registry: RegistryHttp, content: bytes) -> None:
    reply = registry.request("POST", "/policies", content=content)
    version = reply.json()["version"]
    typer.echo(f"Version {version} is a candidate." if reply.status_code == 201 else f"That is version {version}.")


@_action("download")
def download(
    settings: StackSettings,
    version: Version,
    file: Annotated[Path, typer.Argument(help="The file to write, or its folder.")] = Path(),
) -> None:
    """Save a policy's file."""
    content = RegistryHttp(settings).request("GET", f"/policies/{version}/file").content
    target = file / f"policy-{version}.safetensors" if file.is_dir() else file
    if target.exists() and target.read_bytes() != content:
        raise NeuroslotError(f"{target} exists and holds something else; name another file")
    write_atomically(target, content)
    typer.echo(f"Saved version {version} to {target}.")


def _change(settings: StackSettings, method: str, path: str, body: object = None) -> None:
    _print_summary(RegistryHttp(settings).request(method, path, json=body).json())


def _print(reply: Reply, as_json: bool, for_people: Callable[[Any], None]) -> None:
    if as_json:
        typer.echo(reply.content)
    else:
        for_people(reply.json())


def _print_policies(policies: list[dict[str, Any]]) -> None:
    rows = [
        (
            policy["version"],
            policy["state"] + ", pinned" * policy["pinned"],
            *(policy[name] for name in ("kind", "laps", "crashes", "best_lap_s", "mean_lap_s", "reason")),
        )
        for policy in policies
    ]
    header = "version", "state", "kind", "laps", "crashes", "best s", "mean s", "why"
    print_table([header, *rows] if rows else [("There are no policies yet.",)])


def _print_history(entries: list[dict[str, Any]]) -> None:
    rows = [
        (f"{datetime.fromisoformat(entry['at']).astimezone():%F %T}", entry["kind"], entry["version"], entry["reason"])
        for entry in entries
    ]
    print_table([("when", "what", "version", "why"), *rows])


def _print_status(status: dict[str, Any]) -> None:
    _print_summary(status)
    typer.echo(
        f"Stored: {status['laps']:,} laps, {status['crashes']:,} crashes, {status['transitions']:,} transitions."
    )
    rows = []
    for name, health in status["services"].items():
        notes = [f"waiting for {health['waiting_for']}"] * bool(health["waiting_for"]) + health["warnings"]
        rows.append((name, "up" if health["healthy"] else "DOWN", "; ".join(notes)))
    print_table(rows)


def _print_summary(status: dict[str, Any]) -> None:
    roles = (f"{role}: {status[f'{role}_version'] or 'none'}" for role in ("champion", "pinned", "driving"))
    typer.echo(f"{'Running' if status['running'] else 'Stopped'}, in {status['mode']} mode; {', '.join(roles)}.")
