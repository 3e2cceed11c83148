"""One writer at a time.

A claim is a numbered record that its holder renews. The highest number owns the store. Every write
goes through the claim, and fails once the claim has been given up or taken over, so workers that
outlive their run cannot touch a later one.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from hsim_dist.errors import GO_ON, HsimError, JobError
from hsim_dist.store.chunks import WORK, encode_json, group_document
from hsim_dist.store.location import METADATA, Folder, Location

CLAIMS, STAGING = f"{WORK}/claims", f"{WORK}/staging"
RENEW_SECONDS = 2.0
LAPSE_SECONDS = 20.0

_held_here: set[str] = set()


@dataclass(frozen=True)
class Claim:
    """The right to write to a store; tasks carry it to their workers."""

    location: Location
    number: int
    token: str

    def put(self, key: str, data: bytes, durable: bool = False) -> None:
        """Replace a file atomically, unless the claim has been lost."""
        # In a folder the fence is exact: a write is a rename out of this run's staging folder,
        # which the next run removes first. Elsewhere it is a check just before the write.
        if not isinstance(self.location, Folder):
            self.confirm()
        try:
            with _writing_to(self.location):
                self.location.put(key, data, f"{STAGING}/{self.token}", durable)
        except JobError:
            self.confirm()
            raise

    def flush(self, keys: Iterable[str]) -> None:
        """Make these files or folders outlast a power cut."""
        with _writing_to(self.location):
            self.location.flush(keys)

    def delete_tree(self, prefix: str) -> None:
        """Delete everything below a prefix, unless the claim has been lost."""
        self.confirm()
        self.location.delete_tree(prefix)

    def confirm(self) -> None:
        """Raise an error if the claim has been given up or taken over."""
        number, holder = _latest(self.location)
        if number != self.number or holder.get("token") != self.token or holder.get("released"):
            raise JobError(f"This run no longer holds {self.location}: another took it over.")


@contextmanager
def _writing_to(location: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"Cannot write to {location}: {error.strerror or error}. {GO_ON}") from error


@contextmanager
def claimed(location: Location) -> Iterator[Claim]:
    """Hold the store, or raise an error if another run does."""
    number, holder = _latest(location)
    if number and _is_alive(location, number, holder):
        raise _busy(location, holder)
    claim = Claim(location, number + 1, uuid.uuid4().hex)
    with _writing_to(location):
        if isinstance(location, Folder):
            location.path.mkdir(parents=True, exist_ok=True)
        store = {"store": str(location), "identity": location.identity()}
    record = {"token": claim.token, **_this_process(), **store, "renewed": time.time()}
    stop = threading.Event()
    renewer = threading.Thread(target=_keep_renewing, args=(claim, record, stop), daemon=True)
    _held_here.add(claim.token)
    try:
        _take(claim, record)
        renewer.start()
        yield claim
    finally:
        stop.set()
        if renewer.is_alive():
            renewer.join(RENEW_SECONDS)
        _held_here.discard(claim.token)
        with suppress(HsimError, OSError):
            claim.put(f"{CLAIMS}/{claim.number}", encode_json({**record, "released": True}))
        with suppress(HsimError, OSError):
            _remove_staging(location, claim.token)


def is_running(location: Location) -> bool:
    """Tell at once whether a run holds the store. Unlike `claimed`, this trusts others' clocks."""
    _, holder = _latest(location)
    known = _is_known_alive(location, holder)
    return time.time() - holder.get("renewed", 0) < LAPSE_SECONDS if known is None else known


def was_left_by_a_run(location: Location) -> bool:
    """Tell whether the last run to write here was killed, or is still going."""
    number, holder = _latest(location)
    return bool(number) and not holder.get("released")


def _take(claim: Claim, record: dict[str, Any]) -> None:
    location = claim.location
    with _writing_to(location):
        if not location.put_new(f"{CLAIMS}/{claim.number}", encode_json(record)):
            raise _busy(location, _latest(location)[1])
        claim.confirm()  # A process that stalled may have taken a number that is long outdated.
        if isinstance(location, Folder):
            for token in location.children(STAGING):
                _remove_staging(location, token)
            (location.path / STAGING / claim.token).mkdir(parents=True)
        with suppress(JobError):  # Old claims do no harm where they cannot be deleted.
            for number in _numbers(location):
                if number < claim.number:
                    location.delete(f"{CLAIMS}/{number}")
    claim.put(f"{WORK}/{METADATA}", group_document({}))  # Or zarr warns of a stray folder.


def _remove_staging(location: Location, token: str) -> None:
    if isinstance(location, Folder):
        with suppress(FileNotFoundError):
            (location.path / STAGING / token).rename(location.path / STAGING / f"{token}-")
        location.delete_tree(f"{STAGING}/{token}-")


def _keep_renewing(claim: Claim, record: dict[str, Any], stop: threading.Event) -> None:
    while not stop.wait(RENEW_SECONDS):
        with suppress(HsimError, OSError):  # The job's own next write reports the fault.
            claim.put(f"{CLAIMS}/{claim.number}", encode_json({**record, "renewed": time.time()}))


def _is_alive(location: Location, number: int, holder: dict[str, Any]) -> bool:
    if (known := _is_known_alive(location, holder)) is not None:
        return known
    # An empty claim is being written this moment, or its writer died or found the disk full.
    deadline = time.monotonic() + (LAPSE_SECONDS if holder else RENEW_SECONDS)
    while time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 4)
        if (now := _latest(location)) != (number, holder):
            return now[0] != number or not now[1].get("released")
    return False


def _is_known_alive(location: Location, holder: dict[str, Any]) -> bool | None:
    """Tell whether the holder lives, or give None where only its renewals can tell."""
    if holder.get("released"):
        return False
    if holder.get("machine") != _this_process()["machine"]:
        return None
    if location.identity() != holder["identity"]:
        return False  # The claim came along with a copy of the store.
    is_alive = _is_process_alive(holder)
    might_be_a_copy = not location.identity() and str(location) != holder["store"]
    return None if is_alive and might_be_a_copy else is_alive


def _is_process_alive(holder: dict[str, Any]) -> bool | None:
    if holder["pid"] == os.getpid():
        return holder["token"] in _held_here
    try:
        process = psutil.Process(holder["pid"])
        return bool(process.status() != "zombie" and abs(_age(process) - holder["age"]) < 2)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


def _this_process() -> dict[str, Any]:
    # Containers can share a host name, and on two machines even the number of their namespace.
    boot, namespace = "", 0
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    host = socket.gethostname()
    return {
        "host": host,
        "machine": f"{host}/{boot}/{namespace}",
        "pid": os.getpid(),
        "age": _age(psutil.Process()),
    }


def _age(process: psutil.Process) -> float:
    """Count the seconds from boot to a process's start, which tell it from others with its id."""
    return float(process.create_time() - psutil.boot_time())


def _numbers(location: Location) -> list[int]:
    return [int(name) for name in location.children(CLAIMS) if name.isdigit()]


def _latest(location: Location) -> tuple[int, dict[str, Any]]:
    number = max(_numbers(location), default=0)
    with suppress(ValueError):
        return number, json.loads(location.get(f"{CLAIMS}/{number}") or b"{}")
    return number, {}


def _busy(location: Location, holder: dict[str, Any]) -> JobError:
    who = f" (process {holder['pid']} on {holder['host']})" if holder else ""
    return JobError(f"Another run{who} is writing to {location}. Wait for it, or stop it.")
