"""Finds a name in any value, as a whole word in any case."""

import re
import unicodedata
from typing import Any

# Thai, Lao, Tibetan, Myanmar, Khmer and the CJK scripts do not set words apart with spaces, and
# Korean joins particles to them.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff66-\uffdc"
    "\U00020000-\U0003ffff]"
)


def _joins(character: str) -> bool:
    """Whether it makes one word with a letter beside it."""
    is_letter = bool(character) and unicodedata.category(character)[0] in "LNM"
    return is_letter and not _UNSPACED.match(character)


class Mention:
    def __init__(self, name: str) -> None:
        self._name = name = name.casefold()
        self._open_start, self._open_end = _joins(name[0]), _joins(name[-1])

    def is_in(self, value: Any) -> bool:
        if type(value) is bytes:
            value = value.decode(errors="replace")
        if type(value) is str:
            return self._is_in_text(value.casefold())
        if type(value) is dict:
            return any(map(self.is_in, value)) or any(map(self.is_in, value.values()))
        return type(value) is list and any(map(self.is_in, value))

    def _is_in_text(self, text: str) -> bool:
        start = -1
        while (start := text.find(self._name, start + 1)) >= 0:
            end = start + len(self._name)
            before, after = text[max(start - 1, 0) : start], text[end : end + 1]
            if not ((self._open_start and _joins(before)) or (self._open_end and _joins(after))):
                return True
        return False
