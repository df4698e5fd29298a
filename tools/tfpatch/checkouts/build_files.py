"""Declares exported files in TensorFlow's BUILD files, in the manner of each file.

BUILD files parse as Python. Only lines are added: upstream's stay, comments included.
"""

import ast
import functools
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any

from tfpatch import Error, warn
from tfpatch.checkouts.checkout import Tree

_OUTSIDE = {
    "tensorflow": "//tensorflow:tensorflow_py",
    "numpy": "//third_party/py/numpy",
    "absl.app": "@absl_py//absl:app",
    "absl.flags": "@absl_py//absl/flags",
    "absl.logging": "@absl_py//absl/logging",
    "absl.testing.absltest": "@absl_py//absl/testing:absltest",
    "absl.testing.parameterized": "@absl_py//absl/testing:parameterized",
}
# The rules that can declare a file, best first.
_RULES = {
    "library": ("py_strict_library", "py_library"),
    "test": ("tf_py_strict_test", "py_strict_test", "py_test"),
}
# Shows the manner of the tree, for a BUILD file that has no such rule yet.
_MODEL = "tensorflow/python/ops/BUILD"
_OLD_RULES = "//tensorflow:strict.default.bzl"
_NEW_RULES = "@xla//third_party/rules_python/python:py_{}.bzl"
_STRICT = "    strict_deps = True,\n"


def _imports(node: ast.AST, tried: bool = False) -> dict[str, bool]:
    """What is imported beyond the standard library, and whether that is done in a `try`."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        names = (prefix + alias.name for alias in node.names)
        return {name: tried for name in names if name.split(".")[0] not in sys.stdlib_module_names}
    found: dict[str, bool] = {}
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            found |= _imports(child, tried or isinstance(node, ast.Try))
    return found


@functools.lru_cache(maxsize=16)
def _calls(build: str) -> list[ast.Call]:
    values = (node.value for node in ast.parse(build).body if isinstance(node, ast.Expr))
    return [value for value in values if isinstance(value, ast.Call)]


def _rule(call: ast.Call) -> str:
    return getattr(call.func, "id", "")


def _loads(build: str) -> list[ast.Call]:
    return [call for call in _calls(build) if _rule(call) == "load"]


def _field(call: ast.Call, name: str) -> ast.expr | None:
    """Of `[...] + if_google([...])`, the plain list."""
    value = next((keyword.value for keyword in call.keywords if keyword.arg == name), None)
    while isinstance(value, ast.BinOp):
        value = value.left if isinstance(value.left, ast.List | ast.BinOp) else value.right
    return value


def _strings(*nodes: ast.expr | None) -> list[str]:
    found = [leaf for node in nodes if node for leaf in ast.walk(node)]
    return [n.value for n in found if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _name(target: ast.Call) -> str:
    return "".join(_strings(_field(target, "name")))


def _dep_order(label: str) -> tuple[int, list[str]]:
    """As buildifier sorts deps: this package, this repository, others."""
    return ":/@".find(label[0]), re.split(r"[.:]", label)


def _load_order(label: str) -> tuple[int, list[str]]:
    """As buildifier sorts loads: the other way round."""
    return "@/:".find(label[0]), label.split(":")


def _deps(labels: Iterable[str]) -> str:
    quoted = [f'"{label}"' for label in sorted(labels, key=_dep_order)]
    lines = "".join(f"        {label},\n" for label in quoted)
    return f"    deps = [\n{lines}    ],\n" if quoted[1:] else f"    deps = [{''.join(quoted)}],\n"


def _splice(build: str, start: int | None, end: int | None, text: str) -> str:
    """`build` with `text` in place of the lines after `start`, up to `end`."""
    lines = build.split("\n")
    return "\n".join([*lines[:start], text.removesuffix("\n"), *lines[end:]])


def _line_for(new: str, items: Sequence[ast.expr], order: Callable[[str], Any], top: int) -> int:
    """The line after which `new` is in order; `top` if it comes first."""
    earlier = [item for item in items if order(_strings(item)[0]) < order(new)]
    return max((item.end_lineno or 0 for item in earlier), default=top)


def _with_dep(build: str, target: ast.Call, label: str) -> str:
    deps = _field(target, "deps")
    if deps is None:
        end = (target.end_lineno or 0) - 1
        return _splice(build, end, end, _deps([label]))
    if not isinstance(deps, ast.List):
        raise Error(f"the deps of the target {_name(target)} have no list to add {label} to")
    if label in _strings(deps):
        return build
    if deps.lineno == deps.end_lineno:
        line = build.split("\n")[deps.lineno - 1]
        listed = _deps([*_strings(deps), label]).removeprefix("    deps = ").removesuffix(",\n")
        line = line[: deps.col_offset] + listed + line[deps.end_col_offset :]
        return _splice(build, deps.lineno - 1, deps.lineno, line)
    at = _line_for(label, deps.elts, _dep_order, deps.lineno)
    return _splice(build, at, at, f'        "{label}",')


def _loaded(build: str) -> dict[str, str]:
    """Rule -> the .bzl file that it comes from."""
    loads = [_strings(*load.args) for load in _loads(build)]
    return {rule: source for source, *rules in loads for rule in rules}


def _with_load(build: str, source: str, rule: str) -> str:
    loads = _loads(build)
    load = next((load for load in loads if _strings(*load.args)[0] == source), None)
    if load and load.lineno != load.end_lineno:
        at = _line_for(rule, load.args[1:], str, load.args[0].lineno)
        return _splice(build, at, at, f'    "{rule}",')
    if load:
        line = build.split("\n")[load.lineno - 1]
        later = [arg.col_offset for arg in load.args[1:] if _strings(arg)[0] > rule]
        at = later[0] - len(", ") if later else load.args[-1].end_col_offset or 0
        return _splice(build, load.lineno - 1, load.lineno, f'{line[:at]}, "{rule}"{line[at:]}')
    line = f'load("{source}", "{rule}")'
    if loads:
        at = _line_for(source, loads, _load_order, loads[0].lineno - 1)
        return _splice(build, at, at, line)
    # Below the licence, the description and the docstring.
    return re.sub(r'\A((#.*\n)+\n|"""[^"]*"""\n+)*', lambda top: f"{top[0]}{line}\n\n", build)


def _owner(tree: Tree, path: str) -> tuple[str, ast.Call] | None:
    """The package and the target that have `path` among their sources."""
    file = PurePosixPath(path)
    for package in file.parents:
        if (build := tree.text(f"{package}/BUILD")) is not None:
            source = str(file.relative_to(package))
            found = [call for call in _calls(build) if "py" in _rule(call)]
            found = [call for call in found if source in _strings(_field(call, "srcs"))]
            found.sort(key=lambda c: ("library" not in _rule(c), _name(c) != file.stem))
            return (str(package), found[0]) if found else None
    return None


def _label(tree: Tree, name: str, optional: bool, package: str) -> str | None:
    """The label for the import of a module, of a package, or of a name in a module."""
    if name in _OUTSIDE:
        return _OUTSIDE[name]
    if name.startswith("tensorflow.core.") and name.endswith("_pb2"):
        return "//tensorflow/core:protos_all_py"
    path = name.replace(".", "/")
    folder, module = posixpath.split(path)
    for file in (f"{path}.py", f"{path}/__init__.py", f"{folder}.py", f"{package}/{path}.py"):
        if owner := _owner(tree, file):
            return f"//{owner[0]}:{_name(owner[1])}"
    if optional:
        return None  # Where another release has it.
    if not name.startswith("tensorflow."):
        warn(f"no Bazel label is known for {name}; add it to the deps in {package}/BUILD")
        return None
    return f"//{folder}:{re.sub('^gen_(.*)', lambda m: m[1] + '_gen', module)}"


def _labels(tree: Tree, imports: dict[str, bool], package: str) -> set[str]:
    labels = filter(None, (_label(tree, *item, package) for item in imports.items()))
    local = (label.replace(f"//{package}:", ":") for label in labels)
    return {re.sub(r"/(\w+):\1$", r"/\1", label) for label in local}


def _add_deps(tree: Tree, path: str, imports: dict[str, bool]) -> None:
    owner = _owner(tree, path)
    if owner is None:
        raise Error(f"no BUILD file of the checkout has a target for {path}")
    package, name = owner[0], _name(owner[1])
    build = tree.text(f"{package}/BUILD") or ""
    for label in sorted(_labels(tree, imports, package) - {f":{name}"}):
        build = _with_dep(build, next(c for c in _calls(build) if _name(c) == name), label)
    tree.write(f"{package}/BUILD", build)


def _add_target(tree: Tree, path: str, imports: dict[str, bool], kind: str) -> None:
    package, file = posixpath.split(path)
    name, build = file.removesuffix(".py"), tree.text(f"{package}/BUILD")
    if build is None:
        raise Error(f"the checkout has no {package}/BUILD")
    if name in map(_name, _calls(build)):
        raise Error(f"{package}/BUILD already has a target named {name}")
    model = tree.text(_MODEL) or ""
    rule = next((rule for rule in _RULES[kind] if rule in _loaded(build)), None)
    strict_deps = _STRICT in (build if rule else build + model)
    if rule is None:
        usual = {f"py_{kind}": _NEW_RULES.format(kind)} if strict_deps else {}
        sources = (usual or {f"py_strict_{kind}": _OLD_RULES}) | _loaded(model)
        rule = next(rule for rule in _RULES[kind] if rule in sources)
        build = _with_load(build, sources[rule], rule)
    target = f'{rule}(\n    name = "{name}",\n'
    target += "    testonly = True,\n" * name.endswith("_test_util")
    target += f'    srcs = ["{file}"],\n'
    target += _STRICT * (strict_deps and "strict" not in rule)
    target += '    visibility = ["//tensorflow:internal"],\n' * (kind == "library")
    if labels := _labels(tree, imports, package):
        target += _deps(labels)
    tree.write(f"{package}/BUILD", f"{build}\n{target})\n")


def declare(tree: Tree, path: str, before: str | None, test: bool) -> None:
    """Gives a new file a target, or an edited file's target the deps of its new imports."""
    try:
        known, now = (_imports(ast.parse(text or "")) for text in (before, tree.text(path)))
        imports = {name: tried for name, tried in now.items() if name not in known}
        if before is None:
            _add_target(tree, path, imports, "test" if test else "library")
        elif imports:
            _add_deps(tree, path, imports)
    except SyntaxError as error:
        raise Error(f"cannot parse {path} or a BUILD file it needs, at {error.text!r}") from None
