"""`tfpatch edit` and `refresh`: patches to commits (`workspace`) and back (`refresh`, `rehunk`).

This room imports `series`, `installed`, `wheels` and `checkouts`.
"""
