"""From text to search terms: case and accents folded, English stemmed, any script split."""

import unicodedata

import regex
import tantivy

VERSION = b"5"
"""Raise this with any change to what the index holds for a grain, so that indexes rebuild."""

FEW_TERMS = 32
"""Up to here, looking for each term in a text takes less time than splitting the text."""

_MAX_WORD_CHARS = 64
_MAX_CACHED_WORDS = 200_000

# Scripts that do not set words apart with spaces, and Korean, which joins particles to them.
_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}"
)
_WORD = r"\p{L}\p{N}\p{M}"
_TOKEN = regex.compile(
    rf"([[{_WORD}]&&[{_UNSPACED}]]+)|([[{_WORD}]--[{_UNSPACED}]]+"
    r"|\p{Extended_Pictographic}|\p{Regional_Indicator}{2})",
    regex.VERSION1,
)
_CHARACTER = regex.compile(r"\X")
_LONE_HAN = regex.compile(r"(?<!\p{Han})\p{Han}(?!\p{Han})")
# Marks that writers add or leave out at will: accents, and Hebrew and Arabic vowel points. The
# marks of Indic and Thai scripts are letters in all but name, and stay.
_OPTIONAL = regex.compile(
    r"[[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f]&&\p{M}]|[\u00ad\u0640\u200c\u200d]",
    regex.VERSION1,
)
# Signs such as ™ and ² fold into letters and digits, which must not join the word before them.
_SIGN = regex.compile(r"[[\p{So}\p{No}]&&\P{Decomposition_Type=None}]", regex.VERSION1)
# Folding sorts each run of marks in quadratic time, and no word has a long one.
_MARKS = r"[\p{M}\u00ad\u0640\u200c\u200d\uff9e\uff9f]"
_LONG_RUN = regex.compile(rf"({_MARKS}{{30}}){_MARKS}+")
_HUMP = regex.compile(r"(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_ASCII_WORDS = bytes(c if chr(c).isalnum() else 32 for c in range(128)).ljust(256)

# The index keeps these words, so that a query of nothing else still finds its grain.
_STOP_TEXT = """
a about also am an and any are as at be because been being but by can could d did do does doing for
from had has have having he her hers him his how i if in into is it its ll m me my of on or our re s
she should so some such t than that the their them then there these they this those to ve was we
were what when where which while who whom whose why will with would you your
"""
_STOP_WORDS = frozenset(_STOP_TEXT.split())

# Common English words whose forms a stemmer cannot join: "when did it break" and "it broke".
_IRREGULAR_TEXT = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought,
catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank,
drive drove driven, eat ate eaten, fall fell fallen, feel felt, fight fought, find found,
fly flew flown, forget forgot forgotten, freeze froze frozen, get got gotten, give gave given,
go goes went gone, grow grew grown, hear heard, hide hid hidden, hold held, keep kept,
know knew known, leave left, lose lost, make made, man men, mean meant, meet met, pay paid,
ride rode ridden, run ran, say said, see saw seen, sell sold, send sent, sing sang sung, sit sat,
sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam,
take took taken, teach taught, tell told, think thought, throw threw thrown,
understand understood, wake woke woken, wear wore worn, win won, woman women, write wrote written
"""
_BASE_FORMS = {
    form: base for base, *forms in map(str.split, _IRREGULAR_TEXT.split(",")) for form in forms
}


class _Stems(dict[str, str]):
    """A word's terms, with spaces between: its stem, and those of the parts of a camelCase name."""

    def __init__(self) -> None:
        builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw())
        builder = builder.filter(tantivy.Filter.ascii_fold())
        self._analyzer = builder.filter(tantivy.Filter.stemmer("english")).build()

    def __missing__(self, word: str) -> str:
        whole = word[:_MAX_WORD_CHARS]
        stem = self._stem(_lower(whole))
        for part in () if whole[1:].islower() else _HUMP.split(whole):
            if 1 < len(part) < len(whole):
                stem += " " + self._stem(_lower(part))
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        if len(word) <= _MAX_WORD_CHARS:
            self[word] = stem
        return stem

    def _stem(self, word: str) -> str:
        stem = self._analyzer.analyze(_BASE_FORMS.get(word, word))[0]
        # So that "thoughts" still matches "thought".
        return self._analyzer.analyze(_BASE_FORMS[stem])[0] if stem in _BASE_FORMS else stem


def _lower(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word.casefold())


_stem = _Stems().__getitem__


def _words(text: str, for_query: bool) -> list[str]:
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    text = _SIGN.sub(r" \g<0> ", _LONG_RUN.sub(r"\1", text))
    folded = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text))
    words: list[str] = []
    for run, word in _TOKEN.findall(unicodedata.normalize("NFC", folded)):
        if word:
            words.append(word)
            continue
        # Pairs of characters stand in for words. Single ones are indexed too, for short queries.
        characters = _CHARACTER.findall(run)
        words += map(str.__add__, characters, characters[1:], strict=False)
        if not for_query or len(characters) == 1:
            words += characters
        else:
            words += _LONE_HAN.findall(run)  # between kana, one kanji is a word
    return words


def terms(text: str) -> list[str]:
    stems = list(map(_stem, _words(text, for_query=False)))
    # Unless one has parts, these very strings are kept, because they know their hashes.
    return " ".join(stems).split() if " " in "".join(stems) else stems


def query_terms(query: str) -> list[str]:
    words = _words(query, for_query=True)
    telling = [word for word in words if word.lower() not in _STOP_WORDS]
    return list(dict.fromkeys(" ".join(map(_stem, telling or words)).split()))
