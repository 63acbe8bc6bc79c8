"""Downloading a model from Hugging Face, once."""

import os
from pathlib import Path

# The library reads this when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.embedding import layout

_PROBE_TIMEOUT_S = 10


def fetch(name: str) -> Path:
    """The model's folder in the cache. The network is used only if it is not there yet."""
    try:
        return _cached(name) or _download(name)
    except HFValidationError as error:
        raise InvalidArgument(f"{name} is not a model name", field="embedder") from error
    except Unavailable:
        raise
    except Exception as error:  # The hub's errors and its HTTP library's share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Unavailable(f"cannot download the model {name} ({cause})") from error


def _cached(name: str) -> Path | None:
    tokenizer = hub.try_to_load_from_cache(name, layout.TOKENIZER)
    if not isinstance(tokenizer, str):
        return None
    folder = Path(tokenizer).parent
    return folder if any((folder / weights).is_file() for weights in layout.WEIGHTS) else None


def _download(name: str) -> Path:
    weights = next((file for file in layout.WEIGHTS if _exists(name, file)), None)
    if weights is None:
        raise Unavailable(f"the hub has no model {name} with ONNX weights")
    configs = [f for f in (layout.POOLING_CONFIG, layout.LENGTH_CONFIG) if _exists(name, f)]
    for file in (*configs, weights):
        hub.hf_hub_download(name, file)
    # The tokenizer comes last, so a download that was cut short is not taken for a whole one.
    return Path(hub.hf_hub_download(name, layout.TOKENIZER)).parent


def _exists(name: str, file: str) -> bool:
    """Fails at once without a network, where a download would retry for half a minute."""
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, file), timeout=_PROBE_TIMEOUT_S)
    except HfHubHTTPError as error:
        # By status: a mirror may omit the header that the library's own "not found" relies on.
        if error.response.status_code == 404:
            return False
        raise
    return True
