"""Reads a zip archive within limits, and copies it without recompressing."""

import copy
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from tfpatch import Error
from tfpatch.series import escapes

# TensorFlow 2.22 has some 17,000 members; the largest one read, RECORD, is 2 MB.
MAX_MEMBERS = 200_000
MAX_READ = 32 * 2**20

_CHUNK = 2**20
_DIRECTORY_ENTRY = b"PK\x01\x02"
_LOCAL_HEADER = b"PK\x03\x04"
_LOCAL_HEADER_SIZE = 30
_ENCRYPTED, _DATA_DESCRIPTOR = 0x1, 0x8


class _Guarded(io.BufferedReader):
    """Applies the limits before zipfile parses the directory, which it reads in one piece."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_READ:
            raise Error(f"its list of members is larger than the limit of {MAX_READ >> 20} MiB")
        data = super().read(size)
        if data.startswith(_DIRECTORY_ENTRY) and data.count(_DIRECTORY_ENTRY) > MAX_MEMBERS:
            raise Error(f"it has more members than the limit of {MAX_MEMBERS:,}")
        return data


class Archive:
    """An open zip file. Nothing in it is ever extracted."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = _Guarded(io.FileIO(path))
        except OSError as error:
            raise Error(f"cannot be read: {error.strerror}") from None
        try:
            self._zip = self._open()
        except BaseException:
            self._file.close()
            raise

    def _open(self) -> zipfile.ZipFile:
        start = self._file.read(len(_LOCAL_HEADER))
        if not start:
            raise Error("the file is empty")
        try:
            archive = zipfile.ZipFile(self._file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            cause = "truncated or damaged" if start == _LOCAL_HEADER else "not a zip archive"
            raise Error(f"the file is {cause}") from None
        if len(archive.NameToInfo) != len(archive.filelist):
            raise Error("two of its members have the same name")
        for info in archive.filelist:
            if escapes(info.orig_filename):
                raise Error(f"its member {info.orig_filename!r} would lie outside the install")
        return archive

    def close(self) -> None:
        self._file.close()

    @property
    def members(self) -> Mapping[str, zipfile.ZipInfo]:
        return self._zip.NameToInfo

    def read(self, name: str) -> bytes:
        info = self.members.get(name)
        if info is None:
            raise Error(f"it has no {name}")
        if info.file_size > MAX_READ:
            raise Error(f"{name} is larger than the limit of {MAX_READ >> 20} MiB")
        # zipfile bounds the memory of these two methods only.
        plain = info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not plain or info.flag_bits & _ENCRYPTED:
            raise Error(f"{name} is encrypted, or compressed by a method other than deflate")
        try:
            with self._zip.open(info) as member:
                return b"".join(iter(lambda: member.read(_CHUNK), b""))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError) as error:
            raise Error(f"{name} is damaged: {error}") from None

    def _copy(self, out: IO[bytes], start: int, end: int) -> None:
        out.flush()
        try:
            while start < end:  # In the kernel, where there is such a call.
                copied = os.copy_file_range(self._file.fileno(), out.fileno(), end - start, start)
                if not copied:
                    break
                start += copied
        except (AttributeError, OSError):
            pass  # A real failure, such as a full disk, recurs below.
        out.seek(0, os.SEEK_END)
        self._file.seek(start)
        while start < end:
            chunk = self._file.read(min(_CHUNK, end - start))
            if not chunk:
                raise Error("the file is truncated or damaged")
            start += out.write(chunk)

    def _copy_renamed(self, out: IO[bytes], info: zipfile.ZipInfo, name: str) -> zipfile.ZipInfo:
        self._file.seek(info.header_offset)
        header = self._file.read(_LOCAL_HEADER_SIZE)
        if not header.startswith(_LOCAL_HEADER):
            raise Error(f"{info.filename} is damaged")
        lengths = (int.from_bytes(header[i : i + 2], "little") for i in (26, 28))
        start = info.header_offset + _LOCAL_HEADER_SIZE + sum(lengths)
        info = copy.copy(info)
        info.filename, info.extra, info.header_offset = name, b"", out.tell()
        info.flag_bits &= ~_DATA_DESCRIPTOR
        out.write(info.FileHeader())
        self._copy(out, start, start + info.compress_size)
        return info

    def save_as(
        self, path: Path, rename: Callable[[str], str], contents: Mapping[str, bytes | None]
    ) -> None:
        """Writes a copy in one pass. The archive cannot be read afterwards.

        `contents`, keyed by the old names, replaces, adds or (with None) deletes members.
        They are stored, not deflated, so that the bytes do not depend on the zlib at hand.
        """
        infos = sorted(self._zip.filelist, key=lambda info: info.header_offset)
        ends = [info.header_offset for info in infos[1:]] + [self._zip.start_dir]
        kept, renamed = [], []
        with path.open("xb") as out:
            # Neighbours that stay as they are go over as one run of bytes.
            run_start = run_end = position = 0
            for info, end in zip(infos, ends, strict=True):
                start, name = info.header_offset, info.filename
                if start < 0 or start + _LOCAL_HEADER_SIZE + info.compress_size > end:
                    raise Error(f"{name} is damaged: it overlaps its neighbour")
                if name in contents:
                    continue
                if rename(name) != name:
                    renamed.append(info)
                    continue
                if start != run_end:
                    self._copy(out, run_start, run_end)
                    run_start = start
                # A zip64 field would hold the old offset. zipfile adds one where it is needed.
                run_end, info.header_offset, info.extra = end, position, b""
                position += end - start
                kept.append(info)
            self._copy(out, run_start, run_end)
            kept += [self._copy_renamed(out, info, rename(info.filename)) for info in renamed]

            with zipfile.ZipFile(out, "w") as result:
                result.filelist += kept
                for name, data in contents.items():
                    if data is None:
                        continue
                    old = self.members.get(name)
                    info = zipfile.ZipInfo(rename(name), (old or infos[0]).date_time)
                    info.create_system = old.create_system if old else 3
                    info.external_attr = old.external_attr if old else 0o100644 << 16
                    result.writestr(info, data)
