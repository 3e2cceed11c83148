"""What a store's files hold: checksummed zarr chunks, their metadata, and a job's records."""

import itertools
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import msgpack
import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec
from zarr.errors import ZarrUserWarning
from zarr.storage import MemoryStore

from hsim_dist.errors import DamagedError
from hsim_dist.store.location import Location

# Zarr chunks, written and read whole.
#
# Workers encode their own chunks, which saves zarr's copies and its millisecond under the GIL for
# each. zarr writes the metadata, and any zarr reader opens the outcome.

CHECKSUM_BYTES = 4
# With more, a bounded score would take 64 bits, as it does unrounded.

# The last bytes of a float are noise, on which a stronger compressor gains little. Rounded scores
# have none, and zstd makes them up to two fifths smaller than lz4 does.
QUICK = Blosc("lz4", 3, Blosc.SHUFFLE)
_TIGHT = Blosc("zstd", 1, Blosc.SHUFFLE, blocksize=2**20)


@dataclass(frozen=True)
class Array:
    """A zarr array whose chunks tasks write. With `first_axis_last`, a chunk's bytes have the first
    dimension innermost, and so have the blocks that are written and read here.

    With `digits`, `dtype` is that of `scaled_dtype`, and the array holds values in units of their
    last decimal. Its attributes follow the CF conventions, by which xarray turns them into floats.
    """

    name: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str
    first_axis_last: bool = False
    digits: int | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def fill(self) -> Any:
        if self.digits is not None:
            return np.iinfo(self.dtype).min
        return {"f": np.nan, "i": -1, "u": 0, "b": False}[np.dtype(self.dtype).kind]

    @property
    def compressor(self) -> Blosc:
        return QUICK if self.digits is None else _TIGHT

    @property
    def attributes(self) -> dict[str, Any]:
        if self.digits is None:
            return dict(self.attrs)
        return {**self.attrs, "scale_factor": 1 / 10**self.digits, "_FillValue": self.fill}

    def stored(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values as blocks hold them."""
        if self.digits is None:
            return values.astype(self.dtype, copy=False)
        units: NDArray[np.float64] = np.multiply(values, 10.0**self.digits, dtype=np.float64)
        np.rint(units, out=units)
        np.fmax(units, float(self.fill), out=units)  # NaN becomes the fill value
        return units.astype(self.dtype)

    @property
    def block_shape(self) -> tuple[int, ...]:
        return (*self.chunks[1:], self.chunks[0]) if self.first_axis_last else self.chunks

    def key(self, index: Sequence[int]) -> str:
        return chunk_key(self.name, index)

    def encode(self, block: NDArray[Any]) -> bytes:
        """A block that is short of a whole chunk, as at the array's edge, is padded."""
        if block.shape != self.block_shape:
            padded = np.full(self.block_shape, self.fill, self.dtype)
            padded[tuple(map(slice, block.shape))] = block
            block = padded
        return with_checksum(self.compressor.encode(np.ascontiguousarray(block, self.dtype)))

    def confirm_whole(self, location: Location) -> None:
        """Receipts say that chunks were written, not that they are still there."""
        pattern = re.compile(re.escape(self.name) + r"/c(/\d+)+")
        stored = sum(bool(pattern.fullmatch(key)) for key in location.keys(f"{self.name}/c"))
        if stored != math.prod(_chunk_counts(self.shape, self.chunks)):
            for key in chunk_keys(self.name, self.shape, self.chunks):
                checked(location.get(key), location, key)

    def read(self, location: Location, index: Sequence[int]) -> NDArray[Any]:
        key, block = self.key(index), np.empty(self.block_shape, self.dtype)
        decompress(checked(location.get(key), location, key), block)
        return block


def scaled_dtype(digits: int, largest: float) -> str:
    """The smallest type for values of up to this size. For those with no bound it is int64."""
    fitting = (t for t in ("int8", "int16", "int32") if largest * 10**digits <= np.iinfo(t).max)
    return next(fitting, "int64")


def chunk_key(name: str, index: Sequence[int]) -> str:
    return "/".join([name, "c", *map(str, index)])


def chunk_keys(name: str, shape: Sequence[int], chunks: Sequence[int]) -> Iterator[str]:
    indexes = itertools.product(*map(range, _chunk_counts(shape, chunks)))
    return (chunk_key(name, index) for index in indexes)


def _chunk_counts(shape: Sequence[int], chunks: Sequence[int]) -> list[int]:
    return [-(-length // chunk) for length, chunk in zip(shape, chunks, strict=True)]


def compress(data: NDArray[Any]) -> bytes:
    return bytes(QUICK.encode(data))


def decompress(data: bytes | memoryview, into: NDArray[Any]) -> None:
    QUICK.decode(data, into)


def with_checksum(data: bytes) -> bytes:
    return data + int(google_crc32c.value(data)).to_bytes(CHECKSUM_BYTES, "little")


def checksum_of(data: bytes) -> int:
    return int.from_bytes(data[-CHECKSUM_BYTES:], "little")


def fault_of(data: bytes | None) -> str | None:
    """What is wrong with a stored chunk, if anything."""
    if data is None:
        return "is missing"
    # The CRC-32C of any bytes followed by their own CRC-32C is this constant.
    sound = len(data) > CHECKSUM_BYTES and google_crc32c.value(data) == 0x48674BC7
    return None if sound else "has a wrong checksum"


def checked(data: bytes | None, location: Location, key: str) -> memoryview:
    """The stored bytes without their checksum."""
    if data is None or fault_of(data):
        raise damage(location, key, fault_of(data))
    return memoryview(data)[:-CHECKSUM_BYTES]


def damage(location: Location, key: str, fault: str | None) -> DamagedError:
    return DamagedError(
        f"{location} is damaged: {key} {fault}. "
        "Run `hsim verify --repair` on it, then its job again."
    )


METADATA = "zarr.json"

# A small array that the driver writes whole: its dimensions, its values, and perhaps attributes.
Variable = (
    tuple[tuple[str, ...], NDArray[Any]] | tuple[tuple[str, ...], NDArray[Any], Mapping[str, Any]]
)


def group_document(attributes: Mapping[str, Any], **more: Any) -> bytes:
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes, **more}
    return json.dumps(document, indent=1).encode()


class Draft:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._store = MemoryStore(self._values)
        self._handed_over = {METADATA}
        self.names: list[str] = []

    def declare(self, array: Array) -> None:
        inner = (*range(1, len(array.shape)), 0)
        self._create(
            array.name,
            array.dimensions,
            array.compressor,
            shape=array.shape,
            chunks=array.chunks,
            dtype=array.dtype,
            fill_value=array.fill,
            attributes=array.attributes,
            filters=[TransposeCodec(order=inner)] if array.first_axis_last else [],
        )

    def write(self, name: str, variable: Variable) -> None:
        dimensions, values = variable[0], variable[1]
        is_text = values.dtype.kind in "OUT"
        array = self._create(
            name,
            dimensions,
            QUICK,
            shape=values.shape,
            chunks=tuple(max(length, 1) for length in values.shape),
            dtype=str if is_text else values.dtype,
            attributes=dict(*variable[2:]),
            config={"write_empty_chunks": True},
        )
        array[...] = values.astype(np.dtypes.StringDType()) if is_text else values

    def new_values(self) -> Iterator[tuple[str, bytes]]:
        """What was drafted since the last call, apart from the root."""
        for key in sorted(self._values.keys() - self._handed_over):
            self._handed_over.add(key)
            yield key, self._values[key].to_bytes()

    def consolidated(self) -> Any:
        with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
            zarr.consolidate_metadata(self._store)  # warns that the specification lacks this
        return json.loads(self._values[METADATA].to_bytes())["consolidated_metadata"]

    def _create(
        self, name: str, dimensions: tuple[str, ...], compressor: Blosc, **settings: Any
    ) -> Any:
        self.names.append(name)
        blosc = BloscCodec(
            cname=compressor.cname,
            clevel=compressor.clevel,
            shuffle="shuffle",
            blocksize=compressor.blocksize,
        )
        return zarr.create_array(
            self._store,
            name=name,
            dimension_names=dimensions,
            compressors=[blosc, Crc32cCodec()],
            zarr_format=3,
            **settings,
        )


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
