"""The GPU back end. Only `backend` imports CuPy."""
