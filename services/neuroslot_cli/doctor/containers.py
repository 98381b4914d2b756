"""Checks the Compose containers through the Docker SDK."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import docker

from neuroslot_cli.doctor.finding import Finding, Verdict

PROJECTS = ("neuroslot", "neuroslot-track")
SERVICES = ("vision", "controller", "learner", "registry", "redis", "prometheus", "grafana")
_PROJECT_LABEL, _SERVICE_LABEL = "com.docker.compose.project", "com.docker.compose.service"


def check_containers() -> Iterator[Finding]:
    try:
        projects = _states_by_project()
    except (docker.errors.DockerException, OSError) as error:
        if "Permission denied" in str(error):
            yield Finding(Verdict.WARN, "containers", "no permission to ask Docker; join the group docker")
        else:
            yield Finding(Verdict.SKIP, "containers", "no Docker engine answers here")
        return
    if not projects:
        yield Finding(Verdict.SKIP, "containers", "the Compose stack has not been created")
    for project, states in projects.items():
        if not any(state["Running"] for state in states.values()):
            yield Finding(Verdict.SKIP, "containers", f"{project} is stopped")
            continue
        faults = [fault for name in dict.fromkeys((*SERVICES, *states)) if (fault := _fault(name, states.get(name)))]
        yield from faults or [Finding(Verdict.OK, "containers", f"every container of {project} is healthy")]


def _states_by_project() -> dict[str, dict[str, Any]]:
    projects: dict[str, dict[str, Any]] = defaultdict(dict)
    with closing(docker.from_env(timeout=3)) as engine:
        for project in PROJECTS:
            labels = [f"{_PROJECT_LABEL}={project}", "com.docker.compose.oneoff=False"]
            for container in engine.containers.list(all=True, filters={"label": labels}, ignore_removed=True):
                projects[project][container.labels[_SERVICE_LABEL]] = container.attrs["State"]
    return projects


def _fault(service: str, state: Any) -> Finding | None:
    def found(text: str, verdict: Verdict = Verdict.FAIL) -> Finding:
        return Finding(verdict, "containers", f"{service} {text}")

    if state is None:
        return found("has no container; run `docker compose up -d`")
    if service == "secrets" and state["ExitCode"] == 0:
        return None
    if state["OOMKilled"]:
        return found("was killed for lack of memory; give Docker more, and run `docker compose up -d`")
    health = state["Health"]["Status"] if state["Status"] == "running" and "Health" in state else state["Status"]
    if health == "starting":
        return found("is still starting; look again in a minute", Verdict.WARN)
    return None if health in ("healthy", "running") else found(f"is {health}; see `docker compose logs {service}`")
