"""The tables of series.toml, as they are written. docs/contributing.md describes the keys."""

import posixpath

import msgspec

from tfpatch import Error


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Move(_Table):
    path: str
    to: str
    releases: str = ""


class Package(_Table):
    name: str
    distributions: list[str]
    oldest: str
    newest: str
    moved: list[Move] = []
    extras: list[str] = []
    other_tests_on: str = ""


class Group(_Table):
    folder: str = ""
    releases: str | None = None
    limit: str = ""
    modules: list[str] = []
    support: list[str] = []
    needs: list[str] = []
    frozen: str = ""
    fork_only: str = ""


class Patch(Group, kw_only=True):
    name: str
    tests: list[str]
    group: str = ""
    package: str = ""
    diff: str | dict[str, str] = ""
    variant: dict[str, str] = {}
    upstream: str = ""


class Bug(_Table):
    title: str
    probe: str
    expected: str
    cured_by: list[str]


class Release(_Table):
    name: str
    python: list[str]
    wheels: list[str]
    pins: list[str] = []
    ci: bool = False


class File(_Table):
    revision: int
    package: list[Package]
    patch: list[Patch]
    other_tests: list[str] = []
    slow_tests: list[str] = []
    bug: list[Bug] = []
    release: list[Release] = []
    group: dict[str, dict[str, Group]] = {}
    renamed: object = None  # Revision 3 had this table. It is passed over.


def located(folder: str, path: str) -> str:
    """`path` from the top of the series. In a folder, a leading slash says that it is already."""
    if not folder:
        return path
    return path[1:] if path.startswith("/") else posixpath.normpath(f"{folder}/{path}")


def decode(text: str) -> File:
    try:
        return msgspec.toml.decode(text, type=File)
    except msgspec.DecodeError as error:
        raise Error(str(error)) from None
