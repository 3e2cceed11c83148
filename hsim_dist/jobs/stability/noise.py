"""Noise: tables like the data that are one connected, unimodal cloud.

There are two kinds, since each is unfair to some noise that the other is fair to.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import squareform
from scipy.special import ndtr, ndtri

from hsim_dist.arrays import Flags, Floats
from hsim_dist.clustering.distances import distances_of
from hsim_dist.clustering.table import Draw, Table

# Fewer axes than the table has make noise easier to cut, which errs on the side of no clusters.
_MOST_AXES = 256
_MOST_WILD_ROWS = 4
# The totals of rounded shares vary by less than this part of their columns' variance.
_SAME_TOTAL = 0.001
_OF_CODES = ("hamming", "jaccard")
_UNDEFINED_IF_CONSTANT, _UNDEFINED_IF_ZERO = ("correlation", "spearman"), ("cosine", "braycurtis")


class AxisNoise:
    """Rows spread evenly through a box, as widely along each principal axis as the table's rows.

    Of all unimodal clouds, an even one is the easiest to cut. It needs only the distances.
    """

    distance = "euclidean"

    def __init__(self, distances: Floats, rows: int) -> None:
        """Prepare noise of `rows` rows, which may be more than the distances are of."""
        unit = distances.max() or 1.0
        products = _centred_products(squareform((distances / unit) ** 2))
        if (is_wild := _wild_rows(products.diagonal())).any():
            products = _centred_products(-2 * products[np.ix_(~is_wild, ~is_wild)])
        squares: Floats = np.linalg.eigvalsh(products)[::-1].astype(float)
        squares = squares[: min(_real_axes(squares), _MOST_AXES)]
        self._rows, self._spreads = rows, unit * np.sqrt(squares * rows / len(products))

    def draw(self, random: np.random.Generator) -> Table:
        even = random.random((self._rows, len(self._spreads)))
        return Table(_orthonormal(even) * self._spreads, self._rows)


class ColumnNoise:
    """A Gaussian copula, as in UNPaC.

    Each column keeps its skew, tails and steps but is made unimodal, and the columns keep the
    correlations of their normal scores. Rows that are shares of one total still add up to it.
    """

    def __init__(self, table: Table, distance: str) -> None:
        self._table, self.distance = table, distance
        scores = np.zeros((table.columns, table.rows))
        self._quantiles, self._slopes = np.zeros((2, table.columns, table.rows))
        self._present = np.ones(table.columns, np.int64)
        kinds = table.kinds or ("number",) * table.columns
        for at, column in enumerate(table.values.T):
            if (is_present := ~np.isnan(column)).any():
                is_measured = kinds[at] == "number" and distance not in _OF_CODES
                scores[at, is_present] = self._fit_column(at, column[is_present], is_measured)
        _, lengths, axes = np.linalg.svd(scores.T, full_matrices=False)
        # The signs are LAPACK's choice, and must not be the machine's.
        signs = np.sign(axes @ np.sqrt(np.arange(1, table.columns + 1)))
        self._factor = ((signs * lengths)[:, None] * axes)[: table.rows - 1]
        totals = table.values.sum(axis=1)
        is_closed = (
            table.values.min() >= 0 and totals.var() < _SAME_TOTAL * table.values.var(0).sum()
        )
        self._total = totals.mean() if is_closed and distance not in _OF_CODES else None

    def draw(self, random: np.random.Generator) -> Table:
        table, column = self._table, np.arange(self._table.columns)
        gaussian = random.standard_normal((table.rows, len(self._factor)))
        position = ndtr(_orthonormal(gaussian) @ self._factor) * self._present
        rank = np.minimum(position.astype(np.int64), self._present - 1)
        values = self._quantiles[column, rank] + self._slopes[column, rank] * (position - rank)
        if self._total:
            totals = values.sum(axis=1, keepdims=True)
            values = np.divide(values * self._total, totals, table.values.copy(), where=totals > 0)
        if (is_undefined := self._without_distances(values)) is None:
            values[np.isnan(table.values)] = np.nan
        else:
            values[is_undefined] = table.values[is_undefined]
        return replace(table, values=np.ascontiguousarray(values))

    def _fit_column(self, at: int, column: Floats, is_measured: bool) -> Floats:
        """Keep the column's quantiles, and return its normal scores with a variance of 1."""
        values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        size, slopes = len(column), np.zeros(len(values))
        if is_measured and len(values) > 2:
            values = _unimodal(values, counts.astype(np.float64))
            slopes[:-1] = np.diff(values) * ((counts[:-1] == 1) & (counts[1:] == 1))
        self._present[at] = size
        self._quantiles[at, :size] = values.repeat(counts)
        self._slopes[at, :size] = slopes.repeat(counts)
        scores: Floats = ndtri((counts.cumsum() - (counts - 1) / 2) / (size + 1))[which]
        scores -= scores.mean()
        return scores * np.sqrt(self._table.rows / (scores @ scores or 1))

    def _without_distances(self, values: Floats) -> Flags | None:
        """Mark the rows that the distance is undefined for, or return None if no row can be."""
        is_all_logical = set(self._table.kinds) == {"logical"}
        if self.distance in _UNDEFINED_IF_CONSTANT:
            return np.asarray(np.ptp(values, axis=1) == 0)
        if self.distance in _UNDEFINED_IF_ZERO or is_all_logical:
            return np.asarray(~values.any(axis=1))
        return None


def principal_components(distances: Floats) -> Floats:
    """Return the rows' coordinates along their real principal axes, the longest first."""
    products = _centred_products(squareform((distances / (distances.max() or 1.0)) ** 2))
    squares, axes = (each[..., ::-1] for each in np.linalg.eigh(products))
    count = _real_axes(squares)
    # The signs are LAPACK's choice, and must not be the machine's.
    signs = np.sign(np.sqrt(np.arange(1, len(axes) + 1)) @ axes[:, :count])
    components: Floats = axes[:, :count] * signs * np.sqrt(squares[:count].clip(0))
    return components


def _real_axes(squares: Floats) -> int:
    """Count axes, given their squares. One that is no longer than a negative one is an artefact."""
    return max(int(np.count_nonzero(squares > max(-squares[-1], 1e-9 * squares[0]))), 1)


def _centred_products(squares: Floats) -> Floats:
    """Turn squared distances into the rows' products about their mean (Torgerson's scaling)."""
    products: Floats = -0.5 * (squares - squares.mean(axis=0))
    products -= products.mean(axis=1, keepdims=True)
    return products


def _wild_rows(squares: Floats) -> Flags:
    """Mark the few rows that each lie further out than all the rest, as a typing error does.

    Such a row would be the noise's long axis, and long noise is easy to cut, which hides clusters.
    """
    descending = np.sort(squares)[::-1]
    rests = descending[::-1].cumsum()[::-1][1:]
    counts = np.flatnonzero((descending[:-1] > rests)[: min(_MOST_WILD_ROWS, len(squares) // 5)])
    return squares >= (descending[counts[-1]] if len(counts) else np.inf)


def _orthonormal(values: Floats) -> Floats:
    """Make centred unit columns at right angles, so that noise has just the spread it is given.

    Drawing it afresh would stretch the noise of a wide table by chance, and hide real clusters.
    """
    columns: Floats = np.linalg.qr(values - values.mean(axis=0)).Q
    return columns


def _unimodal(values: Floats, counts: Floats) -> Floats:
    """Move distinct values so that their density rises to the densest quarter and then falls."""
    masses, reached = (counts[:-1] + counts[1:]) / 2, counts.cumsum()
    every = values.repeat(counts.astype(np.int64))
    quarter = max(len(every) // 4, 2)
    middle = np.argmin(every[quarter:] - every[:-quarter]) + quarter // 2
    mode = np.clip(np.searchsorted(reached, middle, side="right"), 1, len(masses) - 1)
    spacings = np.diff(values) / masses
    before = isotonic_regression(spacings[:mode], weights=masses[:mode], increasing=False).x
    after = isotonic_regression(spacings[mode:], weights=masses[mode:]).x
    moved: Floats = values[0] + np.cumsum([0, *np.concatenate([before, after]) * masses])
    return moved


def all_distances(table: Table, distance: str, who: str = "The table") -> Floats:
    if table.precomputed:
        return table.values
    return distances_of(table, Draw(np.arange(table.rows), None, 0), distance, who)
