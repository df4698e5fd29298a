"""`tfpatch wheel`: `download` fetches, `wheel` repacks an `archive`, and `swap` installs.

This room imports `series` and `installed`.
"""
