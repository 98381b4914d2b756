"""Runs jobs on a Ray cluster if given its address, and on local processes otherwise."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from neuroslot.errors import NeuroslotError
from neuroslot.settings import Address, Settings

T = TypeVar("T")


class ClusterSettings(Settings):
    ray_address: Address | None = None
    """A Ray cluster's head, as HOST:PORT. Left out, jobs run on local processes."""


class Workers(Protocol):
    def __call__(self, job: Callable[..., T], arguments: Iterable[Sequence[Any]]) -> Iterator[T]:
        """Start `job(*each)` for each set of arguments, on one core each, and yield the results in that order."""


@contextmanager
def workers(ray_address: str | None, processes: int | None = None) -> Iterator[Workers]:
    """Locally there are `processes` workers, by default one for each core. Jobs end with the context."""
    with _on_ray(ray_address) if ray_address else _on_this_machine(processes) as run:
        yield run


@contextmanager
def _on_this_machine(processes: int | None) -> Iterator[Workers]:
    from joblib import Parallel, delayed

    with Parallel(processes or -1, return_as="generator", batch_size=1) as parallel:
        yield lambda job, arguments: parallel(delayed(job)(*each) for each in arguments)


@contextmanager
def standing_jobs(
    ray_address: str, job: Callable[..., None], arguments: Iterable[Sequence[Any]]
) -> Iterator[Callable[[], None]]:
    """Jobs that run until the context ends. Yields a check, which raises NeuroslotError if one has failed."""
    with _connected(ray_address) as ray:
        pending = _start(ray, job, arguments)

        def check() -> None:
            try:
                ray.get(ray.wait(pending, timeout=0)[0])
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or error
                raise NeuroslotError(f"a job failed on the cluster at {ray_address}: {cause!r}") from error

        yield check


@contextmanager
def _on_ray(address: str) -> Iterator[Workers]:
    with _connected(address) as ray:
        yield lambda job, arguments: (_result(ray, task) for task in _start(ray, job, arguments))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    host, _, port = address.rpartition(":")
    try:  # Ray itself would keep trying for many minutes.
        socket.create_connection((host, int(port)), timeout=3).close()
    except (OSError, OverflowError) as error:
        raise NeuroslotError(f"no Ray cluster answers at {address}; start it with `ray start --head`") from error
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise NeuroslotError("--ray-address needs Ray: install neuroslot with the extra [cluster]") from error
    with ray.init(address, logging_level=logging.ERROR):
        yield ray


def _start(ray: Any, job: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[object]:
    call, stored_job = ray.remote(num_cpus=1)(_call), ray.put(job)
    return [call.remote(stored_job, each) for each in arguments]


def _call(job: Callable[..., T], arguments: Sequence[Any]) -> T:
    return job(*arguments)


def _result(ray: Any, task: object) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, NeuroslotError):
            raise error.cause from None
        raise
