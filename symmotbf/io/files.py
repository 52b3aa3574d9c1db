"""Networks to and from files, in the format that the file's name calls for."""

from __future__ import annotations

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

from symmotbf.errors import SymMoTBFError
from symmotbf.io.bif_reading import read_bif
from symmotbf.io.bif_writing import write_bif
from symmotbf.io.guards import MAX_BYTES, check_limit, located, unexpected
from symmotbf.io.json_document import read_json, write_json
from symmotbf.model.model import Model

FileName: TypeAlias = str | os.PathLike[str]
Network = TypeVar("Network", bound=Model)


def load(name: FileName, network_class: type[Network]) -> Network:
    """The network in a file."""
    with _named_file(name) as (path, is_json, is_zipped):
        if path.exists() and not path.is_file():  # reading a pipe could wait for ever
            raise SymMoTBFError("this is not a regular file")
        with gzip.open(path) if is_zipped else path.open("rb") as file:
            text = _decoded(file.read(MAX_BYTES + 1))
        return network_class(*read_json(text)) if is_json else network_class(read_bif(text))


def save(model: Model, name: FileName) -> None:
    """Write a network, so that the file is either complete or as it was before."""
    with _named_file(name) as (path, is_json, is_zipped):
        text = write_json(model) if is_json else write_bif(model)
        data = text.encode("utf-8", "backslashreplace")  # JSON's own escape for a lone surrogate
        check_limit(len(data), MAX_BYTES, "bytes in a file")
        _replace(
            Path(os.path.realpath(path)), gzip.compress(data, 6, mtime=0) if is_zipped else data
        )


@contextmanager
def _named_file(name: FileName) -> Iterator[tuple[Path, bool, bool]]:
    """The path, and whether it is JSON and is gzipped. Errors within are given its name."""
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise unexpected(name, "the name of a file")
    path = Path(os.path.expanduser(name))
    with located(str(path)):
        plain = path.name.lower().removesuffix(".gz")
        if not plain.endswith((".json", ".bif")):
            raise SymMoTBFError("the name must end in .json, .bif, .json.gz or .bif.gz")
        try:
            yield path, plain.endswith(".json"), plain != path.name.lower()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise SymMoTBFError(f"this is not a complete gzip file ({error})") from None
        except OSError as error:
            raise SymMoTBFError(error.strerror or str(error)) from error


def _decoded(data: bytes) -> str:
    check_limit(len(data), MAX_BYTES, "bytes in a file")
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
