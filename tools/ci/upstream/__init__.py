"""Runs upstream's own tests, and fails if one passes on stock code only.

`coverage` says which test files to run, `runner` runs them on one form of the code, and
`__main__` compares the two forms.
"""
