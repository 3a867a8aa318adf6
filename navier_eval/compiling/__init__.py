"""numba loops as cached machine code. Only `machine_code` is imported by a run that has nothing to compile."""
