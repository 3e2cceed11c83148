"""From the bytes of Newick or NEXUS text to tokens, to nodes, and to merges in order of height."""

from typing import Any

import numpy as np

from hsim_dist.arrays import Bytes, Flags, Floats, Indices, Integers
from hsim_dist.kernels.compiling import in_place_kernel, inner_kernel

# The kinds of byte. All but QUOTE and SPACE are kinds of token too.
WORD, QUOTE, COMMENT, OPEN, CLOSE, COMMA, COLON, SEMICOLON, EQUALS, SPACE = range(10)
NO_TOKEN = -1

_KIND_OF_BYTE = np.full(256, WORD, np.uint8)
_KIND_OF_BYTE[list(b"[(),:;=")] = COMMENT, OPEN, CLOSE, COMMA, COLON, SEMICOLON, EQUALS
_KIND_OF_BYTE[list(b"'\"")] = QUOTE
_KIND_OF_BYTE[list(b" \t\n\r")] = SPACE
_NEWLINE, _DOUBLE_QUOTE, _OPEN_COMMENT, _CLOSE_COMMENT = b'\n"[]'
# An unsigned index spares numba's test for a negative one, at every byte.
_ONE = np.uint64(1)
# The most that counts as a tie, as a share of the height.
TIE = 1e-9
# More than any leaf's key, and small enough that size * this + key is exact.
_KEYS = 2.0**27
# numba would compile a function again for a literal 0.
_ZERO: Any = np.int64(0)


@in_place_kernel
def tokenize(
    text: Bytes, kinds: Bytes, places: Integers, ends: Integers, letters: Bytes
) -> np.int64:
    """Fill in each token's kind and place in `text`, and return their number.

    Token t spells `letters[ends[t]:ends[t + 1]]`, without quotes or comments. Comments are tokens
    only outside parentheses. One more place says where the scan ended: at the end of the text, or
    at a quote or a comment that is never closed. The outputs are one longer than the text.
    """
    size, depth = np.uint64(len(text)), 0
    at = count = used = np.uint64(0)
    ends[0] = 0
    while at < size:
        start, kind = at, _KIND_OF_BYTE[text[at]]
        if kind == SPACE:
            at += _ONE
            continue
        if OPEN <= kind <= SEMICOLON or (kind == EQUALS and depth == 0):
            depth = 0 if kind == SEMICOLON else depth + (kind == OPEN) - (kind == CLOSE)
            at += _ONE
        elif kind == COMMENT or (kind == QUOTE and not _is_stray_quote(text, at)):
            stop = _comment_end(text, at) if kind == COMMENT else _quote_end(text, at)
            if stop == size:
                break
            at = stop + _ONE
            if kind == COMMENT and depth != 0:
                continue
            inside = start + _ONE
            while inside < stop:
                letters[used] = text[inside]
                is_doubled = kind == QUOTE and text[inside] == text[start]
                inside += _ONE + np.uint64(is_doubled)
                used += _ONE
            kind = COMMENT if kind == COMMENT else WORD
        else:
            kind = WORD
            while at < size:
                next_kind = _KIND_OF_BYTE[text[at]]
                if next_kind <= QUOTE or (next_kind == EQUALS and depth != 0):
                    letters[used] = text[at]
                    at, used = at + _ONE, used + _ONE
                    continue
                stop = _comment_end(text, at) if next_kind == COMMENT else size
                if stop == size:
                    break
                at = stop + _ONE
        kinds[count], places[count], ends[count + _ONE] = kind, start, used
        count += _ONE
    places[count] = at
    return np.int64(count)


@inner_kernel
def _comment_end(text: Bytes, start: np.uint64) -> np.uint64:
    """Find the closing bracket, or the text's length. Comments nest."""
    at, nesting = start, np.int64(0)
    while at < len(text):
        nesting += np.int64(text[at] == _OPEN_COMMENT) - np.int64(text[at] == _CLOSE_COMMENT)
        if nesting == 0:
            break
        at += _ONE
    return at


@inner_kernel
def _quote_end(text: Bytes, start: np.uint64) -> np.uint64:
    """Find the closing quote, or the text's length. A doubled quote stands for one."""
    at = start + _ONE
    while at < len(text):
        if text[at] == text[start]:
            if at + _ONE == len(text) or text[at + _ONE] != text[start]:
                break
            at += _ONE
        at += _ONE
    return at


@inner_kernel
def _is_stray_quote(text: Bytes, start: np.uint64) -> bool:
    """Say whether a double quote, which is not standard, lacks its partner on the same line."""
    if text[start] != _DOUBLE_QUOTE:
        return False
    at = start + _ONE
    while at < len(text) and text[at] != _DOUBLE_QUOTE:
        if text[at] == _NEWLINE:
            return True
        at += _ONE
    return False


@in_place_kernel
def find_nodes(
    kinds: Bytes,
    firsts: Integers,
    node_offsets: Integers,
    children: Indices,
    labels: Integers,
    lengths: Integers,
    children_so_far: Indices,
) -> int:
    """Parse the tree that starts at each of the tokens `firsts`, up to its semicolon.

    Nodes come children first. Each gets its number of children and the tokens of its label and its
    length, or `NO_TOKEN`. Returns the first token that is out of place, or `NO_TOKEN`.
    `children_so_far` is room for a count at each depth.
    """
    node = node_offsets[0] = 0
    for tree in range(len(firsts)):
        depth, count, label, length = 0, 0, NO_TOKEN, NO_TOKEN
        wants_length = has_names = False
        for token in range(firsts[tree], len(kinds)):
            kind = kinds[token]
            is_blank = count == 0 and label == NO_TOKEN and length == NO_TOKEN
            if kind == COMMENT:
                continue
            if kind == WORD and wants_length:
                length, wants_length = token, False
            elif wants_length:
                return token
            elif kind == WORD and label == NO_TOKEN:
                label, has_names = token, has_names or count == 0
            elif kind == COLON and length == NO_TOKEN:
                wants_length = True
            elif kind == OPEN and is_blank:
                depth += 1
                children_so_far[depth] = 0
            elif (kind == SEMICOLON) if depth == 0 else (CLOSE <= kind <= COMMA):
                ends_with_comma = is_blank and has_names and kinds[token - 1] == COMMA
                if not (ends_with_comma and kind == CLOSE):
                    children[node], labels[node], lengths[node] = count, label, length
                    children_so_far[depth] += 1
                    node += 1
                if kind == SEMICOLON:
                    break
                count, label, length = 0, NO_TOKEN, NO_TOKEN
                if kind == CLOSE:
                    count, depth = children_so_far[depth], depth - 1
            else:
                return token
        node_offsets[tree + 1] = node
    return NO_TOKEN


def fill_merges(
    nodes: tuple[Integers, Indices, Floats, Floats],
    offsets: Integers,
    keys: Indices,
    outputs: tuple[Indices, Floats, Flags, Floats],
) -> None:
    """Fill in the merges, heights, added flags and lengths of trees of two leaves or more.

    `nodes` has each tree's first node and then, with children first, each node's number of
    children, the length that counts towards heights, and the length that its file gave, or NaN.
    A node's height is its greatest distance to a leaf. The leaves' `keys` settle all that heights
    leave open, so that the order in which children are listed does not. A tree's lengths are left
    NaN where the differences of its heights give them exactly.
    """
    most = np.diff(offsets).max()
    whole, real = np.empty((6, most), np.int64), np.empty((11, most))
    _fill_merges(nodes, offsets, keys, outputs, whole, real)


@in_place_kernel
def _fill_merges(
    nodes: tuple[Integers, Indices, Floats, Floats],
    offsets: Integers,
    keys: Indices,
    outputs: tuple[Indices, Floats, Flags, Floats],
    whole: Integers,
    real: Floats,
) -> None:
    node_offsets, children, steps, given = nodes
    merges, heights, added, lengths = outputs
    # These describe each subtree that waits for its parent. A parent follows the highest merge
    # below it, even where it is lower itself.
    ids, sizes, least_key, above = whole[0], real[0], real[1], real[8]
    farthest, nearest, highest = real[2], real[3], real[4]
    # These describe each merge, in the order made.
    lefts, rights, is_added = whole[1], whole[2], whole[3]
    height_of, rank_of, tie_break = real[5], real[6], real[7]
    above_left, above_right = real[9], real[10]
    order, spare = whole[4], whole[5]
    for tree in range(len(offsets) - 1):
        first, n = offsets[tree], offsets[tree + 1] - offsets[tree]
        waiting = leaf = row = _ZERO
        # This is how far the tree is from ultrametric, as a share of its height.
        unevenness = 0.0
        for node in range(node_offsets[tree], node_offsets[tree + 1]):
            low = waiting - children[node]
            if low == waiting:
                made, size, key = leaf, 1.0, np.float64(keys[first + leaf])
                height, least, rank, length = 0.0, 0.0, -np.inf, 0.0
                leaf += 1
            else:
                size, key = sizes[low], least_key[low]
                height, least, rank = farthest[low], nearest[low], highest[low]
                for other in range(low + 1, waiting):
                    size, key = size + sizes[other], min(key, least_key[other])
                    height, least = max(height, farthest[other]), min(least, nearest[other])
                    rank = max(rank, max(highest[other], height))
                # Two children keep the order of the file, which no score depends on.
                order[0], order[1] = low, low + 1
                if waiting - low > 2:
                    _sort(low, waiting, least_key, least_key, order, spare)
                # A node with one child makes no merge, and lengthens that child's branch.
                made, length = ids[order[0]], above[order[0]]
                for place in range(1, waiting - low):
                    lefts[row], rights[row] = made, ids[order[place]]
                    above_left[row], above_right[row] = length, above[order[place]]
                    height_of[row], rank_of[row], tie_break[row] = height, rank, size * _KEYS + key
                    is_added[row] = place < waiting - low - 1
                    made, length, row = n + row, 0.0, row + 1
                unevenness = (height - least) / height if height > 0 else 0.0
            ids[low], sizes[low], least_key[low], highest[low] = made, size, key, rank
            farthest[low], nearest[low] = height + steps[node], least + steps[node]
            above[low], waiting = length + given[node], low + 1

        _sort(_ZERO, row, rank_of, tie_break, order, spare)
        noise, heights_say_all = min(TIE, 4 * unevenness + 4e-15), True
        for place in range(row):
            made, at = order[place], first + place
            left, right, height = lefts[made], rights[made], height_of[made]
            merges[at, 0] = left if left < n else ids[left - n]
            merges[at, 1] = right if right < n else ids[right - n]
            lengths[at, 0], lengths[at, 1] = above_left[made], above_right[made]
            ids[made], added[at] = n + place, is_added[made] != 0
            # Sums of rounded lengths part heights that were equal, which would hide a tied cut.
            gap = abs(height - height_of[order[place - 1]]) if place else np.inf
            heights[at] = heights[at - 1] if gap <= noise * abs(height) < np.inf else height
            for side in range(2):
                if heights_say_all:
                    below = heights[first + merges[at, side] - n] if merges[at, side] >= n else 0.0
                    heights_say_all = heights[at] >= 0 and heights[at] - below == lengths[at, side]
        for at in range(first, first + row * heights_say_all):
            lengths[at, 0] = lengths[at, 1] = np.nan


@inner_kernel
def _sort(
    start: int, stop: int, major: Floats, minor: Floats, order: Integers, spare: Integers
) -> None:
    """Put the numbers from `start` to `stop` into `order`, stably sorted by two keys.

    numba's own sort takes one key, and two seconds to compile.
    """
    count, width = stop - start, 1
    for place in range(count):
        order[place] = start + place
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            left, right = low, middle
            while left < middle and right < high:
                a, b = np.uint64(order[left]), np.uint64(order[right])
                # Without `and` or `or`, whose branches would be mispredicted half of the time.
                takes_b = (major[b] < major[a]) | ((major[b] == major[a]) & (minor[b] < minor[a]))
                spare[left + right - middle] = b if takes_b else a
                left, right = left + (not takes_b), right + takes_b
            for place in range(left, middle):
                spare[place + right - middle] = order[place]
            # What is left of the right half is in its place already.
            for place in range(low, right):
                order[place] = spare[place]
        width *= 2
