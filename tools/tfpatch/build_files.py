"""Declares an exported fix in TensorFlow's BUILD files and RELEASE.md."""

import ast
import posixpath
import re
import sys
import textwrap
from collections.abc import Callable, Iterable

from tfpatch import Error

# The text of a file of the checkout with LF line ends, or None.
Reader = Callable[[str], str | None]

_CALL = re.compile(r'^(\w+)\(\n    name = "([^"]+)",\n.*?^\)\n', re.MULTILINE | re.DOTALL)
_DEPS = re.compile(r"^    deps = \[(.*?)\]", re.MULTILINE | re.DOTALL)
_RULES = "//tensorflow:strict.default.bzl"
_OUTSIDE = {
    "tensorflow": "//tensorflow:tensorflow_py",
    "numpy": "//third_party/py/numpy",
    "absl.testing.parameterized": "@absl_py//absl/testing:parameterized",
}


def _imports(source: str) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name for name in names if name.split(".")[0] not in sys.stdlib_module_names}


def _library(build: str, file: str) -> re.Match[str] | None:
    """The library target that has `file` among its sources."""
    holders = [
        call
        for call in _CALL.finditer(build)
        if "library" in call[1] and re.search(rf'srcs = \[[^\]]*"{re.escape(file)}"', call[0])
    ]
    named = [call for call in holders if f"{call[2]}.py" == file]
    return next(iter(named + holders), None)


def _order(label: str) -> tuple[int, list[str]]:
    """As buildifier sorts: this package, this repository, others."""
    return ":/@".find(label[0]), re.split(r"[.:]", label)


def _deps(labels: Iterable[str]) -> str:
    lines = "".join(f'        "{label}",\n' for label in sorted(set(labels), key=_order))
    return f"    deps = [\n{lines}    ]"


class BuildFiles:
    """Edits on top of `read`, which collect in `changed`."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self.changed: dict[str, str] = {}

    def _text(self, path: str) -> str:
        text = self.changed.get(path) or self._read(path)
        if text is None:
            raise Error(f"the checkout has no {path}")
        return text

    def _label(self, module: str, package: str) -> str:
        if module in _OUTSIDE:
            return _OUTSIDE[module]
        if module.startswith("tensorflow.core.") and module.endswith("_pb2"):
            return "//tensorflow/core:protos_all_py"
        if not module.startswith("tensorflow."):
            raise Error(f"no Bazel label is known for the import of {module}")
        folder, name = posixpath.split(module.replace(".", "/"))
        build = self.changed.get(f"{folder}/BUILD") or self._read(f"{folder}/BUILD") or ""
        if target := _library(build, f"{name}.py"):
            name = target[2]
        elif name.startswith("gen_"):
            name = f"{name.removeprefix('gen_')}_gen"
        return f":{name}" if folder == package else f"//{folder}:{name}"

    def add_deps(self, path: str, before: str, after: str) -> None:
        """Gives the library of an edited file the deps of its new imports."""
        modules = _imports(after) - _imports(before)
        if not modules:
            return
        package, file = posixpath.split(path)
        build = self._text(f"{package}/BUILD")
        target = _library(build, file)
        deps = target and _DEPS.search(build, target.start(), target.end())
        if not deps:
            raise Error(f"{package}/BUILD has no library with deps for {file}")
        lines = deps[1].split("\n")
        for label in sorted(self._label(module, package) for module in modules):
            if f'"{label}"' in deps[1]:
                continue
            if len(lines) == 1:  # deps = [":one"]
                lines = ["", *(f"        {dep}," for dep in re.findall('"[^"]+"', deps[1])), "    "]
            # Upstream's own lines stay as they are, comments included.
            labels = [re.match(r' *"([^"]+)"', line) for line in lines]
            later = [i for i, m in enumerate(labels) if m and _order(m[1]) > _order(label)]
            lines.insert(later[0] if later else -1, f'        "{label}",')
        body = "\n".join(lines)
        self.changed[f"{package}/BUILD"] = build[: deps.start(1)] + body + build[deps.end(1) :]

    def add_target(self, path: str, source: str, test: bool) -> None:
        package, file = posixpath.split(path)
        build = self._text(f"{package}/BUILD")
        name, rule = file.removesuffix(".py"), "py_strict_test" if test else "py_strict_library"
        if f'    name = "{name}",' in build:
            raise Error(f"{package}/BUILD already has a target named {name}")
        if f'"{rule}"' not in build:
            load = re.search(rf'^load\("{_RULES}", ([^)]*)\)', build, re.MULTILINE)
            if load:
                rules = ", ".join(sorted([*load[1].split(", "), f'"{rule}"']))
                build = build[: load.start(1)] + rules + build[load.end(1) :]
            else:
                build = f'load("{_RULES}", "{rule}")\n{build}'
        lines = [f"{rule}(", f'    name = "{name}",', f'    srcs = ["{file}"],']
        if not test:
            lines.append('    visibility = ["//tensorflow:internal"],')
        lines += [_deps(self._label(module, package) for module in _imports(source)) + ",", ")"]
        self.changed[f"{package}/BUILD"] = "\n".join([build, *lines, ""])

    def add_release_note(self, note: str) -> None:
        """Adds a line under the bug fixes of the release at the top of RELEASE.md."""
        text = self._text("RELEASE.md")
        end = text.find("\n# Release ", text.find("# Release ") + 1)
        current = text if end < 0 else text[:end]
        section = re.search(
            r"^#+ Bug Fixes and Other Changes\n.*?(?=\n*^#|\n*\Z)",
            current,
            re.MULTILINE | re.DOTALL,
        )
        if not section:
            raise Error("the first release in RELEASE.md has no 'Bug Fixes and Other Changes'")
        line = textwrap.fill(note, 80, initial_indent="* ", subsequent_indent="  ")
        self.changed["RELEASE.md"] = f"{text[: section.end()]}\n{line}{text[section.end() :]}"
