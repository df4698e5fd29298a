"""Does compiling or distributing change a user's own program, and where?

`tfpatch verify` runs the script once for each arm, in throwaway processes. This is the only room
that may wrap TensorFlow's and Keras's methods. It may import every other room, and only `cli` and
`tfpatch.compare` import it. Each line here imports only from those below it:

    options, command                 the flags; which trials are held, and the conclusion
    patches, trial                   what the patches change; the reference, arms and controls
    runs, report                     starts one run; the text
    judge, advice, values            the verdict; what to do; what is compared
    inside/, compare/                what runs in the script's process; `tfpatch.compare`
    sandbox/                         keeps the script from the user's files
    arm, drift, notebook, places, snapshot, stdin, wrapping
"""
