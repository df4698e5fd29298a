# Include: tools/tfpatch/workers/ports.py
