"""Rules that run the configured interpreter. Bazel's own py_test would download rule sets."""

load("@installed//:facts.bzl", "APPLICABLE", "PYTHON", "TESTS")

_TFPATCH = attr.label(default = "//:tfpatch")

_SCRIPT = """\
#!/bin/sh
export PYTHONPATH="$PWD/tools" PYTHONDONTWRITEBYTECODE=1 TFPATCH_CACHE="$TEST_TMPDIR/tfpatch"
exec {python} -m tfpatch run $TFPATCH_RUN_FLAGS -- python {command} "$@"
"""

_PYTEST = '-m pytest -p no:cacheprovider ${TESTBRIDGE_TEST_ONLY:+-k "$TESTBRIDGE_TEST_ONLY"} '

def _patched_test(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, is_executable = True, content = _SCRIPT.format(
        python = "'%s'" % PYTHON.replace("'", "'\\''"),
        command = (_PYTEST if ctx.attr.pytest else "") + ctx.file.src.short_path,
    ))
    files = [ctx.file.src] + ctx.files.data + ctx.files._tfpatch
    return DefaultInfo(executable = script, runfiles = ctx.runfiles(files))

patched_test = rule(
    implementation = _patched_test,
    doc = "Runs a test file under `tfpatch run`, as a script or with pytest.",
    attrs = {
        "src": attr.label(allow_single_file = [".py"], mandatory = True),
        "data": attr.label_list(allow_files = True),
        "pytest": attr.bool(),
        "_tfpatch": _TFPATCH,
    },
    test = True,
)

def series_package():
    """Declares this folder's files, and a target for each of its tests in series.toml.

    The test `x_test.py` is the target `x_test`. Tests of what is not installed are
    tagged manual, so that wildcards pass them over.
    """
    native.filegroup(
        name = "files",
        srcs = native.glob(["**"], exclude = ["**/*.pyc"]) + [
            "//%s/%s:files" % (native.package_name(), package)
            for package in native.subpackages(include = ["**"], allow_empty = True)
        ],
        visibility = ["//visibility:public"],
    )
    for path in TESTS:
        package, _, file = path.rpartition("/")
        if package == native.package_name():
            patched_test(
                name = file.removesuffix(".py"),
                src = file,
                tags = [] if path in APPLICABLE else ["manual"],
                visibility = ["//visibility:public"],
            )

def pytest_package(data = []):
    """Declares a target for each pytest file in and below this folder."""
    for file in native.glob(["**/*_test.py"]):
        patched_test(
            name = file.removesuffix(".py"),
            src = file,
            data = data + ["//:pytest_files"],
            pytest = True,
        )

def _patched_wheels(ctx):
    if not ctx.files._official:
        fail("The installed releases have no official wheels here. Run `python3 configure.py`.")
    out = ctx.actions.declare_directory("wheel_house")
    ctx.actions.run(
        executable = PYTHON,
        arguments = ["-m", "tfpatch", "wheel", "--out", out.path] +
                    [wheel.path for wheel in ctx.files._official],
        env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": "tools"},
        inputs = ctx.files._official + ctx.files._tfpatch,
        outputs = [out],
        mnemonic = "PatchWheels",
    )
    return DefaultInfo(files = depset([out]))

patched_wheels = rule(
    implementation = _patched_wheels,
    doc = "Runs `tfpatch wheel` on the official wheels that configure.py fetched.",
    attrs = {
        "_official": attr.label(default = "@installed//:wheels"),
        "_tfpatch": _TFPATCH,
    },
)
