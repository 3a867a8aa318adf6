"""Judge a report against a baseline and rules: first coverage, then comparability, then the limits."""

from navier_eval.gate.judging import judge
from navier_eval.gate.rules import check_rules, read_rules, recorded_rules

__all__ = ["check_rules", "judge", "read_rules", "recorded_rules"]
