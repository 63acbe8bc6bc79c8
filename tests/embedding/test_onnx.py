import json
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from grainmesh_api.errors import Unavailable
from grainmesh_node.embedding.hub import fetch
from grainmesh_node.embedding.sources import DEFAULT_SOURCE, load


@pytest.fixture(scope="module")
def model():
    with closing(load(DEFAULT_SOURCE)) as model:
        yield model


@pytest.fixture
def folder(tmp_path):
    """The default model in a flat folder."""
    cached = fetch(DEFAULT_SOURCE)
    (tmp_path / "tokenizer.json").symlink_to(cached / "tokenizer.json")
    (tmp_path / "model.onnx").symlink_to(cached / "onnx/model_quantized.onnx")
    return tmp_path


def cosine(a, b):
    return float(np.frombuffer(a, "<f4") @ np.frombuffer(b, "<f4"))


def test_meaning_counts_for_more_than_words(model):
    query, same, other = model.embed(
        ["Who fixes cars?", "Dana is an automobile mechanic.", "Who bakes bread?"]
    )
    assert model.dimensions == 384
    assert cosine(query, query) == pytest.approx(1, abs=1e-5)
    assert cosine(query, same) > cosine(query, other) + 0.1


def test_a_batch_gives_each_text_its_own_vector(model):
    words = ["tea", "glacier", "violin", "tax law", "penguin", "volcano"]
    texts = [f"{word} " * count for count in (40, 1, 9) for word in words]
    with ThreadPoolExecutor(4) as pool:
        alone = [vector for (vector,) in pool.map(model.embed, ([text] for text in texts))]
    assert all(cosine(a, b) > 0.97 for a, b in zip(model.embed(texts), alone, strict=True))
    assert model.embed([]) == []


def test_a_text_is_cut_at_256_tokens(model):
    def ends_matter(words):
        return model.embed(["the " * words + "cat"]) != model.embed(["the " * words + "dog"])

    assert ends_matter(253)  # Two more tokens mark the start and the end.
    assert not ends_matter(254)


@pytest.mark.parametrize("text", ["", " \n", "\0", "\ud800", "日本語 🎉", "x" * 1_000_000], ids=len)
def test_any_text_has_a_vector(model, text):
    (vector,) = model.embed([text])
    assert math.isclose(cosine(vector, vector), 1, abs_tol=1e-5)


def test_a_folder_is_the_same_model_from_any_directory(model, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    local = load(folder.name)
    assert (local.source, local.identity) == (str(folder.resolve()), model.identity)
    assert local.embed(["hello"]) == model.embed(["hello"])
    local.close()
    with pytest.raises(Unavailable, match="closed"):
        local.embed(["hello"])


def test_other_weights_are_another_model(model, folder):
    weights = (folder / "model.onnx").read_bytes()
    # Field 6 of an ONNX model is its description.
    (folder / "model_quantized.onnx").write_bytes(weights + b"\x32\x01x")
    assert load(str(folder)).identity != model.identity


def test_the_models_own_settings_are_followed(model, folder):
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 4}))
    tuned = load(str(folder))
    assert tuned.identity != model.identity
    assert cosine(*tuned.embed(["green tea"]), *model.embed(["green tea"])) < 0.9
    assert tuned.embed(["green tea cup"]) == tuned.embed(["green tea"])


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json"])
def test_a_missing_or_damaged_file_is_unavailable(folder, name):
    (folder / name).unlink()
    with pytest.raises(Unavailable, match="must hold"):
        load(str(folder))
    (folder / name).write_text("not a model")
    with pytest.raises(Unavailable, match="cannot load"):
        load(str(folder))
