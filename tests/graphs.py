"""Small ONNX models, written in ONNX's text syntax."""

import onnx
import onnxruntime

TYPES = {
    "float": "float32", "uint8": "uint8", "int8": "int8", "uint16": "uint16", "int16": "int16", "int32": "int32",
    "int64": "int64", "bool": "bool", "double": "float64", "uint32": "uint32", "uint64": "uint64", "float16": "float16",
}  # fmt: skip

GRAPHS = {
    **{name: f"({kind}[n, m] x) => ({kind}[n, m] y) {{ y = Identity(x) }}" for kind, name in TYPES.items()},
    "strings": "(string[n] x) => (string[n] y) { y = Identity(x) }",
    "binary": "(string[n] x) => (string[n] y_bytes) { y_bytes = Identity(x) }",
    "negate": "(float[n] x) => (float[n] y) { y = Neg(x) }",
    "triple": "(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }",
    "image": "(uint8[n, 2, 2, 3] x) => (float[n, 2, 2, 3] y) { y = Cast<to = 1>(x) }",
    "scalar": "(float x) => (float y) { y = Neg(x) }",
    "batch_of_one": "(float[1, 3] x) => (float[1, 3] y) { y = Softmax(x) }",
    "no_batch": "(float[2, 3] x) => (float[3, 2] y) { y = Transpose(x) }",
    "divide": "(float[n] a, float[n] b) => (float[n] y) { y = Div(a, b) }",
    "quotient": "(int64[n] a, int64[n] b) => (int64[n] y) { y = Div(a, b) }",
    "remainder": "(int8[n, m] a, int8[n, m] b) => (int8[n, m] y) { y = Mod(a, b) }",
    "transpose": "(float[?, ?] x) => (float[?, ?] y) { y = Transpose(x) }",
    "quantizes": """(float[n, 2] x) => (float[n, 2] y) {
        q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero) }""",
    "pair": "(float[2] one, float[3] two) => (float[2] first, float[3] second) { first = Neg(one) second = Neg(two) }",
    "three": """(float[2] input1, float[3] input2, int64[2] input3) => (float[2] a, float[3] b, int64[2] c) {
        a = Identity(input1) b = Identity(input2) c = Identity(input3) }""",
    "tagged": """(string[n] tag, string[n] image, float[n, 2] b) =>
        (string[n] label, string[n] copy, float[n, 2] scores) {
        label = Identity(tag) copy = Identity(image) scores = Softmax(b) }""",
    "row_sum": "(float[n, m] x) => (float[n] y) <int64[1] axes = {1}> { y = ReduceSum<keepdims = 0>(x, axes) }",
    "total": "(float[n, 2] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
    "mixes_rows": "(float[n, 2] x) => (float[n, 2] y) { mean = ReduceMean<axes = [0]>(x) y = Add(x, mean) }",
    "lookup": "(int64[n] x) => (float[n] y) <float[3] table = {10, 20, 30}> { y = Gather(table, x) }",
    "nonzero": "(float[n] x) => (int64[1, k] y) { y = NonZero(x) }",
    "split": "(float[4] x) => (seq(float[k]) y) <int64[2] sizes = {1, 3}> { y = SplitToSequence(x, sizes) }",
    # Takes as long as its input says.
    "count": """(int64 steps) => (float y) <float zero = {0}, bool go = {1}> {
        y = Loop<body = step(int64 i, bool more, float sum) => (bool again, float next) <float one = {1}> {
            again = Identity(more) next = Add(sum, one) }>(steps, go, zero) }""",
}
FOREVER = 2**60


def save(folder, name, text=None):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> g {text or GRAPHS[name]}')
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def save_model(folder, text, toml=None):
    """A model in a folder of its own, with this portent.toml."""
    save(folder, "model", text)
    if toml is not None:
        (folder / "portent.toml").write_text(toml)
    return folder


def save_all(folder):
    for name in GRAPHS:
        save(folder, name)
    return folder


def bare(file, **feed):
    return onnxruntime.InferenceSession(file).run(None, feed)


def save_times(folder, factor):
    """A model whose answer tells which it is."""
    return save(folder, "model", f"(float[n] x) => (float[n] y) <float factor = {{{factor}}}> {{ y = Mul(x, factor) }}")
