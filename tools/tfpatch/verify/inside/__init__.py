"""What runs in the script's own process. Each line imports only from those below it.

hook                        enters the sandbox, and waits for TensorFlow's import
fit, loops/                 the two ways to find a step
recorder, names, batches    a step's record; the names and lines in it; the frozen data
draws, taps, variables      the same random values; the layers' values; the variables'
replicas                    where the running code is, and which rows it has
script, devices             the script's strategy and settings, and the arm's
state                       the run's orders and its end
"""
