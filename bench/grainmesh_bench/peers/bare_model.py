"""The default embedding model on ONNX Runtime, with nothing around it."""

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from grainmesh_node.embedding import hub, layout
from grainmesh_node.embedding.sources import DEFAULT_SOURCE

# The quickest size: larger batches fall out of the processor's cache.
_TOKENS_PER_BATCH = 512


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _batches(rows: list[list[int]]) -> Iterator[list[list[int]]]:
    """Longest first, so that texts of like length share a batch and little is padding."""
    rows, at = sorted(rows, key=len, reverse=True), 0
    while at < len(rows):
        size = max(1, _TOKENS_PER_BATCH // len(rows[at]))
        yield rows[at : at + size]
        at += size


class BareModel:
    """Shares the cores out evenly among that many callers."""

    def __init__(self, callers: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
        import onnxruntime
        from tokenizers import Tokenizer

        folder = hub.fetch(DEFAULT_SOURCE)
        tokenizer = Tokenizer.from_file(folder / layout.TOKENIZER)
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores() // callers
        weights = next(folder / name for name in layout.WEIGHTS if (folder / name).is_file())
        self._session = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self._callers = callers

    def _run(self, rows: list[list[int]]) -> int:
        ids = np.zeros((len(rows), len(rows[0])), np.int64)
        for at, row in enumerate(rows):
            ids[at, : len(row)] = row
        mask, types = (ids > 0).astype(np.int64), np.zeros_like(ids)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return len(self._session.run(None, inputs)[0])

    def rate(self, texts: Sequence[str]) -> float:
        started = time.perf_counter()
        rows = [self._tokenizer.encode(text).ids for text in texts]
        with ThreadPoolExecutor(self._callers) as threads:
            embedded = sum(threads.map(self._run, _batches(rows)))
        return embedded / (time.perf_counter() - started)
