"""The embedding models that the operator allows. They load and run off the event loop."""

import asyncio
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import structlog
from platformdirs import user_cache_path

from memorix_data.errors import Code, MemorixError
from memorix_data.rules.effects import Passages
from memorix_data.rules.vectors import FLOAT
from memorix_data.services.vectors.passages import Splitter

INSTALL = "pip install '.[embeddings]'"
_RETRY_SECONDS = 30
_PATIENCE_SECONDS = 20
_TEXTS_AT_ONCE = 32
_REGISTRY = threading.Lock()

log = structlog.get_logger()


def unavailable(at: str, problem: str) -> MemorixError:
    return MemorixError.at(Code.EMBEDDINGS_UNAVAILABLE, at, problem)


@dataclass(frozen=True, slots=True)
class Model:
    """A loaded model. Its methods block."""

    encoder: Any
    splitter: Splitter

    def vectors(self, texts: Sequence[str]) -> list[bytes]:
        """A vector for each text, of as much of it as the model reads."""
        return [each.astype(FLOAT).tobytes() for each in self.encoder.embed(texts, _TEXTS_AT_ONCE)]

    def passages(self, texts: Sequence[str]) -> dict[str, Passages]:
        spans = {text: self.splitter.spans(text) for text in texts}
        made = iter(self.vectors([text[start:end] for text in spans for start, end in spans[text]]))
        return {text: Passages(tuple(next(made) for _ in each), each) for text, each in spans.items()}


class Models:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self.installed = find_spec("fastembed") is not None
        self.sources = sources if self.installed else {}
        """The repository or folder of each model that this worker can run."""
        self._loads: dict[str, asyncio.Task[Model | None]] = {}
        self._retry_at: dict[str, float] = {}
        if sources and not self.installed:
            log.warning("embedding models are set, but the extra is not installed", install=INSTALL)

    async def ready(self, name: str) -> Model:
        """The loaded model. A load that failed is tried again after a pause."""
        if name not in self._loads or time.monotonic() > self._retry_at.get(name, float("inf")):
            self._retry_at.pop(name, None)
            self._loads[name] = asyncio.create_task(self._load(name))
        done, _ = await asyncio.wait([self._loads[name]], timeout=_PATIENCE_SECONDS)
        if not done:
            raise unavailable("/vector/model", f"the model {name!r} is still loading; try again shortly")
        if (model := done.pop().result()) is None:
            raise unavailable("/vector/model", f"the model {name!r} did not load; the service's log says why")
        return model

    async def _load(self, name: str) -> Model | None:
        try:
            return await asyncio.to_thread(_open, self.sources[name])
        except Exception as error:  # the hub, the tokenizer and the runtime share no narrower type
            log.error("model did not load", model=name, source=self.sources[name], cause=str(error)[:500])
            self._retry_at[name] = time.monotonic() + _RETRY_SECONDS
            return None


def _open(source: str) -> Model:
    """A model that fastembed does not list is taken to be a mean-pooled `onnx/model.onnx`."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    with _REGISTRY:
        if all(each["model"].lower() != source.lower() for each in TextEmbedding.list_supported_models()):
            # `dim` only describes the model; a set takes its dimensions from the vectors themselves.
            TextEmbedding.add_custom_model(source, PoolingType.MEAN, True, ModelSource(hf=source), dim=0)
    encoder: Any = TextEmbedding(
        source,
        cache_dir=str(user_cache_path("memorix") / "models"),
        threads=max((os.cpu_count() or 1) // 2, 1),  # the rest are left to requests
        specific_model_path=source if Path(source).is_absolute() else None,
    )
    return Model(encoder, Splitter(encoder.model.tokenizer))
