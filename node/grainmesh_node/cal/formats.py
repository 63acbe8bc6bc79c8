"""Writes elements as text for a model. In every format an element is one line, and whatever could
end that line, or mean something in the format, is escaped.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from grainmesh_node.cal.elements import Element, Scalar
from grainmesh_node.cal.fields import plural

# Controls, line separators, and the invisible characters that reorder or hide text.
_HIDDEN = "\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff\U000e0000-\U000e007f"
_IN_JSON = re.compile(f"[{_HIDDEN}]")
_IN_TEXT = re.compile(rf"[\\{_HIDDEN}]")
_IN_SML = re.compile(f"[&<>{_HIDDEN}]")
_IN_MARKDOWN = re.compile(r"[`*\[\]<>~|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:[0-9]+(?=[.)])|(?=[-+#=]))")
_NOT_IN_A_NAME = re.compile(r"[^\w.:]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_BARE_IN_TOON = re.compile(rf'(?!(?:true|false|null)$)[^\W\d][^,:"\\\[\]{{}}{_HIDDEN}]*(?<!\s)')
_BARE_TOON_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_UNKNOWN_TO_TOON = re.compile(f"(?![\n\r\t])[{_HIDDEN}]")

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Frame(NamedTuple):
    """What an ASSEMBLE says of its context."""

    name: str
    intent: str


class Format(NamedTuple):
    line: Callable[[Element], str]
    document: Callable[[Frame | None, Sequence[Element]], Iterable[str]]

    def write(self, frame: Frame | None, elements: Sequence[Element]) -> str:
        return "\n".join(self.document(frame, elements))


def _spelled(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def _word(value: Scalar) -> str:
    return value if isinstance(value, str) else repr(value).lower()


def _plain(value: Scalar) -> str:
    return _IN_TEXT.sub(_spelled, _word(value))


def _json(value: object) -> str:
    text = _as_json(value)
    return _IN_JSON.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f"), text)


def _by_type(elements: Sequence[Element]) -> dict[str, list[Element]]:
    groups: dict[str, list[Element]] = {}
    for element in elements:
        groups.setdefault(element.type, []).append(element)
    return groups


def _sentence(element: Element, escape: Callable[[Scalar], str]) -> str:
    attributes = dict(element.attributes)
    subject = escape(attributes.pop("subject", ""))
    joint = " " if element.type == "belief" else ": "
    said = joint.join(filter(None, (subject, escape(element.content))))
    notes = ", ".join(f"{escape(name)}: {escape(value)}" for name, value in attributes.items())
    return f"{said} ({notes})".lstrip() if notes else said


def _markdown(value: Scalar) -> str:
    return _IN_MARKDOWN.sub(lambda found: "\\" + found[0], _plain(value))


def _markdown_line(element: Element) -> str:
    sentence = _sentence(element, _markdown).strip()
    return "- " + _BLOCK_START.sub(lambda found: found[0] + "\\", sentence)


def _markdown_document(frame: Frame | None, elements: Sequence[Element]) -> Iterable[str]:
    blocks = []
    if frame:
        title = _markdown(frame.intent or frame.name).strip().replace("#", "\\#")
        blocks.append(f"## Context: {title}" if title else "## Context")
    for kind, group in _by_type(elements).items():
        blocks.append("\n".join([f"**{plural(kind).capitalize()}**", *map(_markdown_line, group)]))
    return ["\n\n".join(blocks)]


def _sml(value: Scalar) -> str:
    """As in XML. The controls that XML has no reference for are spelled out."""

    def escaped(found: re.Match[str]) -> str:
        character = found[0]
        if (character < " " and character not in "\t\n\r") or character in "\ufffe\uffff":
            return _spelled(found)
        return _ENTITIES.get(character) or f"&#{ord(character)};"

    return _IN_SML.sub(escaped, _word(value))


def _sml_attributes(attributes: dict[str, Scalar]) -> str:
    pairs = (
        (_NOT_IN_A_NAME.sub("_", n), _sml(v).replace('"', "&quot;")) for n, v in attributes.items()
    )
    return "".join(f' {name}="{value}"' for name, value in pairs)


def _sml_line(element: Element) -> str:
    tag = element.type if element.type.isalpha() else "grain"
    return f"<{tag}{_sml_attributes(element.attributes)}>{_sml(element.content)}</{tag}>"


def _sml_document(frame: Frame | None, elements: Sequence[Element]) -> Iterable[str]:
    intent = _sml_attributes({"intent": frame.intent}) if frame and frame.intent else ""
    lines = map(_sml_line, elements)
    return [f"<context{intent}>", *lines, "</context>"] if frame else lines


def _json_line(element: Element) -> str:
    return _json({"type": element.type, **element.attributes, "content": element.content})


def _headings(frame: Frame) -> dict[str, str]:
    return {key: text for key, text in (("context", frame.name), ("intent", frame.intent)) if text}


def _json_document(frame: Frame | None, elements: Sequence[Element]) -> Iterable[str]:
    empty = _json(_headings(frame) | {"grains": []}) if frame else "[]"
    start, _, end = empty.rpartition("[")
    return [f"{start}[", ",\n".join(map(_json_line, elements)), end] if elements else [empty]


def _yaml(value: Scalar) -> str:
    """As JSON, but for what YAML reads otherwise: pairs of surrogates, and 1e-07."""
    if isinstance(value, float) and "." not in (text := repr(value)):
        return text.replace("e", ".0e")
    text = _as_json(value)
    return _IN_JSON.sub(_spelled, text)


def _yaml_line(element: Element) -> str:
    pairs = {"type": element.type, **element.attributes, "content": element.content}.items()
    return f"- {{{', '.join(f'{_yaml(name)}: {_yaml(value)}' for name, value in pairs)}}}"


def _yaml_document(frame: Frame | None, elements: Sequence[Element]) -> Iterable[str]:
    lines = [*map(_yaml_line, elements)]
    if frame is None:
        return lines or ["[]"]
    headings = (f"{key}: {_yaml(text)}" for key, text in _headings(frame).items())
    return [*headings, "grains:" if lines else "grains: []", *lines]


def _text_line(element: Element) -> str:
    return f"[{element.type}] {_sentence(element, _plain)}"


def _triples_line(element: Element) -> str:
    """A grain that is no triple has its type for a relation."""
    triple = element.triple or (
        element.attributes.get("subject", ""),
        element.type,
        element.content,
    )
    status = element.attributes.get("status")
    return " ".join(map(_json, triple)) + (f" ({status})" if status else "")


def _lines(line: Callable[[Element], str]) -> Format:
    return Format(line, lambda _, elements: map(line, elements))


def _toon(value: Scalar | None) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if _BARE_IN_TOON.fullmatch(value):
        return value
    return _as_json(_UNKNOWN_TO_TOON.sub(_spelled, value))


def _toon_row(element: Element, names: Iterable[str] | None = None) -> str:
    values = (element.attributes.get(name) for name in names or element.attributes)
    return ",".join(map(_toon, (*values, element.content)))


def _toon_document(frame: Frame | None, elements: Sequence[Element]) -> Iterable[str]:
    for key, text in _headings(frame).items() if frame else ():
        yield f"{key}: {_toon(text)}"
    for kind, group in _by_type(elements).items():
        names = dict.fromkeys(name for element in group for name in element.attributes)
        table, *keys = (_toon_key(name) for name in (plural(kind), *names, "content"))
        yield f"{table}[{len(group)}]{{{','.join(keys)}}}:"
        yield from (f"  {_toon_row(element, names)}" for element in group)


def _toon_key(name: str) -> str:
    return name if _BARE_TOON_KEY.fullmatch(name) else _json(name)


FORMATS = {
    "markdown": Format(_markdown_line, _markdown_document),
    "sml": Format(_sml_line, _sml_document),
    "json": Format(_json_line, _json_document),
    "yaml": Format(_yaml_line, _yaml_document),
    "toon": Format(_toon_row, _toon_document),
    "text": _lines(_text_line),
    "triples": _lines(_triples_line),
}
