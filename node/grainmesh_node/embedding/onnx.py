"""A sentence-embedding model run in this process by ONNX Runtime."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# ONNX Runtime reports to its maker unless this is set before it is loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from grainmesh_api.errors import Unavailable
from grainmesh_node.embedding import layout
from grainmesh_node.embedding.embedder import Refused

# What MiniLM was trained on. Its ONNX export does not say, and its tokenizer file says 128.
_DEFAULT_MAX_TOKENS = 256
# Far more than a token ever averages, so the cut only spares tokenizing what would be dropped.
_MAX_CHARS_PER_TOKEN = 32
# English has about four, and other scripts and logs fewer.
_BYTES_PER_TOKEN = 3
# Even where the model would read more, one vector for more text blurs its details.
_MAX_CHUNK_TOKENS = 512
# Padding included. Larger batches fall out of the processor's cache and run no faster.
_TOKENS_PER_BATCH = 512


class OnnxEmbedder:
    """An `Embedder` from a folder with ONNX weights and `tokenizer.json`. Vectors have length 1."""

    def __init__(self, folder: Path, source: str) -> None:
        self.source = source
        weights = next((folder / f for f in layout.WEIGHTS if (folder / f).is_file()), None)
        if weights is None or not (folder / layout.TOKENIZER).is_file():
            raise Unavailable(
                f"{folder} must hold {layout.TOKENIZER} and one of {', '.join(layout.WEIGHTS)}"
            )
        try:
            self._pool_first = bool(
                _config(folder / layout.POOLING_CONFIG).get("pooling_mode_cls_token")
            )
            max_tokens = (
                _config(folder / layout.LENGTH_CONFIG).get("max_seq_length") or _DEFAULT_MAX_TOKENS
            )
            self._max_chars = max_tokens * _MAX_CHARS_PER_TOKEN
            self.chunk_bytes: int = min(max_tokens, _MAX_CHUNK_TOKENS) * _BYTES_PER_TOKEN
            tokenizer = Tokenizer.from_file(folder / layout.TOKENIZER)
            tokenizer.truncation = Truncation(max_length=max_tokens)
            tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
            self._session = _open_session(weights)
            with weights.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise Unavailable(f"cannot load the model in {folder} ({error})") from error
        self.identity = f"onnx:{digest[:32]}:{'cls' if self._pool_first else 'mean'}"
        self._threads = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "grainmesh-model")
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self.dimensions = len(self.embed(["probe"])[0]) // 4

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        tokens = [self._tokenize(text) for text in texts]
        vectors = [b""] * len(tokens)
        batches = list(_batches(tokens))
        # Whole batches side by side are a quarter faster than all threads on each in turn.
        each = self._threads.map if len(batches) > 1 else map
        computed = each(self._run, ([tokens[at] for at in batch] for batch in batches))
        for batch, rows in zip(batches, computed, strict=True):
            for at, vector in zip(batch, rows, strict=True):
                vectors[at] = vector.tobytes()
        return vectors

    def close(self) -> None:
        self._session = None  # its idle threads end when it is dropped

    def _tokenize(self, text: str) -> list[int]:
        # A lone surrogate is a valid `str` that the tokenizer refuses.
        return self._tokenizer.encode(text[: self._max_chars].encode(errors="replace").decode()).ids

    def _run(self, rows: list[list[int]]) -> NDArray[np.float32]:
        session = self._session
        if session is None:
            raise Unavailable("the embedding model is closed")
        ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
        mask = np.zeros_like(ids)
        for at, row in enumerate(rows):
            ids[at, : len(row)] = row
            mask[at, : len(row)] = 1
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        try:
            (states,) = session.run([self._output], {name: known[name] for name in self._inputs})
        except Exception as error:
            raise Unavailable(f"the model {self.source} failed ({error!r})") from error
        if states.ndim == 3:
            # A sum points the same way as a mean, and the length is set below.
            states = states[:, 0] if self._pool_first else (states * (mask > 0)[..., None]).sum(1)
        lengths = np.linalg.norm(states, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise Refused(f"the model {self.source} gave a vector that is zero or not finite")
        return np.asarray(states / lengths, "<f4")


def _config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _open_session(weights: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


def _batches(tokens: list[list[int]]) -> Iterator[list[int]]:
    """Positions of texts of like length, since each is padded to its batch's longest."""
    batch: list[int] = []
    for at in sorted(range(len(tokens)), key=lambda at: len(tokens[at])):
        if batch and (len(batch) + 1) * len(tokens[at]) > _TOKENS_PER_BATCH:
            yield batch
            batch = []
        batch.append(at)
    if batch:
        yield batch
