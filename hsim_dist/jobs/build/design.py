"""Which trees a build makes, and the tasks that make them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from hsim_dist.clustering.linker import Linked, search_parts
from hsim_dist.clustering.linking import ARBITRARY
from hsim_dist.clustering.recipes import Recipe
from hsim_dist.clustering.table import Draw, Table, draw, stream
from hsim_dist.engine.tasks import Task
from hsim_dist.jobs.input_table import shared_linker
from hsim_dist.store import legacy
from hsim_dist.store.chunks import Record
from hsim_dist.store.ensemble_writer import PartWriter
from hsim_dist.store.manifest import Batch
from hsim_dist.store.parts import Index, Part, digest_of
from hsim_dist.store.workspace import Workspace
from hsim_dist.trees.block import columns_of
from hsim_dist.trees.tree import NO_HEIGHTS, Attribute, trusted_tree


@dataclass(frozen=True)
class Design:
    """Tree t is recipe t % len(recipes) on replicate t // len(recipes)."""

    recipes: Sequence[Recipe]
    resample: str | None
    fraction: float
    seed: int
    # Every tree carries these attributes.
    attrs: dict[str, Attribute]
    # This part of the trees' names tells this build from the others.
    label: str = ""

    def name_of(self, tree: int) -> str:
        """Name a tree after its recipe, the label and its replicate."""
        replicate, recipe = divmod(tree, len(self.recipes))
        parts = (self.recipes[recipe].name, self.label, str(replicate) if self.resample else "")
        return "-".join(filter(None, parts))

    def attrs_of(self, tree: int) -> dict[str, Attribute]:
        """Give the attributes that a tree has before it is made."""
        replicate, recipe = tree // len(self.recipes), self.recipes[tree % len(self.recipes)]
        attrs: dict[str, Attribute] = {"method": recipe.method}
        if recipe.distance:
            attrs["distance"] = recipe.distance
        if self.resample:
            attrs["replicate"] = replicate
        return attrs | self.attrs

    def seconds_for_a_tree(self, table: Table) -> float:
        """Estimate the mean time that one tree takes."""
        share = {"bootstrap": 0.632, "subsample": self.fraction}.get(self.resample or "")
        drawn = round(table.rows * share) if share else None
        each = [recipe.seconds(table.rows, table.columns, drawn) for recipe in self.recipes]
        return sum(each) / max(len(each), 1)

    def searches(self, table: Table, batch: Batch) -> Iterator[Task]:
        """Give the tasks that find a large table's nearest neighbours once, for all of a batch."""
        for recipe in self.recipes if self.resample != "features" else ():
            for part in range(search_parts(table, recipe)):
                yield Task(_search_name(batch, recipe, part), 1, partial(_search, recipe, part))

    def tasks(self, batch: Batch) -> Iterator[Task]:
        """Give the tasks that make a batch's trees."""
        for chunk, (name, trees) in enumerate(batch.tasks()):
            yield Task(name, len(trees), partial(self._build_trees, batch, chunk, trees))

    def index_of(self, batch: Batch, workspace: Workspace) -> Index:
        """Collect a batch's index from the receipts of its tasks."""
        index = Index.empty()
        for name, trees in batch.tasks():
            result = workspace.result_of(name)
            for tree, line, marks in zip(
                trees, result["trees"], legacy.marks_in(result), strict=True
            ):
                index.add(self.name_of(tree), self.attrs_of(tree) | marks, *line)
        return index

    def _build_trees(self, batch: Batch, chunk: int, trees: range, workspace: Workspace) -> Record:
        writer, lines, marks = PartWriter(workspace, part_of(batch), chunk), [], []
        count = len(self.recipes)
        for replicate, some in groupby(trees, lambda tree: tree // count):
            recipes = [self.recipes[tree % count] for tree in some]
            for drawn, linked in self._link_replicate(batch, replicate, recipes, workspace):
                leaves = workspace.shared["leaf_numbers"][drawn.rows]
                columns = columns_of(trusted_tree(linked.linkage, None, None, "", {}), leaves)
                lines.append([writer.add(columns), len(leaves), digest_of(columns)])
                applies = {ARBITRARY: linked.arbitrary, NO_HEIGHTS: not linked.has_heights}
                marks.append(dict(filter(applies.__getitem__, applies)))
        writer.flush()
        return {"trees": lines, "marks": marks}

    def _link_replicate(
        self, batch: Batch, replicate: int, recipes: Sequence[Recipe], workspace: Workspace
    ) -> list[tuple[Draw, Linked]]:
        """Run the methods that share a distance one after another, so that it is computed once."""
        who, made = f"Replicate {replicate}" if self.resample else "The table", {}
        for distance in dict.fromkeys(recipe.distance for recipe in recipes):
            linker = shared_linker(workspace, distance)
            drawn = draw(linker.table, self.resample, self.fraction, stream(self.seed, replicate))
            for position, recipe in enumerate(recipes):
                if recipe.distance == distance:
                    if self.resample != "features":
                        linker.use_search(recipe, partial(_found, workspace, batch, recipe))
                    made[position] = drawn, linker.link(recipe, drawn, who, check_ties=True)
        return [made[position] for position in range(len(recipes))]


def _search_name(batch: Batch, recipe: Recipe, part: int) -> str:
    return f"neighbors-{batch.part}-{recipe.name}-{part}"


def _search(recipe: Recipe, part: int, workspace: Workspace) -> Record:
    return dict(shared_linker(workspace, recipe.distance).search(recipe, part))


def _found(workspace: Workspace, batch: Batch, recipe: Recipe, part: int) -> Record:
    return workspace.result_of(_search_name(batch, recipe, part))


def part_of(batch: Batch) -> Part:
    """Give the part that a batch's tasks write."""
    return legacy.LAYOUTS[batch.layout](batch.part, batch.chunk_rows)
