"""How one `neuroslot` process starts another."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from neuroslot.settings import as_variable, flag_name, variable_name


def invocation(*words: object, **flags: object) -> list[str]:
    """`neuroslot WORDS --FLAG VALUE ...` on this Python, which must not import from the working directory."""
    dashed = [part for name, value in flags.items() for part in (flag_name(name), value)]
    return [sys.executable, "-P", "-m", "neuroslot_cli", *map(str, (*words, *dashed))]


def variables(settings: Mapping[str, object]) -> dict[str, str]:
    """Settings as environment variables, which other users cannot read as they can a command line."""
    return {variable_name(name): as_variable(value) for name, value in settings.items() if value is not None}
