"""A job's own bookkeeping inside its store: checksummed records of plain values and arrays."""

from typing import Any

import msgpack
import numpy as np

from hsim_dist.store.chunks import checked, compress, decompress, with_checksum
from hsim_dist.store.location import Location

WORK = "_hsim"
RECEIPTS = f"{WORK}/receipts"

Record = dict[str, Any]

_PIECE_BYTES = 2**28  # Blosc takes 2 GB at the most


def encode_record(record: Record) -> bytes:
    return with_checksum(msgpack.packb(record, default=_pack_array))


def read_record(location: Location, key: str, with_arrays: bool = True) -> Record:
    return decode_record(checked(location.get(key), location, key), with_arrays)


def decode_record(data: bytes | memoryview, with_arrays: bool = True) -> Record:
    """Without arrays, they stay compressed."""
    record: Record = msgpack.unpackb(data, object_hook=_unpack_array if with_arrays else None)
    return record


def receipts_in(location: Location) -> set[str]:
    return set(location.children(RECEIPTS))


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    flat, step = np.ascontiguousarray(value).reshape(-1), _PIECE_BYTES // value.itemsize
    pieces = [compress(flat[start : start + step]) for start in range(0, len(flat), step)]
    return {"array": pieces, "dtype": value.dtype.str, "shape": value.shape}


def _unpack_array(fields: Record) -> Any:
    if "array" not in fields:
        return fields
    array = np.empty(fields["shape"], fields["dtype"])
    flat, step = array.reshape(-1), _PIECE_BYTES // array.itemsize
    for number, piece in enumerate(fields["array"]):
        decompress(piece, flat[number * step : (number + 1) * step])
    return array
