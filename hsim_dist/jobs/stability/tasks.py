"""The tasks that pick a candidate, hold it against noise, and find its support and consensus."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hsim_dist.arrays import Floats, Integers
from hsim_dist.clustering.distances import PRECOMPUTED, distances_of
from hsim_dist.clustering.linker import Linker
from hsim_dist.clustering.table import Draw, Table, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.cuts import (
    MATRIX_LEAVES,
    matrix_array,
    pair_sums,
    pair_sums_of_cuts,
    write_matrix,
)
from hsim_dist.jobs.stability.noise import AxisNoise, ColumnNoise, all_distances
from hsim_dist.jobs.stability.replicates import (
    compare_replicates,
    linker_of,
    read_batch,
    read_references,
    read_tallies,
    reference_of,
)
from hsim_dist.jobs.stability.rule import Evidence, best_candidate, evidence_of
from hsim_dist.jobs.stability.structure import TABLE_ROWS, Structure, split_p, structure_of
from hsim_dist.jobs.stability.study import (
    NOISE,
    NOISE_REFERENCE,
    NOISE_ROWS,
    PAIRS,
    SCALE,
    SPLIT,
    STRUCTURE,
    Study,
    ranges,
)
from hsim_dist.kernels.consensus.cuts import consensus_among, cuts_at
from hsim_dist.kernels.consensus.support import SupportTally, count_clades
from hsim_dist.kernels.linkage import splits_of
from hsim_dist.kernels.stability.overlaps import Tally
from hsim_dist.limits import MAX_RESULT_IN_MEMORY
from hsim_dist.store.chunks import Array, Record
from hsim_dist.store.workspace import Workspace

# A null set's task first draws its table and clusters that, so it takes at least this many.
_FEWEST_NULL_REPLICATES = 20
_SPLITS_A_TASK = 8
# Starting a stream costs as much as clustering a small table, so this many replicates share one.
GROUP = 32

EXACT_LEAVES = 3000
_SAMPLED_LEAVES, _SAMPLED_PAIRS = 20_000, 2_000_000
_CELLS_A_TASK, _PAIRS_A_TASK = 1_000_000, 16_000_000
# A study of very many levels goes without the matrix, rather than being refused for its size.
_MOST_MATRIX_CELLS = MAX_RESULT_IN_MEMORY // 4


def structure_task(study: Study) -> Task:
    return study.task("structure-test", 0, _test_structure)


def read_structure(study: Study, workspace: Workspace) -> Structure:
    """Return the test's outcome, with the separation by candidate and level."""
    return Structure(**workspace.result_of(structure_task(study).name))


def _test_structure(study: Study, workspace: Workspace) -> Record:
    table, random = linker_of(study, workspace).table, stream(study.seed, STRUCTURE, 0)
    cuts = np.vstack([reference.membership for reference in read_references(study, workspace)])
    p, separation = structure_of(table, study.distance, cuts, study.smallest_cluster, random)
    return Structure(p, separation.reshape(len(study.candidates), -1))._asdict()


def read_evidence(study: Study, tallies: Sequence[Tally], workspace: Workspace) -> list[Evidence]:
    """Return the evidence for each candidate."""
    levels, separations = study.levels, read_structure(study, workspace).separation
    return [
        evidence_of(
            reference.sizes(levels),
            tally.mean_jaccard(),
            separation,
            reference.tied(levels),
            study.smallest_cluster,
        )
        for reference, tally, separation in zip(
            read_references(study, workspace), tallies, separations, strict=True
        )
    ]


def choice_task(study: Study) -> Task:
    return study.task(study.of_choice("choice"), 1, _choose)


def read_choice(study: Study, workspace: Workspace) -> int:
    """Return the index of the candidate that the study is about."""
    return int(workspace.result_of(choice_task(study).name)["candidate"]) if study.is_auto else 0


def _choose(study: Study, workspace: Workspace) -> Record:
    evidence = read_evidence(study, read_tallies(study, workspace), workspace)
    return {"candidate": best_candidate(evidence)}


def null_tasks(study: Study) -> Iterator[Task]:
    """Yield the tasks that study the null sets, in the order of the sets and their replicates."""
    size = max(study.layout.per_task, _FEWEST_NULL_REPLICATES)
    for null_set in range(study.null_sets):
        for batch in ranges(0, study.null_replicates, size):
            name = study.of_choice(f"noise-{null_set}-{batch.start}-{batch.stop}")
            yield study.task(name, 1 + len(batch), _study_noise, null_set, batch)


def _study_noise(study: Study, null_set: int, batch: range, workspace: Workspace) -> Record:
    recipe = study.candidates[read_choice(study, workspace)]
    linker = Linker(_null_table(study, null_set, workspace))
    whole = draw(linker.table, None, 1, stream(study.seed, NOISE_REFERENCE, null_set))
    reference = reference_of(study, linker, recipe, whole, f"Null set {null_set}")
    (found,) = compare_replicates(study, linker, [(recipe, reference)], batch, null_set=null_set)
    scores = found["adjusted_rand"]
    if recipe.sweep:  # Where a setting leaves the noise whole, no clusters come back.
        scores[:, ~reference.membership.any(axis=1)] = 0
    return {"adjusted_rand": scores}


def _null_table(study: Study, null_set: int, workspace: Workspace) -> Table:
    linker, shared = linker_of(study, workspace), workspace.shared
    table, rows = linker.table, study.null_rows
    if "noise" not in shared:  # It is kept for the worker's other tasks.
        shuffled = stream(study.seed, NOISE_ROWS, 0).permutation(table.rows)
        if study.noise == "columns":
            values = table.values[np.sort(shuffled[:rows])]
            shared["noise"] = ColumnNoise(Table(values, rows, kinds=table.kinds), study.distance)
        else:
            some = Draw(np.sort(shuffled[: min(rows, TABLE_ROWS)]), None, 0)
            distance = PRECOMPUTED if table.precomputed else study.distance
            shared["noise"] = AxisNoise(distances_of(table, some, distance, "The table"), rows)
    noise: Table = shared["noise"].draw(stream(study.seed, NOISE, null_set))
    return Table(all_distances(noise, "euclidean"), rows) if table.precomputed else noise


def split_tasks(study: Study) -> Iterator[Task]:
    """Yield the tasks that test the split which makes each level."""
    if study.null_sets and not study.is_flat:
        for some in ranges(0, len(study.levels), _SPLITS_A_TASK):
            levels = study.levels[some].tolist()
            name = study.of_choice(f"splits-{levels[0]}-{levels[-1]}")
            yield study.task(name, 0, _test_splits, levels)


def _test_splits(study: Study, levels: list[int], workspace: Workspace) -> Record:
    table = linker_of(study, workspace).table
    reference = read_references(study, workspace)[read_choice(study, workspace)]
    order, low, middle, high = splits_of(reference.tree)
    found: Floats = np.full(len(levels), np.nan)
    for index, k in enumerate(levels):
        if k > 1:  # No split makes level 1.
            leaves = order[low[k - 2] : high[k - 2]].astype(np.int64)
            sides = np.split(leaves, [middle[k - 2] - low[k - 2]])
            random = stream(study.seed, SPLIT, k)
            found[index] = split_p(table, study.distance, sides, study.smallest_cluster, random)
    return {"split_p": found}


def support_tasks(study: Study) -> Iterator[Task]:
    """Yield a task for each batch whose receipt may lack the support for clades."""
    for batch in study.batches():
        if batch.start < study.layout.unsupported and not study.is_flat:
            yield _support_task(study, batch)


def read_support(study: Study, workspace: Workspace) -> SupportTally:
    chosen, sums = read_choice(study, workspace), dict[str, Any]()
    for batch in study.batches():
        if batch.start < study.layout.unsupported:
            found = workspace.result_of(_support_task(study, batch).name)
        else:
            found = read_batch(study, batch, workspace)[chosen]["support"]
        sums = {name: sums.get(name, 0) + part for name, part in found.items()}
    return SupportTally(**sums)


def _support_task(study: Study, batch: range) -> Task:
    name = study.of_choice(f"support-{batch.start}-{batch.stop}")
    return study.task(name, len(batch), _support_clades, batch)


def _support_clades(study: Study, batch: range, workspace: Workspace) -> Record:
    linker, chosen = linker_of(study, workspace), read_choice(study, workspace)
    found = read_batch(study, batch, workspace)[chosen]
    if found["support"].keys() != set(SupportTally._fields):
        reference = study.candidates[chosen], read_references(study, workspace)[chosen]
        (found,) = compare_replicates(study, linker, [reference], batch, paired=np.arange(0))
    return dict(found["support"])


def scale_tasks(study: Study, sizes: Iterable[int]) -> Iterator[Task]:
    """Yield the tasks that count the replicates of so many columns which have each clade."""
    for size, batch in product(sizes, study.batches()):
        name = study.of_choice(f"scale-{size}-{batch.start}-{batch.stop}")
        yield study.task(name, len(batch), _count_clades, size, batch)


def _count_clades(study: Study, size: int, batch: range, workspace: Workspace) -> Record:
    linker, chosen = linker_of(study, workspace), read_choice(study, workspace)
    table, recipe = linker.table, study.candidates[chosen]
    reference = splits_of(read_references(study, workspace)[chosen].tree)
    clades = np.zeros(table.rows - 1, np.int64)
    for group in range(batch.start - batch.start % GROUP, batch.stop, GROUP):
        some = range(max(group, batch.start), min(group + GROUP, batch.stop))
        whos = [f"Replicate {replicate} of {size} columns" for replicate in some]
        if size == table.columns:  # These must be the very trees of resample="features".
            draws = [draw(table, "features", 1, study.replicate_stream(None, r)) for r in some]
            linkages = [
                linker.link(recipe, *each).linkage for each in zip(draws, whos, strict=True)
            ]
        else:
            random = stream(study.seed, SCALE, size, group)
            wanted = slice(some.start - group, some.stop - group)
            columns = random.integers(table.columns, size=(GROUP, size))[wanted]
            seeds = random.integers(2**31, size=GROUP)[wanted].tolist()
            linkages = linker.link_columns(recipe, columns, seeds, whos)
        clades += count_clades(reference, np.array(linkages))
    return {"clades": clades}


class LeafPairs(NamedTuple):
    """For PAC, each of some shuffled `leaves` is paired with the `reach` leaves that follow it.

    In a small table that is every pair, and otherwise a sample in which every pair is as likely.
    """

    leaves: int
    reach: int
    is_exact: bool
    matrix: Array | None


def leaf_pairs(study: Study) -> LeafPairs:
    rows, levels = study.rows, len(study.levels)
    leaves, is_exact = min(rows, _SAMPLED_LEAVES), rows <= EXACT_LEAVES
    has_matrix = rows <= MATRIX_LEAVES and levels * rows**2 <= _MOST_MATRIX_CELLS
    reach = rows - 1 if is_exact else _SAMPLED_PAIRS // leaves
    return LeafPairs(leaves, reach, is_exact, matrix_array(levels, rows) if has_matrix else None)


def paired_leaves(study: Study) -> Integers:
    return stream(study.seed, PAIRS, 0).choice(study.rows, leaf_pairs(study).leaves, replace=False)


def consensus_tasks(study: Study) -> Iterator[Task]:
    """Yield the tasks that find each level's PAC, and write its consensus matrix."""
    leaves, reach, _, matrix = leaf_pairs(study)
    size = _CELLS_A_TASK // leaves**2 if matrix else _PAIRS_A_TASK // (leaves * reach)
    for some in ranges(0, len(study.levels), max(size, 1)):
        name = f"pairs-{study.replicates}-{some.start}-{some.stop}"
        yield study.task(name, len(some), _find_consensus, some)


def _find_consensus(study: Study, indices: range, workspace: Workspace) -> Record:
    pairs, chosen = leaf_pairs(study), read_choice(study, workspace)
    fits = list(indices) if study.is_flat else [0]
    batches = (read_batch(study, batch, workspace)[chosen] for batch in study.batches())
    kept = [(found["labels"][:, fits], found["parents"]) for found in batches]
    labels, parents = map(np.concatenate, zip(*kept, strict=True))
    unshuffled, pac = np.argsort(workspace.shared["paired_leaves"]), []
    for fit, index in enumerate(indices):
        k = int(study.levels[index])
        cuts = labels[:, fit] if study.is_flat else cuts_at(labels[:, 0], parents, k)
        if pairs.matrix:
            matrix = consensus_among(cuts[:, unshuffled])
            write_matrix(workspace, pairs.matrix, index, matrix)
        is_known = pairs.matrix and pairs.is_exact
        pac.append((pair_sums(matrix) if is_known else pair_sums_of_cuts(cuts, pairs.reach)).pac)
    return {"pac": np.array(pac)}
