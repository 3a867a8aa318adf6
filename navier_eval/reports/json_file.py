"""The report as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from navier_eval.errors import InputError
from navier_eval.reports.model import FORMAT_VERSION, Report

MOST_BYTES = 4 * 2**30  # about twenty million rows
_FIX = "Give a file written by `navier-eval run -o report.json`."


class _Versioned(msgspec.Struct):
    format_version: int


def to_json(report: Report) -> bytes:
    emptied = report.spectra and msgspec.structs.replace(report.spectra, rows=[])
    text = with_a_row_a_line(msgspec.structs.replace(report, results=[], spectra=emptied), report.results)
    if not report.spectra:
        return text
    before, _, after = text.rpartition(b'"rows": []')  # the spectra come last
    return b"".join([before, b'"rows": ', _a_line_each(report.spectra.rows, b"    "), after])


def with_a_row_a_line(frame: object, results: Sequence[object]) -> bytes:
    """The indented frame with its empty `results` filled in, so that a new baseline makes a readable diff."""
    text = formatted(frame, indent=2)
    before, _, after = text.partition(b'"results": []')
    return b"".join([before, b'"results": ', _a_line_each(results, b"  "), after, b"\n"])


def formatted(value: object, indent: int) -> bytes:
    return msgspec.json.format(
        msgspec.json.encode(as_unicode(msgspec.to_builtins(value, enc_hook=plain))), indent=indent
    )


def as_unicode(value: Any) -> Any:
    """A file's name may hold bytes that are no text in the locale, and JSON cannot."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    if isinstance(value, dict):
        return {as_unicode(key): as_unicode(each) for key, each in value.items()}
    return list(map(as_unicode, value)) if isinstance(value, list | tuple) else value


def _a_line_each(rows: Sequence[object], indent: bytes) -> bytes:
    lines = msgspec.json.Encoder(enc_hook=plain).encode_lines(rows).rstrip().replace(b"\n", b",\n  " + indent)
    return b"".join([b"[\n  ", indent, lines, b"\n", indent, b"]"])


def plain(value: Any) -> Any:
    """Options given from Python may be NumPy values or paths."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read_report(path: str | Path) -> Report:
    try:
        content = _content(Path(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {_FIX}") from None
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path}: its format_version is {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade navier-eval."
            )
        report = msgspec.json.decode(content, type=Report)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a whole report ({error}). {_FIX}") from None
    for row in report.results:
        if row.metric not in report.metrics:
            raise InputError(f"{path}: it has rows of {row.metric!r}, which its `metrics` do not describe. {_FIX}")
        if row.valid == (row.value is None):
            raise InputError(f"{path}: a row of {row.metric!r} has a `value` that contradicts its `valid`. {_FIX}")
    return report


def _content(path: Path) -> bytearray:
    """Read piece by piece, as a pipe has no size: `--baseline <(git show main:baseline.json)`."""
    size = path.stat().st_size
    with path.open("rb") as file:
        content = bytearray(file.read(4096))
        if not content.lstrip().startswith(b"{"):
            raise InputError(f"{path}: {'not a JSON report' if content else 'the file is empty'}. {_FIX}")
        while max(size, len(content)) <= MOST_BYTES:
            if not (piece := file.read(2**22)):
                return content
            content += piece
    raise InputError(f"{path}: larger than the {MOST_BYTES // 2**30} GiB allowed for a report. Use a shorter `by`.")


def json_schema() -> bytes:
    """docs/report.schema.json, which `make docs` writes."""
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"navier-eval report, format version {FORMAT_VERSION}",
        **msgspec.json.schema(Report),
    }
    return msgspec.json.format(msgspec.json.encode(schema), indent=2) + b"\n"
