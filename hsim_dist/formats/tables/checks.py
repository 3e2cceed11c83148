"""Signs that a table was misread, or holds more than data. Each gives a warning.

The thresholds are wide, so that tables of measurements and of raw counts stay quiet.
"""

import re

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.table import Table
from hsim_dist.errors import warn
from hsim_dist.formats.files import Array, listed
from hsim_dist.formats.tables.contents import Contents, variances_of
from hsim_dist.formats.tables.sheet import counts_up
from hsim_dist.formats.tables.sources import NAME_HEADINGS

_BY_SIZE = {"euclidean", "sqeuclidean", "cityblock", "manhattan", "chebyshev"}
# Even a feature that is the same for all leaves changes these distances.
_BY_PROFILE = {"braycurtis", "cosine", "correlation"}
_FEW, _MANY_FEATURES, _SAMPLED_VALUES, _SAMPLED_TRIPLES = 5, 50, 10**6, 2000
_IF_NOT_DATA = "If that is not data, delete it, or leave a column out with `ignore_columns`."

# The words of a heading: GeneID, gene_id, geneId and ID_REF each have two.
_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {
    "id", "ids", "uid", "identifier", "accession", "barcode", "entrez", "entrezgene", "taxid",
    "pmid", "seqn",
}  # fmt: skip
# These say so only as the whole heading: a subject's age is data.
_ID_HEADINGS = NAME_HEADINGS | {"case", "code", "index", "no", "participant", "patient", "subject"}
# These say so only in a first column whose values all differ: SampleNo, Probe, plot_number.
_WEAK_ID_WORDS = {"no", "nr", "num", "number", "code", "key", "probe", "probeset", "spot", "well"}
_POSITION = re.compile(r"chr|chrom|start|end|stop|(gene|effective)?[_ ]?length", re.IGNORECASE)


def check_gaps(contents: Contents) -> None:
    """Name the leaves and the features that are little but gaps. The rows are the leaves."""
    present, source = ~np.isnan(contents.values), contents.source
    if len(empty := np.flatnonzero(~present.any(axis=0))):
        warn(f"{source} has nothing but gaps in {contents.columns.listed(empty)}. {_IF_NOT_DATA}")
    counts = present.sum(axis=1)
    if len(bare := np.flatnonzero((2 * counts <= np.median(counts)) & (counts + 1 < counts.max()))):
        warn(
            f"{source}: the leaves {contents.rows.listed(bare)} are mostly gaps, so their "
            'distances mean little. Delete them, or use `missing="drop"`.'
        )


def check_scales(contents: Contents, distances: set[str]) -> None:
    """Name the few leaves or features that would decide the tree. The rows are the leaves."""
    values, features, source = contents.values, contents.columns, contents.source
    rows, width = values.shape
    sample = np.nan_to_num(values[:: min(values.size // _SAMPLED_VALUES + 1, rows // 20 + 1)])
    if distances & _BY_PROFILE and rows > 2:
        constant = np.flatnonzero((values.min(axis=0) == values.max(axis=0)) & (values[0] != 0))
        if 0 < len(constant) <= _FEW:
            warn(
                f"{source}: all leaves have the same {features.listed(constant)}, which still "
                f"changes {min(distances & _BY_PROFILE)} distances. {_IF_NOT_DATA}"
            )
    if distances & _BY_SIZE and rows >= _FEW:
        centre, pieces = np.median(sample, axis=0), np.array_split(values, rows // len(sample))
        squares = np.concatenate([np.fmax((piece - centre) ** 2, 0).sum(1) for piece in pieces])
        if len(far := _outstanding(squares, 100, min(rows // 20 + 1, _FEW))):
            return warn(
                f"{source}: {contents.rows.listed(far)} is over ten times as far from the middle "
                f"of the data as any other leaf. {_IF_NOT_DATA}"
            )
    if distances & (_BY_SIZE | _BY_PROFILE) and rows > 2:
        # A few features may each have a unit of their own, but many tend to share one.
        factor, most = (100, _FEW) if width >= _MANY_FEATURES else (1000, 1)
        if len(largest := _outstanding(variances_of(values), factor, most)):
            warn(
                f"{source}: most of the distances come from {features.listed(largest)} alone. "
                f"{_IF_NOT_DATA} Otherwise consider `standardize=True`, or logarithms."
            )


def _outstanding(sizes: Floats, factor: float, most: int) -> Integers:
    """Find up to `most` sizes that are `factor` times every other, and most of the total."""
    top = np.argsort(-sizes)[: most + 1]
    steps = (sizes[top[:-1]] > factor * sizes[top[1:]]) & (sizes[top[1:]] > 0)
    found = top[: np.flatnonzero(steps).max(initial=-1) + 1]
    return found if 2 * sizes[found].sum() > sizes.sum() else top[:0]


def check_square(values: Array, source: str) -> None:
    """Warn of a table of data that is a matrix of distances or of similarities."""
    if len(values) != values.shape[1] or len(values) < 3 or values.dtype.kind == "b":
        return
    close = 1e-6 * abs(float(values.max()))
    if not close or not np.ptp(values.diagonal()) <= 1000 * close:
        return
    if all(np.allclose(row[at:], values[at:, at], 0, close) for at, row in enumerate(values)):
        warn(
            f"{source} is square and symmetric, but is clustered as rows of data. If it holds "
            "distances, use `precomputed=True`. Similarities must be turned into distances first."
        )


def check_distances(table: Table, source: str) -> None:
    """Warn of similarities. Of three leaves, two are close and about as far from the third.

    So the middle one of their three distances tends towards the largest, and the middle one of
    their similarities towards the smallest. Similarities are shares or percentages.
    """
    n = table.rows
    a, b, c = np.sort(np.random.default_rng(0).integers(n, size=(3, _SAMPLED_TRIPLES)), axis=0)
    pairs = [(i * (2 * n - i - 3) // 2 - 1 + j) for i, j in ((a, b), (a, c), (b, c))]
    low, middle, high = np.sort(table.values[np.array(pairs)[:, (a < b) & (b < c)]], axis=0)
    if n > 3 and high.max() <= 100 and (middle - low).sum() < 0.2 * (high - low).sum():
        warn(
            f"{source} looks like similarities, which are large for leaves that are alike, but is "
            "read as distances. If so, subtract them from their largest possible value first."
        )


def check_headings(source: str, titles: list[str], values: Floats, are_leaves: bool) -> None:
    """Name the columns of numbers that describe the rows, and are no data."""
    positions = [title for title in titles if are_leaves and _POSITION.fullmatch(title)]
    if len(positions) > 1:
        warn(
            f"{source}: the columns {listed(positions)} seem to describe the rows, but are "
            "clustered as leaves. Leave them out with `ignore_columns`."
        )
    for at, title in enumerate(titles if len(values) > 1 else ()):
        is_suspect = is_called_id(title) or (at == 0 and _could_be_ids(title, values[:, 0]))
        if is_suspect and (values[:, at] % 1 == 0).all():
            return warn(
                f"{source}: the column {title!r} looks like row numbers or ids, but is clustered "
                "as data. If it is not data, give it as `id_column` or in `ignore_columns`."
            )


def is_called_id(title: str) -> bool:
    if title.lower().strip(".# ") in _ID_HEADINGS:
        return True
    # ID1 is a gene, and id_7 a sample.
    has_digits = any(map(str.isdigit, title))
    return not has_digits and any(word.lower() in _ID_WORDS for word in _WORDS.findall(title))


def _could_be_ids(title: str, column: Floats) -> bool:
    if len(np.unique(column)) < len(column):
        return False
    ascends = len(column) > 9 and bool((np.diff(column) > 0).all())
    is_numbering = len(column) > 2 and counts_up(np.sort(column))
    # As in geneid and PATIENTID, but also in lipid: hence only a first column of distinct values.
    words = {word.lower() for word in _WORDS.findall(title)}
    return ascends or is_numbering or title.lower().endswith("id") or bool(words & _WEAK_ID_WORDS)
