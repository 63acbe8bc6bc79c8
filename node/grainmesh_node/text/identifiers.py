"""Error codes, paths and ids: words that mean something only when they match as a whole."""

import re

_MAX_IDENTIFIERS = 8
_MIN_CHARS = 3
_MAX_OCCURRENCES = 1000  # within longer identifiers, before a text is given up

_TOKEN = re.compile(r"/?\w(?:[\w./\\:@#+-]*\w)?", re.ASCII)
_UNLIKE_A_WORD = re.compile(r"[\d_./\\:@#]|[a-z][A-Z]|-\w+-", re.ASCII)
# A number with a unit or an ending, an abbreviation and a year are ordinary language.
_ORDINARY = re.compile(r"\d\d?[a-z]{1,2}|(?:\w\.)+\w|(?:19|20)\d\ds?", re.ASCII)
_JOINED_BEFORE = re.compile(r"\w[.-]?\Z", re.ASCII)
_JOINED_AFTER = re.compile(r"[./\\-]?\w", re.ASCII)


def identifiers_in(query: str) -> list[str]:
    """In lower case."""
    if not _UNLIKE_A_WORD.search(query):
        return []
    found = (
        token.lower()
        for token in _TOKEN.findall(query)
        if len(token) >= _MIN_CHARS
        and _UNLIKE_A_WORD.search(token)
        and not _ORDINARY.fullmatch(token)
    )
    return list(dict.fromkeys(found))[:_MAX_IDENTIFIERS]


def has_identifier(lower_text: str, identifier: str) -> bool:
    """As a whole: `web-1` is not in `web-12` or `web-1-old`, but `app.py` is in `src/app.py`."""
    start = -1
    for _ in range(_MAX_OCCURRENCES):
        start = lower_text.find(identifier, start + 1)
        if start < 0:
            break
        if not (
            _JOINED_BEFORE.search(lower_text[max(start - 2, 0) : start])
            or _JOINED_AFTER.match(lower_text, start + len(identifier))
        ):
            return True
    return False
