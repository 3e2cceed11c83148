"""What a study needs."""

from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.stability.multiscale import GROUP
from hsim_dist.jobs.stability.schedule import Schedule, replicate_seconds
from hsim_dist.jobs.stability.structure import SPLIT_CLOUDS, SPLIT_ROWS, TABLE_ROWS, cloud_count
from hsim_dist.trees.recipes import NO_MATRIX_NEEDED
from hsim_dist.trees.table import Table

_TASK_SECONDS, _TALLY_SECONDS_PER_CELL, _COMPARISON_SECONDS = 5e-3, 6e-9, 4e-11
_TRANSFER_SECONDS_PER_LEAF, _NOISE_SECONDS_PER_VALUE, _CLOUD_SECONDS_PER_PAIR = 2e-6, 1e-7, 3e-8


def estimate_of(schedule: Schedule, table: Table) -> Estimate:
    study, replicates = schedule.study, schedule.replicates
    tasks = sum(1 for stage in schedule.stages() for _ in stage.tasks(set()))
    trees = len(study.candidates) * (1 + replicates) + replicates * len(schedule.extra_sizes)
    trees += sum(batch.task.amount for batch in schedule.null_batches())
    return Estimate(
        "trees",
        trees,
        tasks,
        tasks * _TASK_SECONDS + _clustering_seconds(schedule) + _counting_seconds(schedule),
        PROCESS_BYTES + _worker_bytes(schedule, table),
        table.values.nbytes + _disk_bytes(schedule),
        less_memory=f"{NO_MATRIX_NEEDED} prototypes need little memory with any method.",
        less_disk="Ask for fewer replicates or levels.",
    )


def _clustering_seconds(schedule: Schedule) -> float:
    study, rows, columns = schedule.study, schedule.rows, schedule.columns
    wholes = [each.seconds(rows, columns) * len(study.nested_levels) for each in study.candidates]
    drawn = [replicate_seconds(study, each, rows, columns) for each in study.candidates]
    seconds = sum(wholes) + schedule.replicates * sum(drawn)
    for size in schedule.extra_sizes:
        seconds += schedule.replicates * study.candidates[0].seconds(rows, size)
    recipe, rows = study.candidates[0], study.null_rows(rows)
    columns = min(columns, rows) if study.noise == "axes" else columns
    start = recipe.seconds(rows, columns) * len(study.nested_levels)
    start += rows * columns * _NOISE_SECONDS_PER_VALUE
    each = replicate_seconds(study, recipe, rows, columns)
    return seconds + sum(start + len(batch.replicates) * each for batch in schedule.null_batches())


def _counting_seconds(schedule: Schedule) -> float:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    levels, of_table = len(study.levels), schedule.replicates * len(study.candidates)
    tallied = of_table * rows + study.null_sets * study.null_replicates * study.null_rows(rows)
    seconds = tallied * levels * _TALLY_SECONDS_PER_CELL
    seconds += of_table * rows * _TRANSFER_SECONDS_PER_LEAF
    # For PAC, most pairs are settled as apart within the first few levels.
    compared = pairs.leaves * pairs.reach // (2 if pairs.is_exact else 1) * (1 + levels**0.6)
    if pairs.has_matrix:
        compared += 2 * levels * rows * rows
    seconds += compared * (schedule.replicates + 100) * _COMPARISON_SECONDS
    if study.null_sets:
        cloud_pairs = cloud_count(rows) * min(rows, TABLE_ROWS) ** 2
        cloud_pairs += SPLIT_CLOUDS * sum(min(2 * rows // k, SPLIT_ROWS) ** 2 for k in study.levels)
        seconds += cloud_pairs * _CLOUD_SECONDS_PER_PAIR
    return float(seconds)


def _worker_bytes(schedule: Schedule, table: Table) -> int:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    cells, clusters = len(study.levels) * rows, len(study.levels) * int(study.levels[-1])
    runs, batch = len(study.nested_levels), min(schedule.per_task, schedule.replicates)
    tallying = 12 * cells + 64 * clusters + 200 * rows + 4 * batch * runs * pairs.leaves
    tallying *= len(study.candidates)
    if study.multiscale:
        tallying += GROUP * (64 * rows + 24 * schedule.columns)
    linking = max(each.memory_bytes(rows, schedule.columns) for each in study.candidates)
    clustering = linking + tallying + 3 * table.values.nbytes
    if study.null_sets and study.noise == "columns":
        clustering += 64 * study.null_rows(rows) * schedule.columns
    paired = min(pairs.block + pairs.reach, pairs.leaves) + int(study.levels[-1])
    counting = 6 * schedule.replicates * runs * paired + 4 * pairs.block * pairs.reach
    if pairs.has_matrix:
        counting += 10 * rows * rows + 6 * schedule.replicates * runs * rows
    return max(clustering, table.values.nbytes + counting)


def _disk_bytes(schedule: Schedule) -> int:
    study, pairs, rows = schedule.study, schedule.pairs, schedule.rows
    levels, finest = len(study.levels), int(study.levels[-1])
    cells, clusters = levels * rows, levels * finest
    receipts = 24 * rows + len(pairs.batches) * (cells + 8 * clusters + 8 * rows)
    receipts += schedule.replicates * (len(study.nested_levels) * pairs.leaves + 2 * finest)
    scores = levels * (schedule.replicates + study.null_sets * study.null_replicates)
    result = 6 * cells + 24 * clusters + 16 * scores + 56 * rows
    if pairs.has_matrix:
        result += 3 * cells * rows
    return len(study.candidates) * receipts + result + 50_000
