"""What a task, or the driver, may do to the store of the job that it works for."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from hsim_dist.errors import JobError
from hsim_dist.store.chunks import Array, checksum_of
from hsim_dist.store.claim import Claim
from hsim_dist.store.metadata import METADATA, group_document
from hsim_dist.store.records import (
    RECEIPTS,
    WORK,
    Record,
    encode_record,
    read_record,
    receipt_key,
)
from hsim_dist.store.root import Root, find_root

SHARED = f"{WORK}/shared"
TREE_DIGESTS = f"{WORK}/trees"

# The latest run's shared record, so that a worker reads it once.
_shared: dict[str, Record] = {}


class Workspace:
    def __init__(self, claim: Claim) -> None:
        self.claim, self.location = claim, claim.location
        self._written: dict[str, int] = {}

    def write(self, array: Array, index: Sequence[int], block: NDArray[Any]) -> None:
        """Write one whole chunk. A task may run twice, and must then write the same bytes."""
        data = array.encode(block)
        self.claim.put(array.key(index), data)
        self._written[array.key(index)] = checksum_of(data)

    def write_receipt(self, task: str, result: Record) -> None:
        """Declare the task done. The receipt lists its chunks, so damage can be traced to it."""
        self.claim.put(
            receipt_key(task), encode_record({"chunks": self._written, "result": result})
        )

    def result_of(self, task: str) -> Record:
        result: Record = read_record(self.location, receipt_key(task))["result"]
        return result

    def share(self, record: Record) -> None:
        """Leave what every task needs in the store, so that it does not travel with each."""
        self.claim.put(SHARED, encode_record(record))

    @property
    def shared(self) -> Record:
        """Tasks must not change its arrays."""
        if (record := _shared.get(self.claim.token)) is None:
            record = read_record(self.location, SHARED)
            _shared.clear()
            _shared[self.claim.token] = record
        return record

    def write_root(self, root: Root, **more: Any) -> None:
        self.claim.confirm()
        self.claim.put(METADATA, group_document(root, **more))

    def confirm_unchanged(self, root: Root | None) -> None:
        """A plan is made before the store is claimed, and holds only if nobody wrote in between."""
        if find_root(self.location) != root:
            raise JobError(f"Another run changed {self.location} just now. Run the command again.")

    def clear(self) -> None:
        """Remove what this product wrote here, and nothing that a user put beside it."""
        if root := find_root(self.location):
            # From here on it can be neither read nor resumed, even if this run is killed.
            self.write_root({**root, "complete": False, "cleared": True, "tasks": 0})
            for name in root["arrays"]:
                if name.isidentifier():
                    self.claim.delete_tree(name)
        self.forget_receipts()

    def forget_receipts(self) -> None:
        self.claim.delete_tree(RECEIPTS)
        self.location.delete(TREE_DIGESTS)

    def tidy(self, spare_receipts: Iterable[str]) -> None:
        """After the last task: drop an earlier, smaller plan's receipts and the shared record."""
        self.claim.confirm()
        for task in spare_receipts:
            self.location.delete(receipt_key(task))
        self.location.delete(SHARED)
        _shared.pop(self.claim.token, None)
