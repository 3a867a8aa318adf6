"""Units: which are spelled differently, and how others convert. UDUNITS is slow to load, so it comes last."""

from __future__ import annotations

import math
import re
from functools import cache

_UNDECLARED = ("", "unknown", "none", "n/a", "na", "?")
_SYMBOLS = {
    name: symbol
    for symbol, names in {
        "1": "unitless,dimensionless,-,~,(0 - 1),(0-1),0-1,fraction,numeric",
        "K": "k,kelvin,kelvins,degk,deg_k,deg k,degrees_k,degrees k,degrees kelvin",
        "degC": "c,°c,celsius,degc,deg_c,deg c,degrees_c,degrees c,degree_c,degree_celsius,degrees_celsius",
        "m": "meter,meters,metre,metres,gpm,m of water equivalent",
        "s": "sec,second,seconds",
        "Pa": "pascal,pascals",
        "hPa": "hpa,mb,mbar,millibar,millibars",
        "%": "percent",
    }.items()
    for name in names.split(",")
}
_FACTOR = re.compile(r"\s*([/.*]?)\s*([A-Za-z_]+)(?:\^?(-?\d+))?")


def declared(units: object) -> str | None:
    text = str(units).strip()
    return None if text.lower() in _UNDECLARED else text


@cache
def normal_form(units: str) -> str:
    """One spelling for `m/s`, `m s**-1` and `meters s-1`."""
    if units.lower() in _SYMBOLS:
        return _SYMBOLS[units.lower()]
    text = units.replace("**", "^")
    if _FACTOR.sub("", text):
        return text
    factors = [
        (_SYMBOLS.get(name.lower(), name), int(power or 1) * (-1 if joint == "/" else 1))
        for joint, name, power in _FACTOR.findall(text)
    ]
    return " ".join(name if power == 1 else f"{name}{power}" for name, power in sorted(factors))


def same_units(first: str, second: str) -> bool:
    return conversion(first, second) == (1, 0)


@cache
def conversion(source: str, wanted: str) -> tuple[float, float] | None:
    """The scale and offset that turn one into the other, or None where none do."""
    if normal_form(source) == normal_form(wanted):
        return 1.0, 0.0
    from cf_units import Unit, suppress_errors

    try:
        with suppress_errors():
            one, other = Unit(normal_form(source)), Unit(normal_form(wanted))
            offset, unit, far = (float(one.convert(value, other)) for value in (0.0, 1.0, 2.0**30))
    except ValueError:
        return None
    scale = float(f"{(far - offset) / 2.0**30:.15g}")
    linear = math.isfinite(offset) and math.isclose(unit, scale + offset, rel_tol=1e-9)
    return (scale, offset) if linear else None
