"""Import and export of `.jsonl`, `.ndjson`, `.mg` and `.mgb` files, through a blocking client."""

from grainmesh.files.exporting import ExportReport, export_file
from grainmesh.files.importing import ImportReport, import_file
from grainmesh.files.progress import Progress

__all__ = ["ExportReport", "ImportReport", "Progress", "export_file", "import_file"]
