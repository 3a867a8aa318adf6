"""Reports in, a comparison out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from navier_eval.comparison.lineup import Lineup
from navier_eval.comparison.model import Change, Comparison, Outcome
from navier_eval.comparison.noise import paired_reaches
from navier_eval.errors import InputError
from navier_eval.gate.comparability import differences, in_short
from navier_eval.gate.names import named_like
from navier_eval.metrics.catalogue import Catalogue, Plugin
from navier_eval.reports.changes import share
from navier_eval.reports.model import Report, Row
from navier_eval.reports.output import read_report

Source = Report | str | Path
ONE_SAMPLE = "a row of one sample has no spread"


def compare(*reports: Source | Sequence[Source] | Mapping[str, Source], plugins: Iterable[Plugin] = ()) -> Comparison:
    """Rank models, and say of each row whether its difference from the first model's is more than noise.

        compare("old.json", "new.json")
        compare({"old": report, "new": other})

    `plugins` hold the formulas of metrics that are not built in. Raises `InputError` if the reports do not compare.
    """
    sources = _named(reports)
    if len(sources) < 2:
        raise InputError("compare needs two reports or more. Give the baseline first, and then the others.")
    catalogue = Catalogue(plugins)
    read = {name: each if isinstance(each, Report) else read_report(each) for name, each in sources.items()}
    where = {name: name if isinstance(each, Report) else str(each) for name, each in sources.items()}
    first, *others = read
    for name in others:
        read[name] = named_like(read[name], read[first])
        found = differences(read[name], read[first])
        if not read[name].metrics.keys() & read[first].metrics.keys():
            found.append("they have no metric in common")
        if found:
            raise InputError(
                f"{where[name]} cannot be compared with the baseline {where[first]}: {in_short(found)}. "
                "Score both the same way."
            )
    lineup = Lineup(read)
    comparison = Comparison(read, lineup.ranking(), [], lineup.notes)
    for model, name in enumerate(others, start=1):
        try:
            comparison.results += _changes(lineup, model, name, (read[name], read[first]), catalogue)
        except InputError as error:
            raise InputError(f"{where[name]}, {where[first]}: {error}") from None
    return comparison


def _named(given: Sequence[Source | Sequence[Source] | Mapping[str, Source]]) -> dict[str, Source]:
    """By the file's name, or by its path where the names are the same."""
    if len(given) == 1 and isinstance(given[0], Mapping):
        return {str(name): source for name, source in given[0].items()}
    if len(given) == 1 and isinstance(given[0], list | tuple):
        given = given[0]
    sources = [each for each in given if isinstance(each, Source)]
    if len(sources) < len(given):
        raise InputError("compare takes reports or their paths, or one mapping from names to those.")
    names = ["model" if isinstance(each, Report) else Path(each).stem for each in sources]
    names = [
        str(each) if names.count(name) > 1 and not isinstance(each, Report) else name
        for name, each in zip(names, sources, strict=True)
    ]
    names = [f"{name} {at}" if names.count(name) > 1 else name for at, name in enumerate(names, start=1)]
    return dict(zip(names, sources, strict=True))


def _changes(lineup: Lineup, model: int, name: str, both: tuple[Report, Report], catalogue: Catalogue) -> list[Change]:
    changes, tested, pairs = [], [], []
    columns = lineup.rows[model], lineup.rows[0], lineup.worse_by(model, 0).tolist(), lineup.short[model].tolist()
    for place, row, old, amount, is_short in zip(lineup.places, *columns, strict=True):
        value, before = row.value if row else None, old.value if old else None
        change = Change(name, place.metric, (row or place).at, value, before, "same")
        changes.append(change)
        if not (row and old and old.value is not None) or math.isnan(amount):
            change.outcome, change.reason = _obstacle(row, old, is_short)
            continue
        change.worse_by, change.share = amount, share(amount, old.value)
        if not amount:
            change.beyond_noise = False
            continue
        change.outcome = "worse" if amount > 0 else "better"
        if "sample" in row.at:
            change.reason = ONE_SAMPLE
        else:
            tested.append((change, amount))
            pairs.append((row, old))
    for (change, amount), reach in zip(tested, paired_reaches(*both, pairs, catalogue), strict=True):
        if isinstance(reach, str):
            change.reason = reach
        else:
            low, high = change.interval = amount + reach[0], amount + reach[1]
            change.beyond_noise = not low <= 0 <= high
    return changes


def _obstacle(row: Row | None, old: Row | None, is_short: bool) -> tuple[Outcome, str | None]:
    if not row:
        return "missing", "the report does not have this row"
    if not row.valid or is_short:
        return "invalid", row.reason or "it scores fewer values than another report"
    if not (old and old.valid and old.count >= row.count):
        return "unjudged", "the baseline's row is invalid, missing or short of values"
    return "unjudged", "the metric has no direction"
