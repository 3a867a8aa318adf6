"""The catalogue in words, for the `metrics` command and the docs alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from navier_eval.metrics.catalogue import SUITES
from navier_eval.metrics.declaration import FIELD, KEEP_BATCH, NAME, PER, Declaration, Option

COMMON = (PER, KEEP_BATCH, NAME)


def facts(metric: Declaration) -> dict[str, str]:
    low, high = (f"{end:g}".replace("inf", "∞").replace("-", "−") for end in metric.range)
    return {
        "Metric": metric.name,
        "Formula": metric.definition,
        "Per": "field" if metric.per == FIELD else ", ".join(metric.per) or "all",
        "Range": f"{low} to {high}",
        "Best": "" if metric.best is None else f"{metric.best:g}",
        "Direction": metric.direction,
        "Units": metric.units or "",
        "Suites": ", ".join(name for name, members in SUITES.items() if metric.name in members),
    }


def option_facts(option: Option) -> dict[str, str]:
    default = "" if option.default is None else str(option.default).lower()
    return {"Option": option.name, "Default": default, "Meaning": option.about}


def markdown(metrics: Sequence[Declaration]) -> str:
    own = {metric: [option for option in metric.all_options if option not in COMMON] for metric in metrics}
    options = dict.fromkeys([*COMMON, *(option for each in own.values() for option in each)])
    rows = (facts(metric) | {"Options": ", ".join(option.name for option in own[metric])} for metric in metrics)
    return "\n\n".join(
        [
            "# Catalogue",
            "Written by `make docs` from the declarations. [Metrics](metrics.md) explains the symbols and the options.",
            "## Metrics",
            _table(rows),
            "## Suites",
            _table({"Suite": name, "Metrics": ", ".join(members)} for name, members in SUITES.items()),
            "## Options",
            _table(map(option_facts, options)),
        ]
    )


def _table(rows: Iterable[dict[str, str]]) -> str:
    entries = list(rows)
    body = ([f"`{name}`", *(cell.replace("|", "\\|") for cell in rest)] for name, *rest in map(dict.values, entries))
    return "\n".join(f"| {' | '.join(line)} |" for line in [list(entries[0]), ["---"] * len(entries[0]), *body])
