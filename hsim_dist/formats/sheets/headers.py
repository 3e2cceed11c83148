"""Whether the first row of a table of data, or of distances, is its header."""

from itertools import pairwise

from hsim_dist.errors import InputError, warn
from hsim_dist.formats.sheets.margins import NAME_HEADINGS, Rows, has_corner_gap
from hsim_dist.formats.sheets.numerals import is_missing, is_numeral, is_word, number


def heads_distances(rows: Rows, source: str) -> bool:
    """Distances start with a 0, and their first row equals their first column."""
    top, *body = rows
    if len(top) == 1 or not body:
        return is_word(top[0])
    if has_corner_gap(rows):
        return True
    if len(top) > 2 and (is_word(body[0][1]) or (len(top) == 3 and len(body) > 3)):
        return not any(map(is_numeral, top[2:]))  # a list of pairs
    if any(map(is_word, top[1:])):
        return True
    start = int(is_word(body[0][0]))
    if is_word(top[0]) and not start:
        return True
    if len(top) > start + 1 and top[start + 1] == body[0][start]:
        return False
    return len(top) > start and number(body[0][start].replace(",", "."), ".") == 0


def heads_numbers(rows: Rows, source: str) -> bool:
    """Headings such as years are numbers too, so it may refuse to say."""
    top, *body = rows
    if not body:
        return any(map(is_word, top))
    numeric = [
        column
        for column, cells in enumerate(zip(*body[:10], strict=True))
        if sum(map(is_numeral, cells)) > sum(map(is_word, cells))
    ]
    above = [top[column] for column in numeric]
    numerals = [cell for cell in above if is_numeral(cell)]
    words = sum(map(is_word, above))
    are_whole = all(map(str.isdigit, numerals))
    is_mostly_words = words > len(numerals) or (words == len(numerals) > 0 and are_whole)
    if top[0].lower() in NAME_HEADINGS or not numeric or is_mostly_words:
        return True
    if has_corner_gap(rows) and (words or 0 not in numeric or _are_row_names(body)):
        return True
    if not words and any(map(is_missing, above)):
        return False
    is_numbering = numerals == [str(column) for column in range(len(numerals))]
    whole_below = all(row[column].isdigit() for row in body for column in numeric)
    if is_numbering and len(numerals) > 2 and not whole_below:
        warn(
            f"{source}: the first row, 0, 1, 2, ..., is read as a header. If not, use --no-header."
        )
        return True
    is_ordered = len(numerals) > 1 and _is_ordered(numerals)
    second_row = [body[0][column] for column in numeric]
    alone_ordered = is_ordered and not _is_ordered(second_row)
    could_be_axis = (is_ordered and are_whole and not whole_below) or (
        alone_ordered and len(numerals) > 5
    )
    if words or could_be_axis or (_are_years(numerals) and not _are_years(second_row)):
        raise InputError(
            f"{source}: the first row ({', '.join(top[:5])}, ...) could be headings or data. "
            "Say which with --header or --no-header."
        )
    if are_whole or alone_ordered or any(map(is_word, top)):
        warn(f"{source} seems to have no header, so its first row is data. If not, use --header.")
    return False


def _are_row_names(body: Rows) -> bool:
    return all(row[0].isdigit() for row in body) and len({row[0] for row in body}) == len(body)


def _are_years(cells: list[str]) -> bool:
    return all(cell.isdecimal() and 1800 <= int(cell) <= 2200 for cell in cells)


def _is_ordered(cells: list[str]) -> bool:
    values = [number(cell.replace(",", "."), ".") or 0 for cell in cells]
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))
