"""Sound inputs for each target, which it must accept. An input starts with the letter of an entry in the target."""

import base64
import gzip
import io
import json
import struct
import zlib

import onnx
from PIL import Image

from bench import protocols
from tests.batching import tf_record

# In the order of sample_models.cc.
PAIRS, MATRICES, STRINGS, TYPES, FORMS, COLUMNS, DECLARED, EMBEDS, CLASSIFIES, IMAGES, GREY, MAPS = "0123456789ab"


def spelled(part):
    if isinstance(part, bytes):
        return part
    return (part if isinstance(part, str) else json.dumps(part, separators=(",", ":"), ensure_ascii=False)).encode()


def case(start, *parts):
    """The entry's letter and its choices, and then the parts. What isn't text or bytes is written as JSON."""
    return start.encode() + b"\x1e".join(map(spelled, parts))


def b64(data):
    return base64.b64encode(data).decode()


def field(number, *values):
    """A protobuf field that holds bytes, text or other fields."""
    return protocols.field(number, b"".join(map(spelled, values)))


def image(kind, mode="RGB", orientation=6, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = io.BytesIO()
    Image.radial_gradient("L").resize((9, 7)).convert(mode).save(file, kind, exif=exif, **options)
    return file.getvalue()


def infer_message(name, datatype, shape, contents=b"", raw=b""):
    tensor = field(5, field(1, name), field(2, datatype), field(3, bytes(shape)), field(5, contents))
    return tensor + field(6, field(1, name)) + field(4, field(1, "note"), field(2, b"\x08\x01")) + raw


def tensors():
    floats = struct.pack("<4f", 1, 2.5, -3, 4)
    proto = onnx.helper.make_tensor("x", onnx.TensorProto.FLOAT, [2, 2], [1, 2, 3, 4]).SerializeToString()
    typed = {"uint8": [[255]], "int64": [-9], "string": ["é", {"b64": "/w=="}], "bool": True, "float16": [0.5]}
    typed |= {"float64": [1e-9, 2], "uint64": 18446744073709551615, "bfloat16": [3], "int8": None}
    forms = {"map": {"a": 1.5, "b": 2}, "ids": {"7": 1}, "list": [[1, 2], [3]]}
    png = {"b64": b64(image("PNG"))}
    matrix = {"name": "x", "datatype": "FP32", "shape": [2, 2]}
    outputs = [{"name": "x", "parameters": {"binary_data": True}}]
    yield case("c" + PAIRS, {"instances": [[1, 2.5], {"x": [-3e22, 4], "key": "k"}, "5,6"], "parameters": {"a": [0]}})
    yield case("c" + MATRICES, '{"instances": [[[1, NaN], [-Infinity, 0.12345678]], [[1e-7]]]}')
    yield case("c" + STRINGS, {"instances": ["a\n", {"b64": "AAE="}, {"x": "b", "key": 3}]})
    yield case("c" + TYPES, {"instances": [typed]})
    yield case("c" + FORMS, {"instances": [forms]})
    yield case("c" + COLUMNS, {"instances": [{"age": 1.5, "count": 2, "city": "x", "member": True}, '1,2,"a",false']})
    yield case("c" + DECLARED, {"instances": [{"a": [1, 2], "b": None, "c": "x"}], "parameters": {"top_k": 1}})
    yield case("c" + EMBEDS, {"instances": ["ab a", {"text": "a " * 20, "key": 1}], "parameters": {"truncate": True}})
    yield case("c" + CLASSIFIES, {"instances": [{"text": "a", "text_pair": "ab"}]})
    yield case("c" + IMAGES, {"instances": [png, {"image": png, "key": "k"}]})
    yield case("t" + MATRICES, {"inputs": {"x": [[[1, 2.5], [-300.125, 4]]]}, "signature_name": ""})
    yield case("t" + TYPES, {"inputs": typed})
    yield case("t" + FORMS, {"inputs": forms})
    yield case("e" + PAIRS, {"input": [1, 2, 3, 4], "outputType": "raw", "outputFormat": "namedObject"})
    yield case("e" + PAIRS, {"input": [b64(floats)], "inputType": "raw", "inputFormat": "orderedArray"})
    yield case("e" + PAIRS, {"input": {"x": b64(proto)}, "type": "pb"})
    yield case("e" + FORMS, {"input": forms})
    yield case("e" + TYPES, {"input": typed})
    yield case("o" + PAIRS, {"id": "1", "inputs": [matrix | {"data": [[1, 2], [3, 4]]}], "outputs": outputs})
    yield case("o" + PAIRS, {"inputs": [matrix | {"parameters": {"binary_data_size": 16}}]}, floats)
    words = {"name": "x", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 6}}
    yield case("o" + STRINGS, {"inputs": [words], "parameters": {"binary_data_output": True}}, b"\2\0\0\0ab")
    yield case("o" + TYPES, {"inputs": [{"name": "bool", "datatype": "BOOL", "shape": [1], "data": [True]}]})
    yield case("g" + PAIRS, infer_message("x", "FP32", [2, 2], field(6, floats)))
    yield case("g" + STRINGS, infer_message("x", "BYTES", [1], raw=field(7, b"\2\0\0\0ab")))
    for name, datatype, number in [("int8", "INT8", 2), ("uint16", "UINT16", 4), ("bool", "BOOL", 1)]:
        yield case("g" + TYPES, infer_message(name, datatype, [2], field(number, b"\1\0")))
    yield case("m" + EMBEDS, {"model": "m", "input": ["a", "ab"], "encoding_format": "base64", "dimensions": 2})
    for dtype in [*range(1, 14), 16]:
        values = [b"a", b""] if dtype == onnx.TensorProto.STRING else [1, 0]
        yield case("p", onnx.helper.make_tensor("x", dtype, [1, 2], values).SerializeToString())
    yield case("p", onnx.helper.make_tensor("x", onnx.TensorProto.FLOAT, [4], floats, raw=True).SerializeToString())
    yield case("f0", "0,-1.5,16777217,0.30000001192092896,1e-45,3.4028235e38,123456.789 ,1E+2,8.589973e9")
    yield case("f1", "01,.5,5.,inf,-nan,0.000001234567")
    yield case("b", "w6k-_w==")


def example(**features):
    entries = (field(1, field(1, name), field(2, value)) for name, value in features.items())
    return field(1, *entries)


def files():
    rows = 'age,count,city,member,key\r\n1.5,2,"a ""b""\nc",true,k\n\n-3e2,4,d,0,l\n'
    floats = field(2, field(1, struct.pack("<2f", 1, 2)))
    whole = field(3, field(1, b"\7"))
    yield case(f"i{COLUMNS}10", rows)
    yield case(f"i{COLUMNS}10", gzip.compress(rows.encode(), mtime=0))
    yield case(f"i{COLUMNS}00", "\ufeffA title\nCity;AGE;count;member;more\né;1,5;2;true;x\n")
    yield case(f"i{PAIRS}13", "1\t2\r3.25\t4\r")
    yield case(f"i{DECLARED}10", "1, 2, , x\n3, 4, 5, y")
    yield case(f"i{COLUMNS}20", '{"age": 1, "count": 2, "city": "x", "member": true, "key": 1}\n"1,2,a,1"\n')
    yield case(f"i{PAIRS}20", '[1, 2]\n{"x": [3, 4], "key": "k"}\n')
    yield case(f"i{MATRICES}40", {"instances": [[[1, 2]], [[3], [4]]]})
    yield case(f"i{EMBEDS}30", "ab a\n\na\n")
    yield case(f"i{CLASSIFIES}10", "text,text_pair,key\na,ab,1\n")
    yield case(f"i{STRINGS}50", tf_record(b"a") + tf_record(b"bc"))
    yield case(f"i{IMAGES}00", image("PNG"))
    yield case("r" + DECLARED, example(a=floats, b=whole, key=field(1, field(1, "k"))), [1, 2, 3])
    yield case("r" + MATRICES, [[1]])
    yield case("r" + PAIRS, example(x=floats))
    yield case("r" + EMBEDS, example(text=field(1, field(1, "ab"))), "a")
    yield case("r" + IMAGES, example(image=field(1, field(1, image("WEBP", lossless=True)))))
    yield case("p20", '"a"\n{"messages": [{"role": "user", "content": "b"}], "key": 1, "stop": ["x"]}\n')
    yield case("p10", "text,key\nhello,1\n")
    yield case("p30", "one\ntwo\n")
    yield case("l03", "a\r\nb\rc\n\nd")
    yield case("l19", "\r\n" + "long " * 9 + "\r\ne\r")
    for model in [IMAGES, GREY]:
        yield case("m" + model, image("JPEG", optimize=True))
        yield case("m" + model, image("JPEG", "CMYK", 3, progressive=True))
        yield case("m" + model, image("PNG", "RGBA", 8))
        yield case("m" + model, image("PNG", "P", 2))
        yield case("m" + model, image("WEBP", orientation=5))


def added(number, content, **options):
    flags = {"lstrip": False, "rstrip": False, "single_word": False, "normalized": False, "special": True}
    return {"id": number, "content": content} | flags | options


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def template(special, number):
    mark = {"SpecialToken": {"id": special, "type_id": 0}}
    first, second = ({"Sequence": {"id": name, "type_id": index}} for index, name in enumerate("AB"))
    frames = {"single": [mark, first], "pair": [mark, first, mark, second]}
    return {"type": "TemplateProcessing", "special_tokens": {special: {"ids": [number]}}} | frames


def steps(key, *items):
    return {"type": "Sequence", key: [{"type": item} if isinstance(item, str) else item for item in items]}


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
WORD_PIECES = {
    "added_tokens": [added(3, "[S]", lstrip=True), added(4, "X", normalized=True, rstrip=True)],
    "normalizer": {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": template("[S]", 3),
    "model": {
        "unk_token": "?",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 9,
        "vocab": numbered(["?", "a", "##b"]),
    },
}
BYTE_PAIRS = {
    "added_tokens": [added(6, "<s>")],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": steps("pretokenizers", {"type": "Digits", "individual_digits": True}, BYTE_LEVEL),
    "post_processor": steps("processors", "ByteLevel", template("<s>", 6)),
    "model": {"type": "BPE", "vocab": numbered(["a", "b", "Ġ", "ab", "Ġab", "1"]), "merges": ["a b", ["Ġ", "ab"]]},
}


def unigram():
    units = [0] * 128
    units[ord("A")] = 0x100 | (ord("A") ^ 1) << 10 | ord("A")  # Its leaf is unit 1, which points at "a".
    charsmap = {"type": "Precompiled", "precompiled_charsmap": b64(struct.pack("<129I", 512, *units) + b"a\0")}
    replace = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    strip = {"type": "Strip", "strip_left": True, "strip_right": True}
    split = {"type": "Split", "pattern": {"String": "-"}, "behavior": "Removed", "invert": False}
    return {
        "normalizer": steps("normalizers", charsmap, "NFKD", "StripAccents", "Lowercase", replace, strip),
        "pre_tokenizer": steps("pretokenizers", split, "Whitespace", METASPACE),
        "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["▁", -1], ["a", -2], ["▁ab", -1.5]]},
    }


def folder(model, request, settings="", **side_files):
    names = ["config", "preprocessor", "tokenizer", "tokenizer_config", "modules", "pooling", "sentences", "prompts"]
    return case("f" + model, settings, *(side_files.get(name, "") for name in [*names, "labels"]), request)


def pipeline():
    yield case("t", WORD_PIECES, "Ab, [S] x  é 中\ta")
    yield case("t", BYTE_PAIRS, "ab ab's 12<s>e\u0301")
    yield case("t", unigram(), " Ab-a  b")
    texts = {"instances": ["ab a", {"text": "a a a a", "text_pair": "ab ab"}], "parameters": {"truncate": True}}
    config = {"max_position_embeddings": 9, "model_type": "roberta", "pad_token_id": 1}
    yield folder(
        EMBEDS,
        texts,
        config=config,
        tokenizer=WORD_PIECES,
        tokenizer_config={"model_max_length": 1e30},
        modules=[{"type": f"models.{name}"} for name in ["Transformer", "Pooling", "Normalize"]],
        pooling={"pooling_mode_cls_token": True, "include_prompt": True},
        sentences={"max_seq_length": 8, "do_lower_case": True},
        prompts={"default_prompt_name": "q", "prompts": {"q": "a "}},
    )
    settings = '[text]\nmax_tokens = 6\ntruncate = true\nprefix = "a"\n[output]\npooling = "max"\nnormalize = true\n'
    yield folder(EMBEDS, texts, settings, tokenizer=BYTE_PAIRS)
    labels = {"id2label": {"0": "no", "1": "yes"}, "problem_type": "multi_label_classification"}
    yield folder(CLASSIFIES, texts, config=config | labels, tokenizer=WORD_PIECES)
    processor = {"size": {"shortest_edge": 6}, "crop_size": {"height": 4, "width": 5}, "crop_pct": 0.9, "resample": 1}
    processor |= {"image_mean": [0.5, 0.4, 0.3], "image_std": 0.2, "rescale_factor": 0.01, "do_normalize": True}
    png = image("PNG", "RGBA")
    for family in ["CLIP", "ConvNext"]:
        named = processor | {"image_processor_type": f"{family}ImageProcessor"}
        yield folder(IMAGES, png, config=labels, preprocessor=named)
    settings = '[image]\nresize = [5, 6]\ncrop = 3\nfilter = "nearest"\nchannels = "BGR"\nbackground = [0, 9, 255]\n'
    settings += 'scale = 0.5\nmean = 1\nstd = [1, 2, 3]\nlayout = "NCHW"\n[output]\nlabels = "labels.txt"\ntop_k = 1\n'
    yield folder(IMAGES, png, settings, labels="no\nyes\n")
    yield folder(GREY, png, "[image]\nresize = 4\n")
    settings = 'key = "id"\n[[column]]\nname = "a"\nsize = 2\ndefault = 1.5\n[[column]]\nname = "b"\ntype = "boolean"\n'
    settings += 'input = "x"\n[[column]]\nname = "c"\nignore = true\n[output]\nactivation = "sigmoid"\n'
    yield folder(DECLARED, {"instances": [{"b": True, "id": 1}, "1,,0,x"]}, settings)
    yield folder(STRINGS, {"instances": [{"a": None}]}, '[[column]]\nname = "a"\ndefault = "none"\n')


def grammar():
    yield case("g", 'root ::= item ("," item){0,3} # A list.\nitem ::= [^,\\x00-\\x1F]+ | "\\u00e9" .?\n', "a,é,bc")
    yield case("g", 'root ::= (\n root "+" root | [0-9]{2,} | "" ) "\\U0001F642"*', "12+345🙂")
    item = {"type": ["string", "null"], "minLength": 1, "maxLength": 3}
    properties = {
        "a": {"type": "integer", "exclusiveMinimum": -15, "maximum": 1200},
        "b": {"type": "array", "items": {"$ref": "#/$defs/item"}, "minItems": 1, "maxItems": 2},
        "c": {"anyOf": [{"enum": ['x"', 1.5, None]}, {"const": {"k": []}}, {"$ref": "#"}]},
        "d": {"type": "number", "minimum": 0, "maximum": 9},
    }
    schema = {"$defs": {"item": item}, "properties": properties, "required": ["a"], "additionalProperties": False}
    yield case("s", schema, '{"a":7,"b":["é"],"d":0.5}')
    yield case("s", {"type": "object", "additionalProperties": True}, '{"k": [1e3, true]}')
    yield case("c1", "<|im_start|>system\nBe brief.<|im_end|>", "1 Hi <|im_end|>", "2\ue0000\ue000", "1</s>")
    yield case("c0", "<start_of_turn>", "0Be brief.", "1<end_of_turn> ")
    yield case("c0", "[INST] <<SYS>> content.strip() bos_token + '[INST] ' ' + eos_token", "1[INST]", "2a", "1b")
    yield case("t1", "éé!", "aé éé éé! b")


def gguf(architecture, weight_type, size):
    def text(words):
        return struct.pack("<Q", len(words)) + words.encode()

    def setting(key, value):
        if isinstance(value, str):
            return text(key) + struct.pack("<I", 8) + text(value)
        return text(key) + (struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value))

    sizes = {"block_count": 1, "embedding_length": size, "feed_forward_length": size, "attention.head_count": 1}
    sizes |= {"context_length": 8, "attention.layer_norm_rms_epsilon": 1e-5, "rope.scaling.type": "linear"}
    sizes |= {"rope.freq_base": 1e4, "attention.head_count_kv": 1, "attention.key_length": size, "vocab_size": size}
    settings = {"general.architecture": architecture} | {f"{architecture}.{key}": sizes[key] for key in sizes}
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    norms = ["attn_norm", "ffn_norm", *(["attn_q_norm", "attn_k_norm"] if architecture == "qwen3" else [])]
    shapes = {"token_embd": [size, size], "output_norm": [size], "rope_freqs": [size // 2]}
    shapes |= {f"blk.0.{name}": [size, size] for name in matrices} | {f"blk.0.{name}": [size] for name in norms}
    file = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(settings))
    file += b"".join(setting(key, value) for key, value in settings.items())
    offset = 0
    for name, shape in shapes.items():
        kind, row_bytes = weight_type if len(shape) == 2 else (0, 4 * shape[0])
        file += text(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
        offset += row_bytes * (size if len(shape) == 2 else 1)
    return file


def checkpoint(family, **settings):
    config = {"architectures": [f"{family}ForCausalLM"], "model_type": family.lower(), "tie_word_embeddings": True}
    config |= {"vocab_size": 4, "num_hidden_layers": 1, "hidden_size": 4, "intermediate_size": 4, "head_dim": 2}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    matrices = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ["gate", "up", "down"]]
    shapes = {"embed_tokens": [4, 4], "norm": [4]} | {f"layers.0.{name}": [4, 4] for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": [4] for name in ["input", "post_attention"]}
    header = {
        f"model.{name}.weight": {"dtype": "BF16", "shape": shape, "data_offsets": [at, at + 2 * 4 ** len(shape)]}
        for at, (name, shape) in zip(range(0, 999, 32), shapes.items(), strict=False)
    }
    return case("c", config | settings, header)


def graph(body):
    constants = "<float[2,2] w = {1,2,3,4}, int64[2] shape = {0,2}>"
    text = f'<ir_version: 9, opset_import: ["" : 18]> g (float[N,2] x) => (float[N,2] y) {constants} {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer[0].external_data.add(key="location", value="weights.bin")
    return case("o", model.SerializeToString())


def models():
    yield graph("a = MatMul(x, w) b = Softmax<axis = 1>(a) c = Concat<axis = -1>(a, b) y = Reshape(c, shape)")
    yield graph(
        "k = Constant<value = float[1] {2}>() a = Add(x, k) b = ArgMax<axis = 1, keepdims = 0>(a) y = Gather(w, b)"
    )
    yield graph("a = Conv(x, w) b = Flatten(a) c, d = ai.onnx.ml.LinearClassifier(b) y = Gemm(d, w)")
    yield case("g", gguf("llama", (1, 64), 32))
    yield case("g", gguf("qwen3", (8, 34), 32))
    header = spelled({"__metadata__": {}, "a": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]}})
    yield case("s", struct.pack("<Q", len(header)) + header + bytes(8))
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    yield checkpoint("Llama", rope_scaling=scaling, attention_bias=False, layer_types=["full_attention"])
    yield checkpoint("Mistral", rope_parameters={"type": "linear", "factor": 2, "rope_theta": 5}, sliding_window=8)
    settings = {"eos_token": "<s>", "pad_token": {"content": "a"}, "added_tokens_decoder": {"7": added(7, "<e>")}}
    settings |= {"chat_template": [{"name": "default", "template": "t"}]}
    yield case("v0", BYTE_PAIRS, settings, "", {"eos_token_id": [6, 7]})
    vocabulary = numbered(["a", "b", "ab", "▁", *(f"<0x{byte:02X}>" for byte in range(256))])
    pieces = {"type": "BPE", "byte_fallback": True, "merges": ["a b"], "vocab": vocabulary}
    tokenizer = {"pre_tokenizer": METASPACE | {"split": False}, "model": pieces}
    yield case("v1", tokenizer, "", {"eos_token": "▁"}, "", "template")


def request(line, *headers, body=b""):
    lines = [f"{line} HTTP/1.1", "Host: localhost:80", *headers, *([f"Content-Length: {len(body)}"] if body else [])]
    return "\r\n".join([*lines, "", ""]).encode() + body


def requests():
    chunks = request("POST /a", "Transfer-Encoding: chunked") + b"2;x=y\r\nab\r\n0\r\nT: u\r\n\r\n"
    yield case("h2", chunks + request("PUT http://h/b?c", "Expect: 100-continue", body=b"de") + b"\r\n")
    yield case("h0", "GET / HTTP/1.0\r\nConnection: keep-alive\r\nAccept-Encoding: gzip\r\nA: b\r\n c\r\n\r\n")
    yield case("r", request("GET /v1/projects/%70/models?pageSize=5&pageToken=", "X-Request-Id: r1"))
    yield case("r", request("GET /v1/projects/p/jobs?filter=jobId:a*+AND+state:FAILED", "Origin: http://[::1]:3"))
    asking = ["Origin: https://example.test", "Access-Control-Request-Headers: a, b"]
    for path in ["/v1beta1/projects/p/models/m/versions/1:predict", "/v2/models/m/infer", "/v1/sessions/s:execute"]:
        yield case("r", request(f"OPTIONS {path}", *asking, "Inference-Header-Content-Length: 2"))
    packed = gzip.compress(b'{"ready": true}', mtime=0)
    yield case("r", request("POST /v2/repository/index", "Content-Encoding: gzip", body=packed))
    yield case("r", request("HEAD /healthz", "Authorization: bearer  x"))
    yield case("z", packed)
    yield case("z", zlib.compress(b"ab" * 999))
    messages = [{"role": "system", "content": "a"}, {"role": "user", "content": "é"}]
    sampling = {"temperature": 0.5, "top_k": 3, "top_p": 0.9, "seed": 1, "stop": ["x"], "max_tokens": 9}
    yield case("s", {"handle": "h"})
    yield case("s", {"messages": messages, "json_schema": {"type": "string"}, "keep": True} | sampling)
    yield case("s", {"text": "a", "grammar": 'root ::= "a"', "token_offset": 1, "ts_interval": None})
    parts = {"role": "user", "content": [{"type": "text", "text": "b"}]}
    shape = {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": {}}}
    streams = {"stream": True, "stream_options": {"include_usage": True}, "n": 1, "tools": [], "logit_bias": {}}
    yield case("c0", {"model": "m", "messages": [*messages, parts], "response_format": shape} | streams)
    yield case("c1", {"model": "m", "prompt": "a", "echo": False, "user": "u"} | sampling)
    yield case("m", {"name": "m", "labels": {"a": "b"}, "regions": ["r"], "onlinePredictionLogging": True})
    yield case("m", {"name": "v", "deployment_uri": "models/v", "autoScaling": {"minNodes": 1}})
    job = {"modelName": "m", "dataFormat": "CSV", "inputPaths": ["a*"], "outputPath": "o", "batchSize": "8", "topK": 2}
    yield case("m", {"jobId": "j", "prediction_input": job | {"decimal": "comma", "inputOptions": {"seed": 1}}})
    yield case("q", "5", "", 'jobId:"a*" AND state=FAILED')


def listing(*paths):
    plain = [{"type": "file", "path": path, "size": 2, "oid": "ab"} for path in paths]
    return [{"type": "directory"}, plain[0] | {"lfs": {"size": 9, "oid": "cd"}}, *plain[1:]]


def state():
    yield case("h", {"sha": "0123abc"})
    yield case("h", listing("m-Q4_K_M.gguf", "m.q8_0.gguf", "mmproj-f16.gguf", "m-f16-00001-of-00002.gguf"))
    yield case("h", listing("onnx/model.onnx", "onnx/config.json", "tokenizer.json", "1_Pooling/config.json"))
    yield case("h", listing("model.safetensors.index.json", "config.json"))
    yield case("H1", '<a>; rel="last", <b>; rel="next"', "bytes 1-4/5")
    yield case("H3", "", "", '"api";r=0;t=55', "Slow down.")
    yield case("i", "**/{c,\\[d]}")
    yield case("i", "?/[a-g]*")
    yield case("n", "org/repo-1.5")
    yield case("n", "file:///a%20b/c")
    yield case("v", "v9.01", "v10", "v010a")
    origin = {"repository": "a/b", "file": "", "quantize": "q8_0"}
    placed = {"model": "m", "files": {"m": {"size": 1, "sha256": "ab"}}, "sources": {"s": "cd"}}
    yield case("p", {"version": 1, "origin": origin, "commit": "c"} | placed)
    settings = {"format": "", "decimal": "", "batch_size": 0, "top_k": None, "truncate": False, "system": ""}
    settings |= {"raw_prompts": False, "max_output_tokens": None, "input_options": ""}
    model = {"name": "m", "file": "m.onnx", "sha256": ""}
    job = {"format": 1, "model": model, "inputs": [], "settings": settings, "shards": 1}
    progress = {"format": 1, "progress": 0.5, "complete": False, "next": {"file": 1, "offset": 2}, "sizes": [0, 0, 0]}
    progress |= {"run_file": 1, "run_line": 1, "run_count": 2, "run_truncated": False}
    progress |= {"predictions": 2, "errors": 0, "truncated": 0}
    yield case("j", b"\n".join(map(spelled, [job, ["a.csv", 1, 2], ["b.csv", 3, 4]])), progress)


SEEDS = {target.__name__: target for target in [files, grammar, models, pipeline, requests, state, tensors]}
