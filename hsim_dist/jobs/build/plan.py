"""A build that is ready to run: its work, and how its trees join the ensemble."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from hsim_dist.arrays import Indices
from hsim_dist.engine.driver import Run
from hsim_dist.engine.tasks import PROCESS_BYTES, Estimate, Stage, Task, Work
from hsim_dist.errors import warn
from hsim_dist.jobs.build.design import Design, tasks_of
from hsim_dist.jobs.build.placing import finished_lots
from hsim_dist.jobs.input_table import table_record
from hsim_dist.store.builds import Build
from hsim_dist.store.ensemble_writer import remove_unlisted_parts
from hsim_dist.store.manifest import EnsembleManifest, current_versions
from hsim_dist.store.part_layout import keeps_order
from hsim_dist.store.parts import finish_part
from hsim_dist.store.records import receipts_in
from hsim_dist.store.verify import inspect_store
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.recipes import NO_MATRIX_NEEDED
from hsim_dist.trees.table import Table
from hsim_dist.trees.ties import ARBITRARY, tie_notice
from hsim_dist.trees.tree import is_marked


class LeafNumbers(NamedTuple):
    """The ensemble's number for each row of the table, given the leaves that it knew before."""

    of_row: Indices
    known: int
    new_names: list[str]


@dataclass(frozen=True)
class BuildPlan:
    table: Table
    design: Design
    build: Build
    leaves: LeafNumbers
    # All the ensemble's builds in their order, this one among them.
    builds: list[Build]
    # An append is all or nothing: the ensemble stays whole until the new trees are listed.
    is_append: bool

    @property
    def work(self) -> Work:
        stages = [Stage("Clustering", "trees", self._tasks)]
        shared = {**table_record(self.table), "leaf_numbers": self.leaves.of_row}
        return Work(stages, self._estimate(), shared=shared)

    def is_met_by(self, earlier: EnsembleManifest) -> bool:
        return finished_lots(earlier, self.build) == self.build.lots

    @contextmanager
    def writing(
        self, workspace: Workspace, run: Run, earlier: EnsembleManifest | None
    ) -> Iterator[None]:
        before = earlier or EnsembleManifest(leaves=self.table.rows)
        manifest = before.changed(
            complete=before.complete and self.is_append,
            versions=current_versions(),
            options=self.build.options,
            inputs=self.build.inputs,
            builds=self.builds,
            **run.counts,
        )
        workspace.commit(manifest)
        remove_unlisted_parts(workspace)
        yield
        manifest = self._with_parts(manifest, workspace)
        is_whole = before.complete or self._others_are_whole(workspace)
        workspace.commit(manifest.changed(complete=is_whole))

    def _tasks(self, receipts: set[str]) -> Iterator[Task]:
        for lot in self.build.lots:
            yield from self.design.tasks(lot)
        # A run forgets the receipts that its plan does not name.
        for name in self._others_tasks():
            if name in receipts:
                yield Task(name, 0, lambda _: {})

    def _others_tasks(self) -> list[str]:
        lots = (lot for build in self.builds if build is not self.build for lot in build.lots)
        return [name for lot in lots for name, _ in tasks_of(lot)]

    def _others_are_whole(self, workspace: Workspace) -> bool:
        """After a repair, each damaged build has to run again with its own table."""
        location, tasks = workspace.location, self._others_tasks()
        if not tasks:
            return True
        return receipts_in(location).issuperset(tasks) and not inspect_store(location).faults

    def _with_parts(self, manifest: EnsembleManifest, workspace: Workspace) -> EnsembleManifest:
        parts, trees = {part.name: part for part in manifest.parts}, manifest.trees
        arbitrary = []
        for lot in self.build.lots:  # also listed ones, since a repair may have been of their index
            entries = list(self.design.entries(lot, workspace))
            if lot.part.name not in parts:
                trees += len(entries)
                arbitrary += [entry.name for entry in entries if is_marked(entry.attrs, ARBITRARY)]
            new_names = self.leaves.new_names if lot.first == 0 else []
            parts[lot.part.name] = finish_part(workspace, lot.part, entries, new_names)
        if arbitrary:
            warn(tie_notice(arbitrary))
        numbers, known, _ = self.leaves
        return manifest.changed(
            parts=list(parts.values()),
            trees=trees,
            leaves=max(manifest.leaves, int(numbers.max()) + 1),
            one_leaf_order=manifest.one_leaf_order and keeps_order(numbers, known),
        )

    def _estimate(self) -> Estimate:
        table, lots, recipes = self.table, self.build.lots, self.design.recipes
        trees = sum(lot.stop - lot.first for lot in lots)
        needs = [recipe.memory_bytes(table.rows, table.columns) for recipe in recipes]
        writing = 40 * max((lot.part.chunk_rows for lot in lots), default=0)
        return Estimate(
            "trees",
            trees,
            sum(1 for lot in lots for _ in tasks_of(lot)),
            trees * self.design.seconds_for_a_tree(table),
            PROCESS_BYTES + table.values.nbytes + max(needs, default=0) + writing,
            table.values.nbytes + 14 * trees * table.rows,
            less_memory=NO_MATRIX_NEEDED,
            less_disk="Ask for fewer replicates.",
        )
