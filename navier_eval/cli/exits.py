"""Turn whatever a command raises into one message and an exit status."""

from __future__ import annotations

import errno
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import typer

from navier_eval.errors import InputError, MachineError

BAD_INPUT, BROKEN = 2, 3
INTERRUPTED = 130


def exit_status(app: typer.Typer, arguments: Sequence[str]) -> int:
    try:
        app(list(arguments), prog_name="navier-eval")
    except SystemExit as done:
        status = int(done.code or 0)
    except InputError as error:
        status = _said(error, BAD_INPUT)
    except (MachineError, OSError) as error:
        status = _said(error, BROKEN)
    except MemoryError:
        status = _said("out of memory. Use fewer --workers or a lower --memory-limit.", BROKEN)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception:
        traceback.print_exc()
        status = _said("this is a bug in navier-eval. Please report it with the lines above.", BROKEN)
    else:
        status = 0
    try:
        sys.stdout.flush()
    except OSError as error:
        if error.errno != errno.EPIPE:  # a reader such as `head` may leave early
            status = _said(f"standard output: {error.strerror}", BROKEN)
    return status


def _said(message: object, status: int) -> int:
    from navier_eval.reports.text import printable

    with suppress(OSError):
        print("Error:", "\n".join(map(printable, str(message).splitlines())), file=sys.stderr, flush=True)
    return status
