"""How an import or export tells how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], object]
"""Takes the stage ("checking", "importing" or "exporting"), the amount done and the total."""

EVERY_ENTRIES = 1_000
