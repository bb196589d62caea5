"""Triton's own server, as nvidia-pytriton ships it: with the Python back end only, here calling ONNX Runtime."""

import os
import sys
from typing import Any

import numpy as np
import onnxruntime
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["MODEL"], options)


@batch
def infer(x: Any) -> dict[str, Any]:
    return {"y": session.run(None, {"x": x})[0]}


# The back end starts an interpreter of its own, which has to find this one's libraries.
os.environ |= {"LD_LIBRARY_PATH": f"{sys.prefix}/lib", "PYTHONHOME": sys.prefix}
http_port, grpc_port = map(int, sys.argv[1:])
config = TritonConfig(
    http_address="127.0.0.1", http_port=http_port, grpc_address="127.0.0.1", grpc_port=grpc_port, allow_metrics=False
)
with Triton(config=config) as triton:
    inputs, outputs = ([Tensor(name=name, dtype=np.float32, shape=(-1,))] for name in "xy")
    triton.bind("mlp", infer, inputs, outputs, config=ModelConfig(max_batch_size=64))
    triton.serve()
