"""Counts tokens without knowing the model, and so errs on the high side."""

import math
import re
from functools import lru_cache
from importlib.resources import files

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
_TOKENS_A_FURTHER_BYTE = 0.8  # of a character beyond ASCII

# Tokenizers learn mostly from English, and cut a word where it is spelled otherwise. These are the
# 2,500 commonest runs of three letters in the words of GPT-2's vocabulary; _ is a word's edge.
_ENGLISH = frozenset(files(__package__).joinpath("trigrams.txt").read_text("ascii").split())
_TOKENS_AN_ODD_TRIGRAM = 0.7
_WORD = re.compile(r"[A-Za-z]{3,40}")
_HUMP = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def count_tokens(text: str) -> int:
    """The count of several lines is the sum of theirs, and one for each line end."""
    lines = text.split("\n")
    return sum(map(_of_line, lines)) + len(lines) - 1


def _of_line(line: str) -> int:
    rest = _CODE.sub("", line)
    wide = (len(line.encode()) - len(line)) * _TOKENS_A_FURTHER_BYTE
    odd = sum(map(_odd_trigrams, _WORD.findall(rest))) * _TOKENS_AN_ODD_TRIGRAM
    pieces = len(_PIECE.findall(rest)) + len(line) - len(rest) + math.ceil(wide + odd)
    return max(pieces, math.ceil(len(line) / CHARACTERS_A_TOKEN))


@lru_cache(maxsize=16_384)
def _odd_trigrams(word: str) -> int:
    humps = [f"_{hump.lower()}_" for hump in _HUMP.findall(word)]
    return sum(hump[at : at + 3] not in _ENGLISH for hump in humps for at in range(len(hump) - 2))
