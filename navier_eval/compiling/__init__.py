"""numba loops as cached machine code. A run imports `machine_code`, which starts `compiler` if it has to."""
