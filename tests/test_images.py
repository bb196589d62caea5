"""Images, against Pillow and transformers' processors."""

import base64
import io
import json
import random
import struct
import subprocess
import zlib

import graphs
import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps
from serving import refusal, serve

from bench.onnx_models import resnet50
from bench.photos import encoded, photo
from bench.processes import ROOT

ECHO = "(float[n, 3, h, w] pixel_values) => (float[n, 3, h, w] y) { y = Identity(pixel_values) }"
BYTES = "(uint8[n, h, w, 3] x) => (uint8[n, h, w, 3] y) { y = Identity(x) }"
SMALL = photo().resize((61, 40))
MEAN, STD = [0.48, 0.45, 0.4], [0.22, 0.25, 0.3]
PROCESSORS = {
    "ViT": {"size": {"height": 24, "width": 32}},
    "Siglip": {"size": {"height": 24, "width": 24}},
    "DeiT": {"size": {"height": 40, "width": 40}, "crop_size": {"height": 24, "width": 31}},
    "CLIP": {"size": {"shortest_edge": 33}, "crop_size": {"height": 32, "width": 32}},
    "Bit": {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}},
    "MobileNetV1": {"size": {"shortest_edge": 40}, "crop_size": {"height": 33, "width": 33}},
    "MobileNetV2": {"size": {"shortest_edge": 40}, "do_center_crop": False},
    "ConvNext": {"size": {"shortest_edge": 32}},
}
FILTERS = ["nearest", "lanczos", "bilinear", "bicubic"]


def wrapped(file):
    return {"b": base64.b64encode(file).decode()}


def upright(file):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")


def processor(family):
    return getattr(transformers, f"{family}ImageProcessorPil")(**PROCESSORS[family], image_mean=MEAN, image_std=STD)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    graphs.save_model(folder / "bytes", BYTES)
    graphs.save_model(folder / "white", BYTES, "[image]\nbackground = 255")
    graphs.save_model(folder / "unknown", ECHO)
    for name in FILTERS:
        graphs.save_model(folder / name, BYTES, f'[image]\nresize = [37, 29]\nfilter = "{name}"')
    for family in PROCESSORS:
        processor(family).save_pretrained(graphs.save_model(folder / family, ECHO))
    graphs.save_model(
        folder / "bgr",
        "(float16[n, 8, 9, 3] x) => (float16[n, 8, 9, 3] y) { y = Identity(x) }",
        '[image]\nchannels = "bgr"\nscale = 1\nmean = [104, 117, 123]',
    )
    graphs.save_model(folder / "grey", "(float[1, 1, 8, 9] x) => (float[1, 1, 8, 9] y) { y = Identity(x) }", "[image]")
    graphs.save_model(
        folder / "tagged",
        "(string[n] tag, uint8[n, 2, 2, 3] image) => (string[n] t, uint8[n, 2, 2, 3] y) "
        "{ t = Identity(tag) y = Identity(image) }",
    )
    (graphs.save_model(folder / "detr", ECHO) / "preprocessor_config.json").write_text(
        '{"image_processor_type": "DetrImageProcessor"}'
    )
    with serve(folder, "--max-pixels", "1000000") as client:
        yield client


def tensor(client, model, file):
    return np.array(client.predict(model, [wrapped(file)])[0])


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour, rows, interlaced=0):
    """Pillow writes neither 16-bit colour nor interlaced files."""
    head = struct.pack(">2I5B", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def interlaced(image):
    pixels = np.asarray(image)
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = [row for top, down, left, across in passes for row in pixels[top::down, left::across]]
    return png(*image.size, 8, 2, rows, interlaced=1)


def see_through():
    image = SMALL.copy()
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


DEEP = np.random.default_rng(0).integers(0, 65536, (5, 7, 3)).astype(">u2")
FILES = {
    **{f"JPEG {mode}": encoded(SMALL.convert(mode)) for mode in ("RGB", "L", "CMYK")},
    "JPEG with black ink": encoded(Image.frombytes("CMYK", SMALL.size, see_through().tobytes())),
    "JPEG progressive": encoded(SMALL, progressive=True),
    "JPEG 4:4:4": encoded(SMALL, subsampling=0),
    "JPEG without YCbCr": encoded(SMALL, keep_rgb=True),
    "JPEG with a video after it": encoded(SMALL) + b"\0\0\0\x18ftypmp42",
    "JPEG with stray bytes": encoded(SMALL).replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    **{f"PNG {mode}": encoded(see_through().convert(mode), "PNG") for mode in ("RGB", "RGBA", "L", "LA", "1", "P")},
    "PNG of 4 bits": encoded(SMALL.quantize(16), "PNG", bits=4),
    "PNG of 16 bits": png(7, 5, 16, 2, DEEP),
    "PNG interlaced": interlaced(SMALL),
    "WebP": encoded(SMALL, "WEBP"),
    "WebP lossless with alpha": encoded(see_through(), "WEBP", lossless=True),
    "WebP animated": encoded(SMALL, "WEBP", save_all=True, append_images=[ImageOps.flip(SMALL)]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_has_pillows_pixels(images, name):
    np.testing.assert_array_equal(tensor(images, "bytes", FILES[name]), upright(FILES[name]))


def test_deep_greys_keep_their_high_bits(images):
    np.testing.assert_array_equal(tensor(images, "bytes", png(7, 5, 16, 0, DEEP[..., 0]))[..., 1], DEEP[..., 0] >> 8)
    samples = np.full((8, 8), 3200, ">u2")
    command = [ROOT / "build/env/build/bin/cjpeg", "-precision", "12", "-quality", "100"]
    file = subprocess.run(command, input=b"P5 8 8 4095\n" + samples.tobytes(), capture_output=True, check=True).stdout
    assert set(tensor(images, "bytes", file).flat) == {200}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_image_upright_before_it_is_resized_and_cropped(images, kind, orientation):
    file = encoded(SMALL, kind, orientation)
    np.testing.assert_array_equal(tensor(images, "bytes", file), upright(file))
    np.testing.assert_allclose(
        tensor(images, "CLIP", file), processor("CLIP")(upright(file)).pixel_values[0], atol=1e-6
    )


@pytest.mark.parametrize("name", FILTERS)
def test_noise_of_any_size_is_resized_as_pillow_does_it(images, name):
    seeded = np.random.default_rng(1)
    for height, width in [(1, 1), (37, 29), (2, 150), *seeded.integers(1, 200, (20, 2))]:
        image = Image.fromarray(seeded.integers(0, 256, (height, width, 3), np.uint8))
        actual = tensor(images, name, encoded(image, "PNG"))
        same = actual == np.asarray(image.resize((29, 37), FILTERS.index(name)))
        # Where a centre falls exactly between two pixels, either is nearest.
        assert same.mean() >= (0.93 if name == "nearest" else 1), (height, width)


@pytest.mark.parametrize("family", PROCESSORS)
def test_the_tensor_is_that_of_transformers(images, family):
    for file in (
        encoded(photo()),
        encoded(photo().resize((1401, 700)), progressive=True),
        encoded(photo().resize((700, 1401)), orientation=8),
        encoded(photo("flower"), orientation=6),
    ):
        np.testing.assert_allclose(
            tensor(images, family, file), processor(family)(upright(file)).pixel_values[0], atol=1e-6
        )


def test_channels_may_be_reversed_or_grey_and_alpha_laid_over_a_background(images):
    file = encoded(SMALL, "PNG")
    shrunk = lambda mode: np.asarray(SMALL.convert(mode).resize((9, 8), Image.BILINEAR), float)  # noqa: E731
    np.testing.assert_array_equal(tensor(images, "bgr", file), shrunk("RGB")[..., ::-1] - [104, 117, 123])
    np.testing.assert_allclose(tensor(images, "grey", file)[0], shrunk("L") / 255, atol=1e-6)
    on_white = Image.alpha_composite(Image.new("RGBA", SMALL.size, "white"), see_through()).convert("RGB")
    np.testing.assert_allclose(tensor(images, "white", FILES["PNG RGBA"]), on_white, atol=1)


def test_an_image_may_be_the_body_or_a_named_input_beside_others(images):
    file = encoded(Image.new("RGB", (5, 5), (1, 2, 3)), "PNG")
    assert images.cloud("bytes", file).json() == {"predictions": [[[[1, 2, 3]] * 5] * 5]}
    assert images.post("/v1/models/bytes:predict", file).json() == images.cloud("bytes", file).json()
    instances = [{"tag": "a", "image": wrapped(file), "key": 7}, {"tag": "b", "image": [[[9, 9, 9]] * 2] * 2}]
    assert images.predict("tagged", instances) == [
        {"key": 7, "t": "a", "y": [[[1, 2, 3]] * 2] * 2},
        {"t": "b", "y": [[[9, 9, 9]] * 2] * 2},
    ]


@pytest.mark.parametrize(
    ("model", "instance", "words"),
    [
        *[("bytes", wrapped(FILES[name][:-150]), "cannot be read") for name in ("JPEG RGB", "PNG RGB", "WebP")],
        (
            "bytes",
            wrapped(encoded(SMALL, "GIF")),
            "instances[0] cannot be read as an image: it is in the GIF format; save it as JPEG",
        ),
        ("bytes", wrapped(b""), "is not a JPEG, PNG or WebP"),
        ("bytes", "aGk=", '{"b64": BASE64}'),
        ("bytes", wrapped(png(60_000, 60_000, 8, 2, [])), "60000 by 60000 pixels, but may have 1000000"),
        *[("bytes", wrapped(encoded(Image.new("L", (1001, 1000)), kind)), "1001 by 1000") for kind in ("JPEG", "WEBP")],
        ("tagged", wrapped(FILES["WebP"]), 'lacks the input "tag"'),
        ("unknown", wrapped(FILES["WebP"]), "put preprocessor_config.json beside the model"),
        ("detr", wrapped(FILES["WebP"]), 'processor "DetrImageProcessor"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_prepared_says_why_and_tensors_still_serve(images, model, instance, words):
    assert words in images.fault(model, [instance])
    assert images.predict("detr", [[[[1]], [[2]], [[3]]]]) == [[[[1]], [[2]], [[3]]]]


def test_a_damaged_file_is_read_or_refused(images):
    seeded = random.Random(0)
    for file in seeded.choices([*FILES.values(), encoded(SMALL, orientation=6)], k=300):
        damaged = bytearray(file)
        for _ in range(seeded.randint(1, 4)):
            damaged[int(len(file) * seeded.random() ** 3)] = seeded.randrange(256)
        response = images.cloud("CLIP", {"instances": [wrapped(damaged)]})
        assert (response.status_code, len(response.json())) == (200, 1)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("[image]\n\nrezise = 3", 'line 3: unknown key "rezise"; the keys of image are'),
        ('[image]\nfilter = "cubic"', "line 2: image.filter must be one of"),
        ("[image]\nstd = [1, 0, 1]", "line 2: image.std must not be zero"),
        ("[image]\nmean = [1, 2]", "line 2: image.mean must be one number, or a list of three"),
        ("\n[image]\nresize = 8\ncrop = 9", "line 2: image crops to more than it resizes to"),
        ('[image]\nlayout = "NHWC"\ncrop = 5', "line 1: image makes [1, 5, 5, 3], but"),
        ('[image]\ninput = "x"', "line 2: image.input must name an input"),
        ("image = 3", "line 1: image must be a table"),
        ("[text]", "line 1: text needs a model with the input input_ids"),
    ],
)
def test_a_mistake_in_the_settings_is_reported_with_its_line(tmp_path, toml, words):
    assert f"portent.toml {words}" in refusal("inspect", graphs.save_model(tmp_path / "m", ECHO, toml))


def test_a_resnet_gives_the_labels_and_scores_of_transformers():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    files = [encoded(photo()), encoded(photo("flower").rotate(90, expand=True), "WEBP", orientation=6)]
    pixels = transformers.ConvNextImageProcessorPil.from_pretrained("microsoft/resnet-50")(
        list(map(upright, files)), return_tensors="pt"
    ).pixel_values
    with torch.no_grad():
        logits = model(pixels).logits
    with serve(resnet50() / "model.onnx") as client:
        whole = client.predict("model", list(map(wrapped, files)))
        body = json.dumps({"instances": [wrapped(files[1])], "parameters": {"top_k": 3}})
        (best,) = client.cloud("model", body).json()["predictions"]
        np.testing.assert_allclose(client.predict("model", pixels[:1].tolist()), logits[:1], atol=1e-3)
    np.testing.assert_allclose([answer["scores"] for answer in whole], logits.softmax(-1), atol=1e-4)
    top = logits[1].softmax(-1).topk(3)
    assert best["labels"] == [model.config.id2label[index] for index in top.indices.tolist()]
    assert (best["label"], whole[1]["label"]) == (best["labels"][0], best["labels"][0])
    np.testing.assert_allclose(best["scores"], top.values, atol=1e-4)
