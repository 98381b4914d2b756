"""One module for each benchmark. Each has a function `command`."""
