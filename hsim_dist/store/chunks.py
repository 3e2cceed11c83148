"""What a store's files hold: checksummed zarr chunks, their metadata, and a job's records.

Chunks are encoded here and not by zarr, which saves its copies and a millisecond under the GIL for
each. Any zarr reader opens the outcome.
"""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import msgpack
import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import NDArray

from hsim_dist.errors import DamagedError, readable
from hsim_dist.store.location import Location

# The sub-group that holds the jobs' bookkeeping.
WORK = "_hsim"
CHECKSUM_BYTES = 4
TEXT = "object"
FOREIGN = "is not what its task wrote"
CHANGED = "is missing or changed"
REPAIR = "Run verify on it with `repair=True`"

# The last bytes of a float are noise, on which a stronger compressor gains little. Rounded scores
# have none, and zstd makes them up to two fifths smaller than lz4 does.
_QUICK = Blosc("lz4", 3, Blosc.SHUFFLE)
_TIGHT = Blosc("zstd", 1, Blosc.SHUFFLE, blocksize=2**20)
# Blosc takes 2 GB at the most.
_PIECE_BYTES = 2**28

# A small array that the driver writes whole: its dimensions, its values, and perhaps attributes.
Variable = (
    tuple[tuple[str, ...], NDArray[Any]] | tuple[tuple[str, ...], NDArray[Any], Mapping[str, Any]]
)
# Plain values, lists, dictionaries and arrays, as tasks pass them on.
Record = dict[str, Any]
# This holds the checksum of the file under each key.
Checksums = dict[str, int]


class DamagedFileError(DamagedError):
    """One file of a store is missing or wrong. The arguments are the store, the key and how."""

    def __str__(self) -> str:
        location, key, fault = self.args
        return readable(f"{location} is damaged: {key} {fault}. {REPAIR}, then its job again.")


@dataclass(frozen=True)
class Array:
    """A zarr array whose chunks are written and read whole.

    With `first_axis_last`, a chunk's bytes have the first dimension innermost, and so have the
    blocks that are written and read here.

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
        """The value of the cells that no chunk has filled."""
        if self.digits is not None:
            return np.iinfo(self.dtype).min
        return {"f": np.nan, "i": -1, "u": 0, "b": False, "O": ""}[np.dtype(self.dtype).kind]

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape of a whole chunk as it is written and read."""
        return (*self.chunks[1:], self.chunks[0]) if self.first_axis_last else self.chunks

    def stored(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert values to what blocks hold."""
        if self.digits is None:
            return values.astype(self.dtype, copy=False)
        units: NDArray[np.float64] = np.multiply(values, 10.0**self.digits, dtype=np.float64)
        np.rint(units, out=units)
        np.fmax(units, float(self.fill), out=units)  # NaN becomes the fill value.
        return units.astype(self.dtype)

    def unscaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Convert what blocks hold to values, as xarray does."""
        if self.digits is None:
            return stored
        values: NDArray[np.float64] = stored * (1 / 10**self.digits)
        values[stored == self.fill] = np.nan
        return values

    def key(self, index: Sequence[int]) -> str:
        """Name the file of a chunk."""
        return "/".join([self.name, "c", *map(str, index)])

    def chunk_keys(self) -> Iterator[str]:
        """Name the files of all the chunks."""
        counts = (
            -(-length // chunk) for length, chunk in zip(self.shape, self.chunks, strict=True)
        )
        return map(self.key, itertools.product(*map(range, counts)))

    def padded(self, block: NDArray[Any]) -> NDArray[Any]:
        """Fill up a block that is short of a whole chunk, as at the array's edge."""
        if block.shape == self.block_shape:
            return block
        whole = np.full(self.block_shape, self.fill, self.dtype)
        whole[tuple(map(slice, block.shape))] = block
        return whole

    def encode(self, block: NDArray[Any]) -> bytes:
        """Compress a block, and add its checksum."""
        values = np.ascontiguousarray(self.padded(block), self.dtype)
        data = VLenUTF8().encode(values) if self.dtype == TEXT else values
        return with_checksum(self._compressor.encode(data))

    def read(self, location: Location, index: Sequence[int]) -> NDArray[Any]:
        """Read and check one chunk."""
        block = np.empty(self.block_shape, self.dtype)
        _QUICK.decode(read_checked(location, self.key(index)), block)
        return block

    def confirm_whole(self, location: Location) -> set[str]:
        """Confirm that all the chunks are there, and give those that lie beyond the shape."""
        expected, present = set(self.chunk_keys()), set(location.keys(self.name))
        for key in sorted(expected - present):
            read_checked(location, key)
        return {key for key in present - expected if key.startswith(f"{self.name}/c/")}

    def metadata(self) -> dict[str, Any]:
        """Describe the array as zarr's format 3 specifies."""
        compressor, is_text, attributes = self._compressor, self.dtype == TEXT, dict(self.attrs)
        if self.digits is not None:
            attributes |= {"scale_factor": 1 / 10**self.digits, "_FillValue": self.fill}
        blosc = _named(
            "blosc",
            typesize=1 if is_text else np.dtype(self.dtype).itemsize,
            cname=compressor.cname,
            clevel=compressor.clevel,
            shuffle="shuffle",
            blocksize=compressor.blocksize,
        )
        transpose = _named("transpose", order=[*range(1, len(self.shape)), 0])
        serializer = _named("vlen-utf8") if is_text else _named("bytes", endian="little")
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": "string" if is_text else np.dtype(self.dtype).name,
            "chunk_grid": _named("regular", chunk_shape=list(self.chunks)),
            "chunk_key_encoding": _named("default", separator="/"),
            "fill_value": "NaN" if np.dtype(self.dtype).kind == "f" else self.fill,
            "codecs": [*[transpose] * self.first_axis_last, serializer, blosc, {"name": "crc32c"}],
            "dimension_names": list(self.dimensions),
            "attributes": attributes,
        }

    @property
    def _compressor(self) -> Blosc:
        return _QUICK if self.digits is None else _TIGHT


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def array_of(name: str, variable: Variable) -> tuple[Array, NDArray[Any]]:
    """Give the array of one chunk that holds a variable, and its values."""
    dimensions, values = variable[0], np.asarray(variable[1])
    dtype = TEXT if values.dtype.kind in "OUT" else values.dtype.name
    chunks = tuple(max(length, 1) for length in values.shape)
    array = Array(name, dimensions, values.shape, chunks, dtype, attrs=dict(*variable[2:]))
    return array, values.astype(dtype, copy=False)


def scaled_dtype(digits: int, largest: float) -> str:
    """Choose the smallest type for values of up to this size, or int64 where there is no bound."""
    fitting = (t for t in ("int8", "int16", "int32") if largest * 10**digits <= np.iinfo(t).max)
    return next(fitting, "int64")


def encode_json(document: Any) -> bytes:
    """Encode metadata, in which NumPy's scalars count as Python's."""
    return json.dumps(document, default=lambda scalar: scalar.item()).encode()


def json_values(document: Mapping[str, Any]) -> dict[str, Any]:
    """Give metadata as they would be read back."""
    return dict(json.loads(encode_json(document)))


def group_document(attributes: Mapping[str, Any], **more: Any) -> bytes:
    """Describe a zarr group."""
    return encode_json({"zarr_format": 3, "node_type": "group", "attributes": attributes, **more})


def grid_of(metadata: Mapping[str, Any]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Give the shape and the chunks that an array's metadata state."""
    return tuple(metadata["shape"]), tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])


def crc(data: bytes) -> int:
    """Compute the CRC-32C of some bytes."""
    return int(google_crc32c.value(data))


def with_checksum(data: bytes) -> bytes:
    """Append the checksum, as zarr's codec crc32c does."""
    return data + crc(data).to_bytes(CHECKSUM_BYTES, "little")


def checksum_of(data: bytes) -> int:
    """Give the checksum with which a file ends."""
    return int.from_bytes(data[-CHECKSUM_BYTES:], "little")


def fault_of(data: bytes | None, expected: int | None = None) -> str | None:
    """Say what is wrong with a file that should end in its checksum, and perhaps in a known one."""
    if data is None:
        return "is missing"
    # The CRC-32C of any bytes followed by their own CRC-32C is this constant.
    if len(data) <= CHECKSUM_BYTES or crc(data) != 0x48674BC7:
        return "has a wrong checksum"
    return None if expected in (None, checksum_of(data)) else FOREIGN


def checksum_of_metadata(array: dict[str, Any]) -> int:
    """Compute the checksum of what decides an array's values. Users may edit the rest."""
    deciding = [array.get(key) for key in ("shape", "data_type", "chunk_grid", "codecs")]
    scaling = [array.get("attributes", {}).get(key) for key in ("scale_factor", "add_offset")]
    return crc(json.dumps([deciding, scaling], sort_keys=True).encode())


def read_checked(location: Location, key: str) -> memoryview:
    """Read a file without its checksum, and raise an error unless that is right."""
    data = location.get(key)
    if data is None or fault_of(data):
        raise DamagedFileError(str(location), key, fault_of(data))
    return memoryview(data)[:-CHECKSUM_BYTES]


def encode_record(record: Record) -> bytes:
    """Pack a record, with its arrays compressed, and add its checksum."""
    return with_checksum(msgpack.packb(record, default=_pack_array))


def read_record(location: Location, key: str, with_arrays: bool = True) -> Record:
    """Read and check a record. Without `with_arrays`, its arrays stay compressed."""
    hook = _unpack_array if with_arrays else None
    record: Record = msgpack.unpackb(read_checked(location, key), object_hook=hook)
    return record


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    flat, step = np.ascontiguousarray(value).reshape(-1), _PIECE_BYTES // value.itemsize
    pieces = [_QUICK.encode(flat[start : start + step]) for start in range(0, len(flat), step)]
    return {"array": pieces, "dtype": value.dtype.str, "shape": value.shape}


def _unpack_array(fields: Record) -> Any:
    if "array" not in fields:
        return fields
    array = np.empty(fields["shape"], fields["dtype"])
    flat, step = array.reshape(-1), _PIECE_BYTES // array.itemsize
    for number, piece in enumerate(fields["array"]):
        _QUICK.decode(piece, flat[number * step : (number + 1) * step])
    return array
