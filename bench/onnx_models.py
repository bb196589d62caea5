"""The ONNX models that are timed."""

from pathlib import Path

import numpy as np
import onnx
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


def resnet50() -> Path:
    """microsoft/resnet-50, exported once."""
    file = CACHE / "test-models/resnet50.onnx"
    if not file.exists():
        import torch
        import transformers

        model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
        partial = file.with_name(".resnet50.onnx")
        axes = {"x": {0: "n"}, "y": {0: "n"}}
        example = (torch.zeros(1, 3, 224, 224),)
        torch.onnx.export(
            model, example, partial, input_names=["x"], output_names=["y"], dynamic_axes=axes, dynamo=False
        )
        partial.rename(file)
    return file
