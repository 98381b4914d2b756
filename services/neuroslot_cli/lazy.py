"""Command groups that import a command's module only when it is called, so that the others start fast."""

from __future__ import annotations

import importlib
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup


def new_app(**options: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, **options)


def lazy_app(package: str, summary: str, commands: dict[str, str]) -> typer.Typer:
    """An app whose commands, given with their summaries, are the `command` of the like-named modules of `package`."""

    class Group(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(commands)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            return TyperCommand(cmd_name, help=commands[cmd_name]) if cmd_name in commands else None

        def resolve_command(self, ctx: Any, args: list[str]) -> Any:
            name, _, rest = super().resolve_command(ctx, args)
            app = found = importlib.import_module(f"{package}.{name}").command
            if not isinstance(found, typer.Typer):
                app = new_app()
                app.command(name, help=found.__doc__ or commands[str(name)])(found)
            return name, typer.main.get_command(app), rest

    app = new_app(cls=Group, no_args_is_help=True)
    app.callback(help=summary)(lambda: None)
    return app
