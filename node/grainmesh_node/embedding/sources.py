"""From an `--embedder` value to a model. Each kind imports its libraries only when chosen."""

import re
from pathlib import Path

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.embedding.embedder import Embedder

DEFAULT_SOURCE = "Xenova/all-MiniLM-L6-v2"

_MODEL_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_WHAT_TO_DO = (
    "Give the folder of a model downloaded elsewhere (--embedder FOLDER), name an "
    "OpenAI-compatible endpoint (--embedder https://HOST/v1#MODEL), or go without a model "
    '(--embedder none, or embedder="none" in Python).'
)


def load(source: str) -> Embedder:
    """Loads a Hugging Face model name, a model's folder, or `http(s)://host/v1#model-name`."""
    try:
        return _load(source)
    except Unavailable as error:
        raise Unavailable(f"{error.cause}. {_WHAT_TO_DO}") from error


def _load(source: str) -> Embedder:
    if "://" in source:
        from grainmesh_node.embedding.endpoint import EndpointEmbedder

        return EndpointEmbedder(source)

    folder = _existing_folder(source)
    if folder:
        source = str(folder)
    elif source.startswith(("/", ".", "~")):
        raise Unavailable(f"there is no model folder at {source}")
    elif _MODEL_NAME.fullmatch(source):
        from grainmesh_node.embedding.hub import fetch

        folder = fetch(source)
    else:
        raise InvalidArgument(
            f"must be a Hugging Face model name such as {DEFAULT_SOURCE}, a model's folder, "
            "an endpoint such as https://HOST/v1#MODEL, or none",
            field="embedder",
        )

    from grainmesh_node.embedding.onnx import OnnxEmbedder

    return OnnxEmbedder(folder, source)


def _existing_folder(source: str) -> Path | None:
    try:
        path = Path(source).expanduser()
        return path.resolve() if source and path.is_dir() else None
    except OSError, RuntimeError:  # Too long for a path, or the home of an unknown user.
        return None
