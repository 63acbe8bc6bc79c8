"""A report as one HTML file that asks for nothing else."""

import jinja2

from grainmesh_bench.load import figures, plots, summary
from grainmesh_bench.load.report import Report


def page_of(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("grainmesh_bench.load", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": figures.figure, "whole": "{:,.0f}".format}
    return templates.get_template("page.html.jinja").render(
        report=report,
        plan=report.plan,
        figures=figures,
        summary=summary,
        colours=plots.COLOURS,
        plots=plots.plots_of(report),
    )
