"""The numba loops. They are imported only to be compiled: see `compiling.machine_code`."""
