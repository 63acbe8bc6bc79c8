"""What the scale suites report: named figures, each beside its target if it has one."""

from collections.abc import Iterable

import click
import msgspec

MB = 1e6
NODE_MEMORY_MB = 1_000


class Figure(msgspec.Struct, omit_defaults=True):
    name: str
    value: float
    unit: str
    under: float | None = None  # the target
    met: bool | None = None

    def __post_init__(self) -> None:
        if self.under is not None:
            self.met = self.value < self.under

    def __str__(self) -> str:
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        line = f"{self.name:<76}{value:>9} {self.unit:<9}"
        if self.under is None:
            return line.rstrip()
        return f"{line} under {self.under:,g}: {'met' if self.met else 'NOT MET'}"


def show(figures: Iterable[Figure], as_json: bool) -> None:
    """Prints each figure as it is measured, on standard error if the report is JSON."""
    shown = []
    for figure in figures:
        click.echo(figure, err=as_json)
        shown.append(figure)
    missed = [figure.name for figure in shown if figure.met is False]
    targets = sum(figure.under is not None for figure in shown)
    click.echo(f"targets met: {targets - len(missed)} of {targets}", err=as_json)
    if as_json:
        click.echo(msgspec.json.encode({"figures": shown, "missed": missed}))
