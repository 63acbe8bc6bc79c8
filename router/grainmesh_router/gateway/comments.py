"""The comments of the .proto files, which the generated descriptors leave out."""

import re
from functools import cache
from importlib import resources
from typing import Any

_OWNER = re.compile(r"(?:message|enum|service) (\w+)")
_MEMBER = re.compile(r"\s+(?:rpc (\w+)\(|(?:[\w<][\w<>,. ]* )?(\w+) = \d)")


def comment_on(descriptor: Any, value: str = "") -> str:
    """Of a service, a method, a message, a field, an enum, or that enum's `value`."""
    name = descriptor.full_name.removeprefix("grainmesh.v1.")
    return _comments().get(f"{name}.{value}" if value else name, "")


@cache
def _comments() -> dict[str, str]:
    found, above, owner = {}, [], ""
    for file in resources.files("grainmesh_api.v1").iterdir():
        for line in file.read_text("utf-8").splitlines() if file.name.endswith(".proto") else ():
            if line.lstrip().startswith("//"):
                above.append(line.strip().removeprefix("//").strip())
                continue
            if match := _OWNER.match(line):
                found[owner := match[1]] = " ".join(above)
            elif match := _MEMBER.match(line):
                found[f"{owner}.{match[1] or match[2]}"] = " ".join(above)
            above = []
    return found
