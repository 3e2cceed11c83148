"""What a study needs."""

from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate
from hsim_dist.jobs.stability.multiscale import GROUP
from hsim_dist.jobs.stability.schedule import Schedule
from hsim_dist.trees.table import Table

_TASK_SECONDS, _TALLY_SECONDS_PER_CELL, _COMPARISON_SECONDS = 5e-3, 6e-9, 4e-11


def estimate_of(schedule: Schedule, table: Table) -> Estimate:
    study, consensus, replicates = schedule.study, schedule.consensus, schedule.replicates
    recipe, rows, columns = study.recipe, table.rows, table.columns
    references, tallied = 1 + study.null_sets, replicates + study.null_sets * study.null_replicates
    tasks = sum(1 for stage in schedule.stages() for _ in stage.tasks(set()))
    cells, clusters = len(study.levels) * rows, len(study.levels) * int(study.levels[-1])
    pairs = consensus.leaves * consensus.reach // (2 if consensus.is_exact else 1)

    seconds = tasks * _TASK_SECONDS + references * recipe.seconds(rows, columns)
    seconds += tallied * recipe.seconds(study.rows_drawn(rows), columns)
    seconds += tallied * cells * _TALLY_SECONDS_PER_CELL
    seconds += replicates * sum(recipe.seconds(rows, size) for size in schedule.extra_sizes)
    # Most pairs are settled as apart within the first few levels.
    seconds += pairs * (replicates + 100) * (1 + len(study.levels) ** 0.6) * _COMPARISON_SECONDS

    batch = min(schedule.per_task, max(replicates, study.null_replicates))
    tallying = 12 * cells + 64 * clusters + 6 * batch * rows
    tallying += study.multiscale * GROUP * (64 * rows + 24 * columns)
    copies = 4 if study.null_sets or study.multiscale else 2
    clustering = recipe.memory_bytes(rows, columns) + tallying + copies * table.values.nbytes
    paired = min(consensus.block + consensus.reach, consensus.leaves) + int(study.levels[-1])
    counting = table.values.nbytes + 4 * replicates * paired + 4 * consensus.block * consensus.reach

    receipts = 24 * rows * references + len(consensus.batches) * (cells + 8 * clusters)
    receipts += replicates * (consensus.leaves + 2 * int(study.levels[-1]))
    result = 6 * cells + 24 * clusters + 16 * tallied * len(study.levels) + 48 * rows
    return Estimate(
        "trees",
        references + tallied + replicates * len(schedule.extra_sizes),
        tasks,
        seconds,
        PROCESS_BYTES + max(clustering, counting),
        table.values.nbytes + receipts + result + 50_000,
        less_memory="Ward, single, centroid and median linkage need no matrix of distances.",
        less_disk="Ask for fewer replicates or levels.",
    )
