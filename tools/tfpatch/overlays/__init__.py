"""Patched code without installing it, for `tfpatch run` and `activate()`.

`overlay` lists the files, `cache` stores them, and `overlay_hook` redirects the imports.
`activation` does all that in a running process, and `memo` lets the next one skip it. This room
imports `series` and `installed`.
"""
