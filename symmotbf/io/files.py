"""Networks to and from files, in the format that the file's name calls for."""

from __future__ import annotations

import gzip
import os
import shutil
import stat
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from symmotbf.errors import SymMoTBFError
from symmotbf.io.bif_reading import read_bif
from symmotbf.io.bif_writing import write_bif
from symmotbf.io.draft import Draft, Network
from symmotbf.io.guards import MAX_BYTES, check_limit, located, unexpected
from symmotbf.io.hugin import read_net
from symmotbf.io.json_document import read_json, write_json
from symmotbf.io.uai import read_uai
from symmotbf.io.xdsl import read_xdsl
from symmotbf.io.xmlbif import read_xmlbif
from symmotbf.model.model import Model

FileName: TypeAlias = str | os.PathLike[str]

_READERS: dict[str, Callable[[bytes, Draft], None]] = {
    ".bif": lambda data, draft: read_bif(_decoded(data), draft),
    ".net": lambda data, draft: read_net(_decoded(data), draft),
    ".uai": lambda data, draft: read_uai(_decoded(data), draft),
    ".xdsl": read_xdsl,
    **dict.fromkeys([".xmlbif", ".bifxml", ".xml"], read_xmlbif),
}
_WRITERS = {".json": write_json, ".bif": write_bif}


def load(name: FileName, network_class: type[Network]) -> Any:
    """The network in a file, or its `InfluenceDiagram` if it has decisions or utilities."""
    with _named_file(name, [".json", *_READERS]) as (path, suffix, is_zipped):
        if not stat.S_ISREG((status := path.stat()).st_mode):  # reading a pipe could wait for ever
            raise SymMoTBFError("this is not a regular file")
        with gzip.open(path) if is_zipped else path.open("rb") as file:
            data = file.read((MAX_BYTES if is_zipped else min(status.st_size, MAX_BYTES)) + 1)
        check_limit(len(data), MAX_BYTES, "bytes in a file")
        if suffix == ".json":
            return network_class(*read_json(_decoded(data)))
        draft = Draft()
        try:
            _READERS[suffix](data, draft)
            return draft.finished(network_class)
        except SymMoTBFError as error:
            raise type(error)(f"line {draft.line}: " * bool(draft.line) + str(error)) from None


def save(model: Model, name: FileName) -> None:
    """Write a network, so that the file is either complete or as it was before."""
    with _named_file(name, list(_WRITERS)) as (path, suffix, is_zipped):
        text = _WRITERS[suffix](model)
        data = text.encode("utf-8", "backslashreplace")  # JSON's own escape for a lone surrogate
        check_limit(len(data), MAX_BYTES, "bytes in a file")
        _replace(
            Path(os.path.realpath(path)), gzip.compress(data, 6, mtime=0) if is_zipped else data
        )


@contextmanager
def _named_file(name: FileName, suffixes: list[str]) -> Iterator[tuple[Path, str, bool]]:
    """The path, its suffix, and whether it is gzipped. Errors within are given its name."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise unexpected(name, "the name of a file")
    path = Path(os.path.expanduser(name))
    with located(str(path)):
        plain = path.name.lower().removesuffix(".gz")
        if (suffix := plain[plain.rfind(".") :]) not in suffixes:
            known = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
            raise SymMoTBFError(f"the name must end in {known}, which .gz may follow")
        try:
            yield path, suffix, plain != path.name.lower()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise SymMoTBFError(f"this is not a complete gzip file ({error})") from None
        except OSError as error:
            raise SymMoTBFError(error.strerror or str(error)) from error


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SymMoTBFError(f"line {line}: this is not UTF-8 text; save it as UTF-8") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
