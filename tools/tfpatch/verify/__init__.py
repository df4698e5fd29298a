"""Does compiling or distributing change a user's own program, and where?

`tfpatch verify` runs the script once for each arm, in throwaway processes. This is the only room
that may wrap TensorFlow's and Keras's methods. It may import every other room, and only `cli` and
`tfpatch.compare` import it. Each line here imports only from those below it:

    command                          the order of the runs
    runs, report, judge              starts one run; the text; the verdict
    inside/, functions               what runs in the script's process; `tfpatch.compare`
    sandbox/                         keeps the script from the user's files
    arm, drift, places, snapshot, stdin, wrapping
"""
