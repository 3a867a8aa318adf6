import re
from pathlib import Path


def test_the_example_prints_what_the_page_shows(capsys):
    page = (Path(__file__).parents[2] / "docs" / "conventions.md").read_text(encoding="utf-8")
    program, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(program, {})
    assert capsys.readouterr().out == shown
