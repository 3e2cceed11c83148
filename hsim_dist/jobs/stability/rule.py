"""The rule behind `suggested_k`. docs/choosing-k.md states it, with its measured rates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsim_dist.arrays import Flags, Floats, Integers

SIGNIFICANT, CLEAR_SEPARATION = 0.05, 0.5
# Under this many rows, only groups that lie well apart can be proven.
FEW_ROWS = 40
_FIRM_JACCARD = 0.8
# These are shares of the best score. Within the first, the difference may be the seed's.
_AS_GOOD, _CLOSE = 0.98, 0.9
_MOST_RUNNERS_UP = 3
# The best null set would be too strict, since long noise now and then has a gap and scores 1.
_NOISE_QUANTILE = 0.9


class Evidence(NamedTuple):
    """The evidence for one clusterer, by level. Each field is a variable of the result."""

    main_clusters: Integers
    mean_jaccard: Floats
    weakest_jaccard: Floats
    separation: Floats
    cut_score: Floats

    @property
    def best_index(self) -> int | None:
        """The first of the levels that differ from the best by outliers alone."""
        best = self.cut_score.argmax()
        if not self.cut_score[best] > 0:
            return None
        as_good = self.cut_score >= _AS_GOOD * self.cut_score[best]
        return int(np.argmax(as_good & (self.main_clusters == self.main_clusters[best])))


class Suggestion(NamedTuple):
    """Each field is an attribute of the result."""

    suggested_k: int
    best_k: int
    runners_up: list[int]
    nested_k: list[int]


def evidence_of(
    sizes: Floats, jaccard: Floats, separation: Floats, tied: Flags, smallest_cluster: int
) -> Evidence:
    """Score each level. `sizes` and `jaccard` are by level and cluster."""
    is_main = sizes >= smallest_cluster
    main, of_main = is_main.sum(axis=1), np.where(is_main, np.nan_to_num(jaccard), 0)
    mean = of_main.sum(axis=1) / np.where(main > 0, main, np.nan)
    weakest = np.where(main > 0, np.where(is_main, of_main, 1).min(axis=1), np.nan)
    # Merging two good clusters leaves a cut that is as stable and as separate, but says less. So
    # each cluster adds its term of the cut's entropy, as far as it comes back. A few small, weak
    # clusters then add nothing, where in a plain mean they would outvote the large, firm ones.
    main_sizes = np.where(is_main, sizes, 0)
    shares = main_sizes / main_sizes.sum(axis=1, keepdims=True).clip(1)
    terms = shares * np.log(1 / np.where(is_main, shares, 1))
    score = np.exp(separation - 1) * np.sqrt((terms * of_main**2).sum(axis=1))
    return Evidence(main, mean, weakest, separation, np.where((main >= 2) & ~tied, score, 0))


def best_candidate(candidates: Sequence[Evidence]) -> int:
    """Pick the first that is as good as any, so that like methods do not take turns by seed."""
    scores = np.array([evidence.cut_score.max() for evidence in candidates])
    return int(np.argmax(scores >= _AS_GOOD * scores.max()))


def suggest(
    levels: Integers, evidence: Evidence, structure_p: float, split_p: Floats | None
) -> Suggestion:
    """Apply the rule. Without `split_p` the levels are not a tree's, so none is nested."""
    if (best := evidence.best_index) is None:
        return Suggestion(0, 0, [], [])
    is_proven = structure_p <= SIGNIFICANT and evidence.separation[best] > 0
    nested, rivals = [], []
    if is_proven and split_p is not None:
        for index in _clear_levels(evidence, best):
            if (split_p[min(index, best) + 1 : max(index, best) + 1] <= SIGNIFICANT).any():
                nested.append(index)
            elif index < best:  # The best cut adds no real split to it, so it may be the answer.
                rivals.append(index)
    return Suggestion(
        int(levels[best]) if is_proven else 0,
        int(levels[best]),
        levels[
            [*rivals, *_runners_up(evidence, best, nested + rivals)][:_MOST_RUNNERS_UP]
        ].tolist(),
        levels[sorted([best, *nested])].tolist() if nested else [],
    )


def stable_levels(
    evidence: Evidence, tied: Flags, scores: Floats, null: Floats
) -> tuple[Flags, Floats]:
    """Mark the levels that come back firmly and far better than in noise, given the adjusted Rand
    indices of the table and of the null sets. Also return the mean index that this takes."""
    needed = (1 + np.quantile(null.mean(axis=2), _NOISE_QUANTILE, axis=1)) / 2
    is_firm = (evidence.main_clusters >= 2) & (evidence.weakest_jaccard > _FIRM_JACCARD)
    return is_firm & ~tied & (scores.mean(axis=1) > needed), needed


def _clear_levels(evidence: Evidence, best: int) -> list[int]:
    """Find the clearest coarser and finer level, among those that are firm and apart."""
    is_clear = (evidence.weakest_jaccard > _FIRM_JACCARD) & (evidence.cut_score > 0)
    is_clear &= evidence.separation > CLEAR_SEPARATION
    clarity = np.where(is_clear, evidence.weakest_jaccard * evidence.separation, 0)
    more_clusters = evidence.main_clusters - evidence.main_clusters[best]
    index = np.arange(len(clarity))
    coarser, finer = (more_clusters < 0) & (index < best), (more_clusters > 0) & (index > best)
    sides = [clarity * side for side in (coarser, finer)]
    return [int(np.argmax(side >= _AS_GOOD * side.max())) for side in sides if side.any()]


def _runners_up(evidence: Evidence, best: int, others: list[int]) -> list[int]:
    """List close levels, best first, each with a number of main clusters that is not yet named."""
    named, indices = set(evidence.main_clusters[[best, *others]].tolist()), []
    for index in np.argsort(-evidence.cut_score, kind="stable").tolist():
        is_close = evidence.cut_score[index] >= _CLOSE * evidence.cut_score.max()
        if is_close and evidence.main_clusters[index] not in named:
            named.add(evidence.main_clusters[index])
            indices.append(index)
    return indices
