"""The files that make up one boundary, from a disk, an upload or a zip. A reader can reach no others."""

import io
import itertools
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Self
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

MOST_BYTES = 8 << 20  # of all that is read, once unpacked
MOST_FILES = 2000
OPENING_BYTES = 16_384
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)

Opener = Callable[[], IO[bytes]]


class Bundle:
    """Names match in any letter case, as they do where the files were made. Nothing is unpacked onto a disk."""

    def __init__(self, openers: Mapping[str, Opener], outer: "Bundle | None" = None) -> None:
        if len(openers) > MOST_FILES:
            raise ValueError(f"holds over {MOST_FILES} files. Give only the field's own.")
        paths = {PurePosixPath(name.replace("\\", "/")): opener for name, opener in openers.items()}
        self.names = sorted(path for path in paths if not path.name.startswith("._"))  # macOS adds those
        self._openers = {str(path).lower(): opener for path, opener in paths.items()}
        self._outermost: Bundle = outer or self
        self._left_bytes = MOST_BYTES  # shared by all the zips in it
        self._used: set[str] = set()
        self._inner: list[Bundle] = []

    @classmethod
    def of_bytes(cls, files: Mapping[str, bytes]) -> Self:
        return cls({name: partial(io.BytesIO, data) for name, data in files.items()})

    @classmethod
    def of_paths(cls, paths: list[Path]) -> Self:
        return cls({str(path.absolute()): partial(io.FileIO, path) for path in paths})

    def has(self, name: PurePosixPath) -> bool:
        return str(name).lower() in self._openers

    def read(self, name: PurePosixPath) -> bytes:
        if not self.has(name):
            raise ValueError(f"needs the file {name.name[:80]} beside it.")
        data = self._first_bytes(name, self._outermost._left_bytes + 1)
        self._used.add(_without_suffixes(name))
        self._outermost._left_bytes -= len(data)
        if self._outermost._left_bytes < 0:
            raise ValueError(f"is over the limit of {MOST_BYTES >> 20} MiB. Export fewer fields, or simpler outlines.")
        return data

    def opening(self, name: PurePosixPath) -> bytes:
        """Enough to tell its format by, without the zeros of UTF-16."""
        return self._first_bytes(name, OPENING_BYTES).replace(b"\0", b"")

    def unused(self) -> list[str]:
        """The files that nothing has read, except those named like one that was, as a shapefile's index is."""
        own = (name for name in self.names if _without_suffixes(name) not in self._used)
        return [name.name for name in own if name.suffix] + [name for inner in self._inner for name in inner.unused()]

    def _first_bytes(self, name: PurePosixPath, count: int) -> bytes:
        try:
            with self._openers[str(name).lower()]() as file:
                return file.read(count)
        except ZIP_ERRORS:
            raise ValueError("is a damaged or locked zip file.") from None

    def read_xml(self, name: PurePosixPath) -> Element:
        data = self.read(name)
        try:
            root: Element = ElementTree.fromstring(data.lstrip())
        except (ParseError, LookupError) as error:
            raise ValueError(f"is not sound XML: {error}.") from None
        except DefusedXmlException:
            raise ValueError("declares XML entities, which no boundary needs.") from None
        return root

    def unzipped(self, name: PurePosixPath) -> "Bundle":
        if self._outermost is not self:
            raise ValueError("has one zip file inside another. Give the inner one.")
        data = self.read(name)
        self._left_bytes += len(data)  # it counts as what comes out of it
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except (*ZIP_ERRORS, ValueError):
            raise ValueError("is not a zip file, or is damaged.") from None
        members = archive.infolist()
        # Python unpacks the other methods whole, however little is asked for.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("is packed by an unusual method. Make it again as an ordinary zip file.")
        inner = Bundle({f"{name.stem}/{member.filename}": partial(archive.open, member) for member in members}, self)
        self._inner.append(inner)
        return inner


def _without_suffixes(name: PurePosixPath) -> str:
    return str(name).lower().removesuffix(".xml").removesuffix(".shp").removesuffix(name.suffix.lower())


def files_of(path: Path) -> list[Path]:
    """A folder's files, two levels down, or a file and those beside it that its format may need."""
    if path.is_dir():
        found = itertools.chain(path.glob("*"), path.glob("*/*"))
        return sorted(file for file in itertools.islice(found, MOST_FILES + 1) if file.is_file())
    path.stat()
    if not path.is_file():
        raise ValueError("is not a file or a folder.")
    suffix = path.suffix.lower()
    pattern = {".shp": "*", ".xml": "*.[xX][mM][lL]", ".txt": "*.[tT][xX][tT]"}.get(suffix)
    beside = [file for file in path.parent.glob(pattern) if file != path and file.is_file()] if pattern else []
    return [path, *sorted(file for file in beside if suffix != ".shp" or file.stem.lower() == path.stem.lower())]
