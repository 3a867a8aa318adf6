"""The Python API: thin shells over one evaluation."""
