"""Keeps a script from changing the user's files, and its processes from outliving it.

`view` is the file system as the script sees it. `builtin` leads Python's own functions there, and
`libraries` those of h5py, SQLite and TensorFlow. `fence` stops the writes that get past them,
`caches` lists what may be filled, and `keeper` ends every process.
"""
