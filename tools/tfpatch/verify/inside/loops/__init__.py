"""Custom loops, which are recorded as the script runs them.

`steps` finds where each step ends, and `record` keeps what it leaves. `xla` compiles the step, and
`data` freezes what the script's strategy distributes.
"""
