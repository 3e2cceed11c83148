"""The incremental count of leaf pairs, in plain Python and one merge at a time."""

from hsim_dist.errors import InputError


class MatchingMatrix:
    """How many leaves each cluster of A (a row) shares with each cluster of B (a column).

    It starts as the n by n identity. Rows and columns are named as in a SciPy linkage: leaves are
    0 to n - 1, and each merge makes the next number. So for linkages A and B::

        matrix = MatchingMatrix(n)
        for row_a, row_b in zip(A, B):
            matrix.merge_rows(row_a[0], row_a[1])
            matrix.merge_columns(row_b[0], row_b[1])
            print(matrix.T, matrix.P, matrix.Q)

    Attributes
    ----------
    T, P, Q
        Pairs of leaves that are together in both trees, in A, and in B.
    """

    def __init__(self, n: int) -> None:
        if not hasattr(n, "__index__") or n < 1:
            raise InputError(f"A matching matrix needs a whole number of leaves, not {n!r}.")
        self.T = self.P = self.Q = 0
        self._rows, self._columns = _Lines("row", n), _Lines("column", n)

    def merge_rows(self, first: int, second: int) -> int:
        """Merge two clusters of A, and return the number of the new one."""
        self.P += self._merge(self._rows, self._columns, first, second)
        return self._rows.newest

    def merge_columns(self, first: int, second: int) -> int:
        """Merge two clusters of B, and return the number of the new one."""
        self.Q += self._merge(self._columns, self._rows, first, second)
        return self._columns.newest

    def _merge(self, lines: "_Lines", crossing: "_Lines", first: int, second: int) -> int:
        """Add the sparser line to the other, and return the leaf pairs that this joins."""
        small, large = sorted(lines.take(first, second), key=lambda slot: len(lines.cells[slot]))
        for across, count in lines.cells.pop(small).items():
            already = lines.cells[large].get(across, 0)
            self.T += count * already
            lines.cells[large][across] = crossing.cells[across][large] = count + already
            del crossing.cells[across][small]
        joined = lines.totals[small] * lines.totals[large]
        lines.totals[large] += lines.totals.pop(small)
        lines.newest += 1
        lines.slots[lines.newest] = large
        return joined


class _Lines:
    """The rows, or the columns. A merged line stays in its slot, so its cells need not move."""

    def __init__(self, kind: str, n: int) -> None:
        self.kind, self.newest = kind, n - 1
        self.slots = {leaf: leaf for leaf in range(n)}
        self.cells = {leaf: {leaf: 1} for leaf in range(n)}
        self.totals = dict.fromkeys(range(n), 1)

    def take(self, first: int, second: int) -> tuple[int, int]:
        for number in (first, second):
            if number not in self.slots:
                raise InputError(f"There is no {self.kind} {number}: not made yet, or merged.")
        if first == second:
            raise InputError(f"Cannot merge {self.kind} {first} with itself.")
        return self.slots.pop(first), self.slots.pop(second)
