"""One module for each command. Each has a `command`: a function, or a Typer app of subcommands."""
