"""Paths and URLs as messages and reports show them."""

from __future__ import annotations

import re
from urllib.parse import urlsplit


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", location, re.IGNORECASE))


def public(location: str) -> str:
    """A location less any user name, password and query, which is where tokens and signatures go."""
    if not is_url(location):
        return location
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
