"""Pictures to decode, from the two photographs that come with scikit-learn."""

import io
from typing import Any

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image


def photo(name: str = "china") -> Image.Image:
    return Image.fromarray(load_sample_image(f"{name}.jpg"))


def twelve_megapixels() -> Image.Image:
    """Enlarged, with grain added, so that it compresses to the 3 MB of a phone's photograph."""
    pixels = np.asarray(photo().resize((4000, 3000), Image.Resampling.BICUBIC), np.float32)
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1))
    return Image.fromarray(np.clip(pixels + grain, 0, 255).astype(np.uint8))


def encoded(image: Image.Image, kind: str = "JPEG", orientation: int = 1, **options: Any) -> bytes:
    file, exif = io.BytesIO(), Image.Exif()
    if orientation != 1:
        exif[0x112] = orientation
        options["exif"] = exif
    image.save(file, kind, **options)
    return file.getvalue()
