"""YAML and flags become one checked, immutable description of the run."""
