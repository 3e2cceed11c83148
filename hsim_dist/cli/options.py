"""The options of the verbs that have no Python function."""

from typing import Annotated

from pydantic import Field

from hsim_dist.options import Options


class VerifyOptions(Options):
    repair: bool = False
    """Mark what is damaged, so that the store's job redoes only that."""


class InfoOptions(Options):
    as_json: Annotated[bool, Field(alias="json")] = False
    """Print JSON."""
