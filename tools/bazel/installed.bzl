"""Makes the configured environment, and the tests of series.toml, known to Bazel."""

_BUILD = """\
package(default_visibility = ["//visibility:public"])

filegroup(name = "releases", srcs = glob(["inputs/*"]))

filegroup(name = "wheels", srcs = glob(["wheels/*"], allow_empty = True))
"""

def _installed(ctx):
    python = ctx.getenv("TFPATCH_PYTHON")
    if not python or not ctx.path(python).exists:
        fail("Run `python3 configure.py` first.")
    ctx.watch(ctx.workspace_root.get_child("series.toml"))
    result = ctx.execute(
        [python, ctx.path(Label("//tools/bazel:describe.py"))],
        environment = {"PYTHONPATH": str(ctx.workspace_root.get_child("tools"))},
    )
    if result.return_code:
        fail(result.stderr)
    found = json.decode(result.stdout)

    # An upgrade renames a .dist-info folder; a reinstall or an edit changes an input.
    ctx.path(found["site"]).readdir(watch = "yes")
    for index, path in enumerate(found["inputs"]):
        ctx.symlink(path, "inputs/%d" % index)
    for path in found["wheels"]:
        ctx.symlink(path, "wheels/" + ctx.path(path).basename)
    ctx.file("BUILD", _BUILD)
    ctx.file("facts.bzl", "PYTHON = %r\nTESTS = %r\nAPPLICABLE = %r\n" % (
        python,
        found["tests"],
        found["applicable"],
    ))

installed = repository_rule(implementation = _installed, configure = True, local = True)
