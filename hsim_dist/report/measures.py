"""How each metric is named and read."""

from collections.abc import Sequence
from dataclasses import dataclass

from hsim_dist.errors import InputError
from hsim_dist.options import unknown


@dataclass(frozen=True)
class Measure:
    label: str
    at_most_one: bool = True
    is_distance: bool = False
    corrects_for_chance: bool = False

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def sign(self) -> int:
        """The factor that makes a higher value a closer one."""
        return -1 if self.is_distance else 1


# In order of how well they judge one level against another.
MEASURES = {
    "adjusted_rand": Measure("adjusted Rand index", corrects_for_chance=True),
    "ami": Measure("adjusted mutual information", corrects_for_chance=True),
    "nmi": Measure("normalized mutual information"),
    "nmi_geometric": Measure("NMI (geometric mean)"),
    "nmi_max": Measure("NMI (larger entropy)"),
    "accuracy": Measure("matching accuracy"),
    "fowlkes_mallows": Measure("Fowlkes-Mallows index"),
    "jaccard": Measure("Jaccard index"),
    "fowlkes_mallows_z": Measure("Fowlkes-Mallows z", at_most_one=False, corrects_for_chance=True),
    "variation_of_information": Measure(
        "variation of information (nats)", at_most_one=False, is_distance=True
    ),
    "rand": Measure("Rand index"),
    "nmi_min": Measure("NMI (smaller entropy)"),
    "mutual_info": Measure("mutual information (nats)", at_most_one=False),
    "purity": Measure("purity"),
    "cophenetic": Measure("cophenetic correlation"),
    "bakers_gamma": Measure("Baker's gamma"),
    "robinson_foulds": Measure("Robinson-Foulds distance", at_most_one=False, is_distance=True),
}


def best_first(metrics: Sequence[str]) -> list[str]:
    return [name for name in MEASURES if name in metrics]


def chosen_metric(asked: str | None, held: Sequence[str]) -> str:
    if not held:
        raise InputError("This figure needs a per-level metric, and the result has none.")
    if asked is not None and asked not in held:
        raise InputError(unknown("metric for this figure called", asked, held))
    return asked or held[0]
