"""The tables of series.toml, as they are written. docs/contributing.md describes the keys."""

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


class Patch(_Table):
    name: str
    package: str
    diff: str | dict[str, str]
    tests: list[str]
    variant: dict[str, str] = {}
    modules: list[str] = []
    support: list[str] = []
    needs: list[str] = []
    upstream: str = ""
    limit: str = ""
    frozen: str = ""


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


def decode(text: str) -> File:
    try:
        return msgspec.toml.decode(text, type=File)
    except msgspec.DecodeError as error:
        raise Error(str(error)) from None
