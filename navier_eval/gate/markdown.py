"""The verdict as Markdown, for a job summary or a pull request."""

from __future__ import annotations

import re

from navier_eval.reports.text import printable
from navier_eval.reports.verdict import NUMBERS, Verdict

MOST_FAILURES = 30
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
# GitHub and GitLab look for mentions, references and emoji after rendering, everywhere but in code.
_NOTICED = re.compile(r"\B[@#!%~&$]\S|:[\w+-]+:|://|www\.|@\S+\.", re.IGNORECASE)


def to_markdown(verdict: Verdict) -> bytes:
    blocks = [f"### {'✅' if verdict.passed else '❌'} {verdict.headline}"]
    if verdict.failures:
        headings, lines = verdict.table(MOST_FAILURES)
        rule = ["---:" if heading in NUMBERS else "---" for heading in headings]
        table = [headings, rule, *([_text(cell) for cell in line] for line in lines)]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in table))
    if remarks := verdict.remarks(MOST_FAILURES):
        blocks.append("\n".join(f"- {_text(remark)}" for remark in remarks))
    return ("\n\n".join(blocks) + "\n").encode()


def _text(text: str) -> str:
    escaped = _MARKUP.sub(lambda match: f"&#{ord(match[0])};", printable(text))
    return f"<code>{escaped}</code>" if _NOTICED.search(text) else escaped
