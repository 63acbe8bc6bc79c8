"""Counts tokens without knowing the model, and so errs on the high side."""

import math
import re

CHARACTERS_A_TOKEN = 4  # at most

# Letters that are mixed with digits are seldom words, and tokenizers cut them small.
_CODE = re.compile(r"\b(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{4,}")
_PIECE = re.compile(
    r"(?<=[a-z])[a-z]{1,3}"  # the rest of a long word
    r"|[0-9]"
    r'| ?(?:[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|"[:,}>]|="|</|[!-/:-~])'
    r"|.",
    re.DOTALL,
)
_TOKENS_A_FURTHER_BYTE = 0.7  # of a character beyond ASCII


def count_tokens(text: str) -> int:
    """The count of several lines is the sum of theirs, and one for each line end."""
    lines = text.split("\n")
    return sum(map(_of_line, lines)) + len(lines) - 1


def _of_line(line: str) -> int:
    rest = _CODE.sub("", line)
    wide = math.ceil((len(line.encode()) - len(line)) * _TOKENS_A_FURTHER_BYTE)
    pieces = len(_PIECE.findall(rest)) + len(line) - len(rest) + wide
    return max(pieces, math.ceil(len(line) / CHARACTERS_A_TOKEN))
