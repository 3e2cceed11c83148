"""How the clusters compare with known classes, in words."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.view import closest_first
from hsim_dist.arrays import Integers
from hsim_dist.report.wording import listed, number, printable

_MOST_CLUSTERS, _MOST_CLASSES = 6, 4


def class_sentences(summary: xr.Dataset) -> Iterator[str]:
    if "class_count" in summary:
        counts, labels = summary["class_count"].values, summary["known_class"].values.tolist()
        largest = np.sort(closest_first(summary["cluster_size"].values, 1)[:_MOST_CLUSTERS])
        parts = [
            f"cluster {at} has {class_list(counts[at], labels)}"
            for at in largest
            if counts[at].any()
        ]
        yield f"By known class, at k = {int(summary['detail_k'])}, {'; '.join(parts)}."
        agreement = number(float(summary["class_agreement"]))
        yield f"The adjusted Rand index of these clusters with the known classes is {agreement}."


def class_list(counts: Integers, labels: list[str]) -> str:
    order = closest_first(counts.astype(float), 1)[: np.count_nonzero(counts)]
    parts = [f"{counts[at]:,} of {printable(labels[at], 30)}" for at in order[:_MOST_CLASSES]]
    if len(order) > _MOST_CLASSES:
        parts.append(f"{counts[order[_MOST_CLASSES:]].sum():,} of other classes")
    return listed(parts, len(parts))
