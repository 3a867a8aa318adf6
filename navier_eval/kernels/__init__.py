"""Blocks become moments, on the CPU or the GPU."""
