"""Metrics as declarations. They know nothing of files, dask or devices."""
