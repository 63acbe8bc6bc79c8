"""Counts tokens without knowing the model, and so errs on the high side."""

import math
import re

CHARACTERS_A_TOKEN = 4  # at most

# Letters that are mixed with digits are seldom words, and tokenizers cut them small.
_CODE = re.compile(r"\b(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{6,}")
_PIECE = re.compile(r" ?(?:[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[0-9]{1,2}|[!-~])|.", re.DOTALL)


def count_tokens(text: str) -> int:
    """The count of several lines is the sum of theirs, and one for each line end."""
    lines = text.split("\n")
    return sum(map(_of_line, lines)) + len(lines) - 1


def _of_line(line: str) -> int:
    rest, codes = _CODE.subn("", line)
    coded = math.ceil((len(line) - len(rest)) * 0.8) if codes else 0
    # A character beyond ASCII has one token among the pieces, and may take one for each byte.
    wide = len(line.encode()) - len(line)
    pieces = len(_PIECE.findall(rest)) + coded + math.ceil(wide * 0.6)
    return max(pieces, math.ceil(len(line) / CHARACTERS_A_TOKEN))
