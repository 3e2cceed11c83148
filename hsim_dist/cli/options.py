"""The options of the verbs that have no Python function."""

from typing import Annotated

from pydantic import Field

from hsim_dist.options import Options


class VerifyOptions(Options):
    repair: bool = False
    """Restore a lost root, and mark what is damaged so that the store's job redoes only that."""


class InfoOptions(Options):
    as_json: Annotated[bool, Field(alias="json")] = False
    """Print JSON."""


class SummarizeOptions(Options):
    as_json: Annotated[bool, Field(alias="json")] = False
    """Print one line of JSON for each result, with its findings and its main numbers."""
    check: bool = False
    """Exit with code 3 if the newest tree has changed, or if runs do not agree."""
