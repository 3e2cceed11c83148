"""Tables whose clusters are known, for the benchmarks of stability studies."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

BLOB_ROWS = 150


def labelled_sets(folder):
    """The name, up to 400 rows, and the reference partitions of each set."""
    paths = sorted(folder.rglob("*.data.gz"))
    if not paths:
        raise SystemExit(f"{folder} holds no NAME.data.gz.")
    for path in paths:
        name, data = path.name.removesuffix(".data.gz"), np.loadtxt(path, ndmin=2)
        rows = np.sort(np.random.default_rng(0).permutation(len(data))[:400])
        data = data[rows][:, np.ptp(data[rows], axis=0) > 0]
        if path.parent.name == "uci":
            data = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
        references = [
            np.loadtxt(each, int)[rows] for each in path.parent.glob(f"{name}.labels*.gz")
        ]
        yield f"{path.parent.name}/{name}", data, references


def real_tables(folder):
    """The name, the rows and the numbered classes of each table."""
    for path in sorted(folder.rglob("*.npz")):
        table = np.load(path)
        yield path.stem, table["X"].astype(float), np.unique(table["y"], return_inverse=True)[1]


def blobs(separation, outliers, random, columns):
    """2 to 6 unit Gaussians of unequal sizes, whose closest centres are `separation` apart."""
    count = int(random.integers(2, 7))
    while True:
        centres = random.normal(size=(count, columns))
        apart = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(count, 1)]
        if apart.max() < 3 * apart.min():
            break
    centres *= separation / apart.min()
    weights = random.uniform(1, 2, count)
    data = centres[random.choice(count, BLOB_ROWS, p=weights / weights.sum())]
    data += random.normal(size=data.shape)
    reach = np.linalg.norm(data - data.mean(axis=0), axis=1).max()
    directions = random.normal(size=(outliers, columns))
    far = data.mean(axis=0) + 4 * reach * directions / np.linalg.norm(directions, axis=1)[:, None]
    return np.vstack([data, far]), count


def blobs_in_line(random, columns):
    """Noise with their covariance is long and thin, which makes it stable itself."""
    count = int(random.integers(2, 5))
    data = random.normal(size=(BLOB_ROWS, columns))
    data[:, 0] += 20 * (np.arange(BLOB_ROWS) % count)
    return data, count


def mixed(random, values):
    """Each column becomes a random blend of all, with the same spread."""
    blend = random.normal(size=(values.shape[1],) * 2)
    return values @ (blend / np.linalg.norm(blend, axis=0))


def correlated(random, shape):
    return mixed(random, random.normal(size=shape))


def heavy_tailed(random, shape):
    return correlated(random, shape) / np.sqrt(random.chisquare(3, (shape[0], 1)))


def correlated_ratings(random, shape):
    return np.clip(
        np.round(3 + random.normal(size=(shape[0], 1)) + random.normal(size=shape)), 1, 5
    )


def yes_or_no(random, groups, rows=BLOB_ROWS):
    """30 answers, of which each group leans to yes on its own third."""
    leans = np.arange(rows)[:, None] % groups == np.arange(30) % 3
    return random.random(leans.shape) < np.where(leans, 0.85, 0.15)


def survey(random, groups):
    """Numbers with gaps and two categories, all of which follow the groups."""
    group = np.arange(BLOB_ROWS) % groups
    numbers = np.exp((random.normal(size=(BLOB_ROWS, 3)) + 5 * np.eye(3)[group]) / 4)
    frame = pd.DataFrame(np.where(random.random(numbers.shape) < 0.05, np.nan, numbers))
    for name in ("first", "second"):
        codes = np.where(random.random(BLOB_ROWS) < 0.9, group, random.integers(3, size=BLOB_ROWS))
        frame[name] = np.array(list("abc"))[codes]
    return frame


def shifted(rows, columns, draw, distance, random, groups):
    """Noise whose groups are moved `distance` of its standard deviations from the origin."""
    data = getattr(random, draw)(size=(rows, columns))
    directions = np.linalg.qr(random.normal(size=(columns, 3))).Q.T
    return data + distance * data.std() * directions[np.arange(rows) % groups]


def one_factor(random, groups):
    """Correlation turns a strong factor into two poles. The groups differ in other directions."""
    factor = 2 * random.normal(size=(60, 1)) * random.normal(size=300)
    return factor + shifted(60, 300, "normal", 60 * (groups > 1), random, groups)


def sparse_shares(columns, random, groups):
    """Most of a row lies in a few columns. Each of several groups has more in its own third."""
    is_own = np.arange(BLOB_ROWS)[:, None] % groups == np.arange(columns) % 3
    amounts = random.gamma(0.1 + 2 * is_own * (groups > 1))
    return amounts / amounts.sum(axis=1, keepdims=True)


def as_distances(make, distance, random, groups):
    return squareform(pdist(make(random, groups), distance))


BLOBS = {
    "blobs 10 apart": partial(blobs, 10, 0),
    "blobs 6 apart": partial(blobs, 6, 0),
    "blobs 4 apart": partial(blobs, 4, 0),
    "blobs 20 apart, in a line": blobs_in_line,
    "blobs 10 apart, 1 far outlier": partial(blobs, 10, 1),
    "blobs 10 apart, 3 far outliers": partial(blobs, 10, 3),
}
NOISE = {
    "Gaussian": lambda random, shape: random.normal(size=shape),
    "correlated Gaussian": correlated,
    "uniform": lambda random, shape: random.random(shape),
    "lognormal": lambda random, shape: random.lognormal(size=shape),
    "correlated lognormal": lambda random, shape: np.exp(correlated(random, shape)),
    "Student's t, 3 degrees": lambda random, shape: random.standard_t(3, shape),
    "exponential": lambda random, shape: random.exponential(size=shape),
    "Poisson counts": lambda random, shape: random.poisson(3, shape) * 1.0,
    "five-point ratings": lambda random, shape: random.integers(1, 6, shape) * 1.0,
    "correlated ratings": correlated_ratings,
    "blended uniform": lambda random, shape: mixed(random, random.random(shape)),
    "blended exponential": lambda random, shape: mixed(random, random.exponential(size=shape)),
    "multivariate t": heavy_tailed,
    "proportions": lambda random, shape: random.dirichlet(np.ones(shape[1] + 1), shape[0]),
}
_GAUSSIAN, _SKEWED = (partial(shifted, BLOB_ROWS, 5, draw, 5) for draw in ("normal", "lognormal"))
_PRECOMPUTED = {"precomputed": True}
# Each is made with one group or with three, and studied with these options.
OTHER_TABLES = {
    "yes or no, hamming": (yes_or_no, {"distance": "hamming"}),
    "yes or no, jaccard": (yes_or_no, {"distance": "jaccard"}),
    "mixed with gaps, gower": (survey, {"distance": "gower", "missing": "pairwise"}),
    "precomputed, Gaussian": (partial(as_distances, _GAUSSIAN, "euclidean"), _PRECOMPUTED),
    "precomputed, lognormal": (partial(as_distances, _SKEWED, "cityblock"), _PRECOMPUTED),
    "precomputed, yes or no": (partial(as_distances, yes_or_no, "jaccard"), _PRECOMPUTED),
    "40 rows by 1,000": (partial(shifted, 40, 1000, "normal", 12), {}),
    "15 rows by 3": (partial(shifted, 15, 3, "normal", 10), {}),
    "18 rows by 500": (partial(shifted, 18, 500, "normal", 25), {}),
    "yes or no, gower": (yes_or_no, {"distance": "gower"}),
    "one strong factor, correlation": (one_factor, {"distance": "correlation"}),
    "sparse proportions, 30 columns": (partial(sparse_shares, 30), {}),
}
