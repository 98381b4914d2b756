"""Turns settings classes into command-line flags, so that each setting is declared once."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer
from pydantic import SecretStr, ValidationError
from pydantic.fields import FieldInfo

from neuroslot.errors import NeuroslotError, first_fault
from neuroslot.settings import Settings, as_variable, flag_name, variable_name

S = TypeVar("S", bound=Settings)
EnvId = Annotated[str, typer.Option(help="A Gymnasium id, as module:Name-v0.", envvar=variable_name("env"))]


def with_settings(function: Callable[..., None]) -> Callable[..., None]:
    """Make a command of a function: each parameter that is a Settings class becomes one flag for each of its fields.

    Other parameters are left to Typer. A field that is a tuple takes comma-separated values.
    """
    parameters = inspect.signature(function, eval_str=True).parameters
    classes = {
        name: kind
        for name, parameter in parameters.items()
        if inspect.isclass(kind := parameter.annotation) and issubclass(kind, Settings)
    }
    fields: dict[str, FieldInfo] = {}
    for kind in classes.values():
        fields |= _own_first(kind) | fields

    @functools.wraps(function)
    def command(**given: Any) -> None:
        flags = {name: value for name in fields if (value := given.pop(name)) is not None}
        function(**given, **{name: load_settings(kind, flags) for name, kind in classes.items()})

    kept = [parameter for name, parameter in parameters.items() if name not in classes]
    signature = inspect.Signature([*kept, *(_flag(name, field) for name, field in fields.items())])
    command.__dict__["__signature__"] = signature
    command.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return command


def load_settings(kind: type[S], flags: dict[str, Any]) -> S:
    """Raises NeuroslotError, naming the flag or variable, on a bad value."""
    try:
        return kind(**{name: value for name, value in flags.items() if name in kind.model_fields})
    except ValidationError as error:
        field, problem = first_fault(error.errors())
        if not field:
            raise NeuroslotError(problem) from error
        first = error.errors()[0]
        name = str(first["loc"][0])
        variable = variable_name(name)
        source = variable if name not in flags and variable in os.environ else flag_name(name)
        if first["type"] == "missing":
            raise NeuroslotError(f"give {source} or set {variable}") from error
        shown = "" if _is_secret(kind.model_fields[name].annotation) else f" {first['input']!r}"
        raise NeuroslotError(f"{source}{shown} will not do: {problem[0].lower()}{problem[1:]}") from error


def _own_first(kind: type[Settings]) -> dict[str, FieldInfo]:
    names = (name for base in kind.__mro__ for name in inspect.get_annotations(base))
    return {name: kind.model_fields[name] for name in names if name in kind.model_fields}


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    switch = field.annotation is bool
    default = "" if field.is_required() or field.default in (None, False) else as_variable(field.default)
    option = typer.Option(
        None,
        f"{flag_name(name)}/--no-{flag_name(name)[2:]}" if switch and field.default else flag_name(name),
        help=f"{field.description or ''}{f'  [default: {default}]' if default else ''}",
        metavar=None if switch else _metavar(field.annotation),
        show_default=False,
    )
    annotation = bool | None if switch else str | None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation)


def _is_secret(annotation: Any) -> bool:
    return annotation is SecretStr or any(map(_is_secret, get_args(annotation)))


def _metavar(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(map(str, get_args(annotation)))
    if inspect.isclass(annotation) and issubclass(annotation, Enum):
        return "|".join(str(member.value) for member in annotation)
    if get_origin(annotation) is tuple:
        return "A,B,..."
    if arguments := get_args(annotation):
        return _metavar(arguments[0])
    return {int: "N", float: "X", Path: "PATH"}.get(annotation, "TEXT")
