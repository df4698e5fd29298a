"""`tfpatch status`, and `tfpatch check` with the `probes` that it runs.

This room imports `series`, `installed` and `overlays`.
"""
