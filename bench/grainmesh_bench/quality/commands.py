"""The commands that measure recall. Each imports its suite when it runs, to keep --help quick."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainmesh_bench.options import json_option, scratch_option, seed_option

if TYPE_CHECKING:
    from grainmesh_api.calls import Mode
    from grainmesh_bench.quality.measures import Report

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_GENERATED_GRAINS, _GENERATED_QUESTIONS = 2_000, 80  # of each category

_embedder_option = click.option(
    "--embedder", metavar="MODEL", help="As for serve. By default, the default model."
)


@click.command()
@click.argument("turns", type=_FILE, required=False)
@click.argument("questions", type=_FILE, required=False)
@click.option(
    "-k",
    "--k",
    "ks",
    type=click.IntRange(1, 1000),
    multiple=True,
    default=(1, 5, 10),
    show_default=True,
    help="How many hits count. May be repeated.",
)
@click.option(
    "--mode",
    "modes",
    type=click.Choice(["hybrid", "keyword", "vector"]),
    multiple=True,
    default=["hybrid"],
    show_default=True,
    help="May be repeated.",
)
@click.option(
    "--id-field",
    metavar="NAME",
    default="turn",
    show_default=True,
    help="The field of a turn that evidence refers to.",
)
@_embedder_option
@seed_option
@scratch_option
@json_option
def quality(
    turns: Path | None,
    questions: Path | None,
    ks: tuple[int, ...],
    modes: tuple[Mode, ...],
    id_field: str,
    embedder: str | None,
    seed: int,
    scratch: Path | None,
    as_json: bool,
) -> None:
    """Report hit@k, recall@k and MRR of recall.

    TURNS is a file that `grainmesh import` reads. QUESTIONS has one JSON object on each line:

    \b
      {"question": "Who called?", "evidence": ["D1:3"], "namespace": "a", "category": 1}

    The last two keys are optional. Without files, it uses a generated set of beliefs, actions and
    identifiers.
    """
    import msgspec

    import grainmesh
    from grainmesh.files import import_file
    from grainmesh_bench.quality import lookups, measures
    from grainmesh_bench.quality.questions import read

    if turns and not questions:
        raise click.UsageError("give both TURNS and QUESTIONS, or neither")
    asked = read(questions) if questions else []
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        grainmesh.open(folder, embedder=embedder) as db,
    ):
        if turns:
            import_file(db, turns)
        else:
            generated = lookups.Lookups(seed, _GENERATED_GRAINS)
            generated.load(db)
            asked, id_field = generated.questions(_GENERATED_QUESTIONS), lookups.ID_FIELD
        report = measures.run(db, asked, id_field, sorted(set(ks)), list(dict.fromkeys(modes)))
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        _show(report)


def _show(report: Report) -> None:
    from grainmesh.cli.tables import show_rows

    click.echo(f"{report.grains:,} grains, embedder {report.embedder}")
    if report.without_evidence:
        click.echo(f"questions left out for having no evidence: {report.without_evidence:,}")
    if report.unknown_evidence:
        click.echo(f"evidence that names no turn, counted as missed: {report.unknown_evidence:,}")
    ks = list(report.rows[0].hit)
    measures = [*(f"{name}@{k}" for name in ("hit", "recall") for k in ks), f"MRR@{ks[-1]}"]
    lines = []
    for row in report.rows:
        values = (f"{value:.3f}" for value in (*row.hit.values(), *row.recall.values(), row.mrr))
        lines.append((row.mode, row.category, f"{row.questions:,}", *values))
    show_rows(("mode", "category", "questions", *measures), lines)


@click.command()
@click.option("--grains", type=click.IntRange(100, 50_000), default=10_000, show_default=True)
@click.option(
    "--questions",
    "each",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Of each category.",
)
@_embedder_option
@seed_option
@scratch_option
@json_option
def recall(
    grains: int, each: int, embedder: str | None, seed: int, scratch: Path | None, as_json: bool
) -> None:
    """Compare a default recall in one large namespace with embedding its query alone."""
    from grainmesh_bench.quality import cost
    from grainmesh_bench.scale.figures import show

    if embedder == "none":
        raise click.BadParameter("there must be a model to compare with", param_hint="--embedder")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        show(cost.run(Path(folder), seed, grains, each, embedder), as_json)


COMMANDS = (quality, recall)
