"""Zarr metadata and small arrays, drafted in memory by zarr and then copied to the store."""

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, Crc32cCodec, TransposeCodec
from zarr.errors import ZarrUserWarning
from zarr.storage import MemoryStore

from hsim_dist.store.chunks import QUICK, Array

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
