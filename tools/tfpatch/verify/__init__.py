"""Does compiling or distributing change a user's own program, and where?

`tfpatch verify` runs the script once for each arm, in throwaway processes.

    In the tool's process              In the script's
    command   the order of the runs    hook     waits for TensorFlow's import
    runs      starts one               script   the arm's devices and strategy
    judge     verdict and cause        replay   takes the place of `fit`
    report    the text                 taps     records what the layers compute
                                       draws    neutralises random ops

`functions` is `tfpatch.compare`. `drift` says what rounding explains, `places` finds the user's
lines, and `snapshot` puts variables back.
"""
