"""Standard output, for results."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console


@contextmanager
def results_console() -> Iterator[Console]:
    """A reader that leaves early, as `head` does, changes nothing: the exit status still gives the verdict."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console()
    with console.capture() as captured:
        yield console
    with suppress(BrokenPipeError):
        sys.stdout.write(captured.get())
        sys.stdout.flush()
