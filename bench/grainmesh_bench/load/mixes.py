"""What a fleet's agents do, as the share of each operation among their calls."""

import math

OPERATIONS = ("add", "batch", "supersede", "get", "newest", "keyword", "hybrid")

MIXES = {
    "write-heavy": "add=65,batch=5,supersede=15,get=5,newest=4,keyword=3,hybrid=3",
    "recall-heavy": "add=7,batch=1,supersede=2,get=15,newest=20,keyword=25,hybrid=30",
    "mixed": "add=33,batch=2,supersede=10,get=15,newest=15,keyword=10,hybrid=15",
}


def parse_mix(text: str) -> dict[str, float]:
    """Shares that add up to 1, from a mix's name or weights such as "add=3,get=1"."""
    if text not in MIXES and "=" not in text:
        raise ValueError(f"must be {', '.join(MIXES)}, or weights such as add=3,get=1")
    weights: dict[str, float] = {}
    for part in MIXES.get(text, text).split(","):
        name, _, number = (piece.strip() for piece in part.partition("="))
        if name not in OPERATIONS:
            raise ValueError(f"{name!r} is not one of {', '.join(OPERATIONS)}")
        if name in weights:
            raise ValueError(f"{name} is given twice")
        try:
            weights[name] = float(number)
        except ValueError:
            raise ValueError(f"the weight of {name} must be a number, not {number!r}") from None
    total = sum(weights.values())
    if min(weights.values()) < 0 or not 0 < total < math.inf:
        raise ValueError("weights must be finite, none below 0, and one at least above 0")
    return {name: weights[name] / total for name in OPERATIONS if weights.get(name)}
