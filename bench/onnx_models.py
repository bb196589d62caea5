"""The ONNX models that are timed."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from bench.processes import CACHE


def save(graph: onnx.GraphProto, file: Path) -> Path:
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), file)
    return file


def floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def mlp(file: Path, sizes: tuple[int, ...] = (32, 128, 128, 10)) -> Path:
    random = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for layer in range(1, len(sizes)):
        for name, shape in [(f"w{layer}", sizes[layer - 1 : layer + 1]), (f"b{layer}", (sizes[layer],))]:
            weights.append(numpy_helper.from_array(random.normal(0, 0.1, shape).astype(np.float32), name))
        last = layer == len(sizes) - 1
        nodes.append(helper.make_node("Gemm", [value, f"w{layer}", f"b{layer}"], [f"sum{layer}"]))
        value = "y" if last else f"hidden{layer}"
        nodes.append(helper.make_node("Softmax" if last else "Relu", [f"sum{layer}"], [value]))
    return save(
        helper.make_graph(nodes, "mlp", [floats("x", "n", sizes[0])], [floats("y", "n", sizes[-1])], weights), file
    )


def mean(file: Path) -> Path:
    node = helper.make_node("ReduceMean", ["x"], ["y"], axes=[1])
    return save(helper.make_graph([node], "mean", [floats("x", "n", 3 * 224 * 224)], [floats("y", "n", 1)]), file)


def spread(file: Path) -> Path:
    """One number in, and enough out for 3 MB of JSON."""
    factors = np.random.default_rng(0).normal(size=(1, 280_000)).astype(np.float32)
    node, weights = helper.make_node("Mul", ["x", "factors"], ["y"]), [numpy_helper.from_array(factors, "factors")]
    return save(
        helper.make_graph([node], "spread", [floats("x", "n", 1)], [floats("y", "n", factors.size)], weights), file
    )


def exported(repository: str, task: str, example: dict[str, NDArray[Any]], open_axes: dict[int, str]) -> Path:
    """A folder with the transformers model as model.onnx, and its side files. Made once."""
    folder = CACHE / "test-models" / repository.split("/")[1]
    if not folder.exists():
        import torch
        import transformers

        partial = Path(tempfile.mkdtemp(prefix=".", dir=CACHE))
        model = (
            getattr(transformers, f"AutoModelFor{task}").from_pretrained(repository, attn_implementation="eager").eval()
        )
        model.config.save_pretrained(partial)
        if "input_ids" in example:
            transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(partial)
        else:
            shutil.copy(transformers.utils.cached_file(repository, "preprocessor_config.json"), partial)
        torch.onnx.export(
            model,
            tuple(map(torch.from_numpy, example.values())),
            partial / "model.onnx",
            input_names=list(example),
            output_names=["logits"],
            dynamic_axes=dict.fromkeys(example, open_axes) | {"logits": {0: "n"}},
            dynamo=False,
        )
        folder.parent.mkdir(exist_ok=True)
        partial.rename(folder)
    return folder


def resnet50() -> Path:
    return exported(
        "microsoft/resnet-50", "ImageClassification", {"x": np.zeros((1, 3, 224, 224), np.float32)}, {0: "n"}
    )


SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TOKENS = {"input_ids": np.ones((1, 8), np.int64), "attention_mask": np.array([[1] * 7 + [0]])}


def sentiment() -> Path:
    """A text classifier of the size and kind that toxicity classifiers are."""
    return exported(SENTIMENT, "SequenceClassification", TOKENS, {0: "n", 1: "tokens"})


def cross_encoder() -> Path:
    example = TOKENS | {"token_type_ids": np.zeros((1, 8), np.int64)}
    return exported(CROSS_ENCODER, "SequenceClassification", example, {0: "n", 1: "tokens"})
