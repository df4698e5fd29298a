"""Git checkouts of TensorFlow and Keras, which `git` and `checkout` read.

`export` writes commits there, with their `build_files`, tests (`merge`), `imports` and `prose`.
`fork` puts a checkout's `changes` onto a release. This room imports `series`, `installed` and
`wheels`.
"""
