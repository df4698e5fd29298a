"""The tables of series.toml, as they are written."""

import posixpath

import msgspec

from tfpatch import Error


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Move(_Table):
    """Where some releases keep a file or folder. The first row that matches a path holds."""

    path: str
    to: str
    releases: str = ""


class Package(_Table):
    name: str
    distributions: list[str]
    oldest: str
    newest: str
    moved: list[Move] = []
    extras: list[str] = []  # Further files that `export --all` commits.
    other_tests_on: str = ""  # The releases that run the `other_tests` in its folder.


class Group(_Table):
    """Defaults for patches. A patch adds to the lists, and replaces the rest."""

    folder: str = ""  # Where paths start. One that starts with "/" is from the top.
    releases: str | None = None  # Outside this range it is not applicable. "" is all.
    limit: str = ""  # Why not, for `status`. A patch with its own range does not inherit it.
    modules: list[str] = []  # New files. Two patches can list the same one.
    support: list[str] = []  # *_test_util.py files, which stay importable under --stock.
    other_tests: list[str] = []  # As at the top of the file, but only where this applies.
    needs: list[str] = []  # Earlier patches. `export` takes them along; --without spreads.
    frozen: str = ""  # Why upstream takes no change to that code.
    fork_only: str = ""  # Why it is for forks only. `export` leaves it out unless asked.


class Patch(Group, kw_only=True):
    name: str
    tests: list[str]  # They fail without it, and pass with only it and its needs.
    group: str = ""
    package: str = ""  # For a patch without a group.
    # By default NAME.patch, without the package's name in front. A table maps ranges to files.
    diff: str | dict[str, str] = ""
    variant: dict[str, str] = {}  # Ranges, and files with the hunks that differ there.
    upstream: str = ""  # The releases that have it already.


class Bug(_Table):
    """A row of `tfpatch check`."""

    title: str
    probe: str  # In reports/probes.py.
    expected: str
    cured_by: list[str]


class Release(_Table):
    """A tested release. nox, the fit check and configure.py follow these rows."""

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
