"""From the bytes of Newick or NEXUS text to tokens, and from tokens to the nodes of trees."""

import numpy as np

from hsim_dist.arrays import Bytes, Indices, Integers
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
