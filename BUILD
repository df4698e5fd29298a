_SERIES = [
    "keras/**",
    "tensorflow/**",
    "tf_keras/**",
]

# All that `tfpatch` reads: itself, the series and the installed releases.
filegroup(
    name = "tfpatch",
    srcs = [
        "FIX_105334.md",
        "PR_120986.md",
        "series.toml",
        "//tools/tfpatch:sources",
        "@installed//:releases",
    ] + glob(
        _SERIES,
        allow_empty = True,
        exclude = ["**/*.pyc"],
    ) + ["//%s:files" % package for package in subpackages(include = _SERIES)],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "pytest_files",
    srcs = [
        "configure.py",
        "conftest.py",
        "pyproject.toml",
    ],
    visibility = ["//visibility:public"],
)
