"""Model files: a ZIP of one JSON document and plain arrays. docs/model-files.md is the format."""

import json
import os
import re
import struct
import zipfile
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from emknn.backend.files import write_whole
from emknn.backend.memory import require_memory
from emknn.backend.threads import cut, run_blocks
from emknn.estimators.model_file.state import decode, encode, is_estimator

FORMAT = 1
MAX_BYTES = 16 << 30
MAX_DOCUMENT_BYTES = 1 << 30  # parsed, JSON takes many times its size
_DOCUMENT = "model.json"
# The first entry's name lies at a fixed place, so even a file that is cut short is known as ours.
_SIGNATURE = b"emknn-model"
_SIGNATURE_OFFSET = 30
_ENTRY_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of what follows: name and extras
# As NumPy writes it. NumPy's own reader evaluates it, which takes longer than most arrays do.
_ARRAY_HEADER = re.compile(
    rb"(?s)\x93NUMPY\x01\0..\{'descr': '(.{3,20}?)', 'fortran_order': (False|True), "
    rb"'shape': \(([\d, ]*)\), \} *\n"
)


class ModelFileError(ValueError):
    """A file that `load` cannot turn into an estimator."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an emknn estimator to `path`, whole or not at all.

    Raises TypeError, naming the attribute, if the estimator holds something that only code could
    restore, such as a function given as a parameter.
    """
    if not is_estimator(model):
        raise TypeError(f"save takes an emknn estimator, then a path; got {type(model).__name__}")
    arrays: list[NDArray[Any]] = []
    document = json.dumps(encode(model, arrays), allow_nan=False, separators=(",", ":"))
    if len(document) > MAX_DOCUMENT_BYTES:
        raise ValueError("the model holds over 1 GiB of text, which is too much for a model file")
    # A bare ZipInfo has a fixed date: the same model gives the same bytes.
    with write_whole(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_SIGNATURE.decode()), str(FORMAT))
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as entry:
                npy.write_array(entry, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run.

    Raises ModelFileError, a ValueError, if the file is not a model, is cut short or corrupt, comes
    from a newer emknn, or is larger than `max_bytes` (16 GiB unless you raise it).
    """
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if size > max_bytes:
            raise ModelFileError(
                f"{path} is too large: {size:,} bytes, over the limit of {max_bytes:,}. "
                "emknn.load(path, max_bytes=...) raises the limit"
            )
        signature = stream.read(_SIGNATURE_OFFSET + len(_SIGNATURE))[_SIGNATURE_OFFSET:]
        if not _SIGNATURE.startswith(signature):
            raise ModelFileError(f"{path} is not an emknn model file, or its start is corrupt")
        require_memory(size, f"loading {path}", "load it on a larger one")
        try:
            return _read(stream, size)
        except ModelFileError as error:
            raise ModelFileError(f"{path} {error}") from None
        except Exception as error:  # damaged bytes raise a dozen kinds, from zipfile to SciPy
            raise ModelFileError(f"{path} is cut short or corrupt ({error!r:.200})") from error


def _read(stream: BinaryIO, size: int) -> Any:
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
    # Entries are stored as they are, so a small file can never unpack to a large one.
    if sum(entry.file_size for entry in entries) > size:
        raise ValueError("the entries claim more bytes than the file has")
    read = partial(_read_entry, stream.fileno())
    if (version := int(read(entries[0])[:20].tobytes())) > FORMAT:
        raise ModelFileError(
            f"comes from a newer version of emknn (format {version}; this one reads up to "
            f"{FORMAT}). Upgrade emknn to open it"
        )
    if any(
        entry.filename == _DOCUMENT and entry.file_size > MAX_DOCUMENT_BYTES for entry in entries
    ):
        raise ModelFileError(f"is too large: its {_DOCUMENT} is over the limit of 1 GiB")
    # Another thread's entry must not keep Ctrl-C waiting.
    contents = run_blocks(read, entries, None if 1 << 20 < size < 1 << 29 else 1)
    named = {entry.filename: content for entry, content in zip(entries, contents, strict=True)}
    arrays = {int(name[:-4]): _as_array(named[name]) for name in named if name.endswith(".npy")}
    model = decode(json.loads(named[_DOCUMENT].tobytes()), arrays.__getitem__)
    if not is_estimator(model):
        raise ValueError("it holds no estimator")
    return model


def _read_entry(file: int, entry: zipfile.ZipInfo) -> NDArray[np.uint8]:
    """Straight into its final memory, and each part summed while it is in the cache."""
    lengths = _ENTRY_HEADER.unpack(os.pread(file, _ENTRY_HEADER.size, entry.header_offset))
    start, checksum = entry.header_offset + _ENTRY_HEADER.size + sum(lengths), 0
    content = np.empty(entry.file_size, np.uint8)
    for part in cut(len(content), 1 << 18):
        if os.preadv(file, [content[part].data], start + part.start) < part.stop - part.start:
            raise EOFError(entry.filename)
        checksum = zlib.crc32(content[part].data, checksum)
    if checksum != entry.CRC:
        raise ValueError(f"{entry.filename} fails its checksum, or is compressed")
    return content


def _as_array(content: NDArray[np.uint8]) -> NDArray[Any]:
    """A view of a .npy file's bytes. NumPy refuses one of objects, or of another size."""
    if not (header := _ARRAY_HEADER.match(content.data)):
        raise ValueError("an array has a malformed header")
    shape = [int(length) for length in header[3].split(b",") if length]
    flat = content[header.end() :].view(header[1].decode())
    array = flat.reshape(shape, order="F" if header[2] == b"True" else "C")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
