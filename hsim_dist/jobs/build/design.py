"""Which trees a build makes, what they are called, and the tasks that make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.shared_linker import shared_linker
from hsim_dist.store.builds import Lot
from hsim_dist.store.part_layout import Entry
from hsim_dist.store.parts import RowWriter, columns_of, digest_of
from hsim_dist.store.records import Record
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.linker import Linked
from hsim_dist.trees.recipes import Recipe
from hsim_dist.trees.resampling import Draw, draw, stream
from hsim_dist.trees.table import Table
from hsim_dist.trees.ties import ARBITRARY
from hsim_dist.trees.tree import NO_HEIGHTS, Attribute


@dataclass(frozen=True)
class Design:
    """Tree t is recipe t % len(recipes) on replicate t // len(recipes)."""

    recipes: Sequence[Recipe]
    resample: str | None
    fraction: float
    seed: int
    # What every tree carries, and the part of its name that tells this build from the others.
    attrs: dict[str, Attribute]
    label: str = ""

    def name_of(self, tree: int) -> str:
        replicate, recipe = divmod(tree, len(self.recipes))
        parts = (self.recipes[recipe].name, self.label, str(replicate) if self.resample else "")
        return "-".join(filter(None, parts))

    def attrs_of(self, tree: int) -> dict[str, Attribute]:
        replicate, recipe = tree // len(self.recipes), self.recipes[tree % len(self.recipes)]
        attrs: dict[str, Attribute] = {"method": recipe.method}
        if recipe.distance:
            attrs["distance"] = recipe.distance
        if self.resample:
            attrs["replicate"] = replicate
        return attrs | self.attrs

    def seconds_for_a_tree(self, table: Table) -> float:
        share = {"bootstrap": 0.632, "subsample": self.fraction}.get(self.resample or "")
        drawn = round(table.rows * share) if share else None
        each = [recipe.seconds(table.rows, table.columns, drawn) for recipe in self.recipes]
        return sum(each) / max(len(each), 1)

    def tasks(self, lot: Lot) -> Iterator[Task]:
        for chunk, (name, trees) in enumerate(tasks_of(lot)):
            yield Task(name, len(trees), partial(self._build_trees, lot, chunk, trees))

    def entries(self, lot: Lot, workspace: Workspace) -> Iterator[Entry]:
        """From the receipts of the lot's tasks."""
        for name, trees in tasks_of(lot):
            result = workspace.result_of(name)
            marks = result.get("marks", [{}] * len(trees))  # format 1 had none
            for tree, line, own in zip(trees, result["trees"], marks, strict=True):
                yield Entry(self.name_of(tree), self.attrs_of(tree) | own, *line)

    def _build_trees(self, lot: Lot, chunk: int, trees: range, workspace: Workspace) -> Record:
        writer, lines, marks = RowWriter(workspace, lot.part, chunk), [], []
        count = len(self.recipes)
        for replicate, some in groupby(trees, lambda tree: tree // count):
            recipes = [self.recipes[tree % count] for tree in some]
            made = self._link_replicate(replicate, recipes, workspace)
            for recipe, (drawn, linked) in zip(recipes, made, strict=True):
                columns = columns_of(linked.linkage, workspace.shared["leaf_numbers"][drawn.rows])
                lines.append([writer.add(columns), len(drawn.rows), digest_of(columns)])
                marks.append(_marks(recipe, linked))
        writer.flush()
        return {"trees": lines, "marks": marks}

    def _link_replicate(
        self, replicate: int, recipes: Sequence[Recipe], workspace: Workspace
    ) -> list[tuple[Draw, Linked]]:
        """Methods that share a distance go one after another, so that it is computed once."""
        who, made = f"Replicate {replicate}" if self.resample else "The table", {}
        for distance in dict.fromkeys(recipe.distance for recipe in recipes):
            linker = shared_linker(workspace, distance)
            drawn = draw(linker.table, self.resample, self.fraction, stream(self.seed, replicate))
            for place, recipe in enumerate(recipes):
                if recipe.distance == distance:
                    made[place] = drawn, linker.link(recipe, drawn, who, not recipe.in_format_1)
        return [made[place] for place in range(len(recipes))]


def tasks_of(lot: Lot) -> Iterator[tuple[str, range]]:
    """The name and the trees of each task, which writes one chunk of the lot's part."""
    for chunk, first in enumerate(range(lot.first, lot.stop, lot.per_task)):
        yield f"build-{lot.part.name}-{chunk}", range(first, min(first + lot.per_task, lot.stop))


def _marks(recipe: Recipe, linked: Linked) -> dict[str, str]:
    # A tree of format 1 that is made again must keep its attributes, which results rely on.
    marks = {
        ARBITRARY: linked.arbitrary and not recipe.in_format_1,
        NO_HEIGHTS: not linked.has_heights,
    }
    return dict(mark for mark, applies in marks.items() if applies)
