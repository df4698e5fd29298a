"""Sweeps of public APIs against the law in `law.py`."""
