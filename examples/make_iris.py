"""Writes iris.onnx: a logistic regression on Fisher's iris measurements (1936), as scikit-learn ships them."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression


def main() -> None:
    iris = load_iris()
    measurements = iris.data.astype(np.float32)
    classifier = LogisticRegression(max_iter=1000).fit(measurements, iris.target_names[iris.target])
    model = to_onnx(classifier, measurements[:1], name="iris")
    Path(__file__).with_name("iris.onnx").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main()
