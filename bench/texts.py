"""English of realistic lengths, from the Python manual that comes with the interpreter."""

import random
from pydoc_data.topics import topics


def mixed_texts(count: int, longest_words: int = 100) -> list[str]:
    """Mostly queries and sentences, with a tail of paragraphs: log-normal, with a median of 16 words."""
    words = [word for word in " ".join(topics.values()).split() if word.rstrip(".,").isalpha()]
    seeded = random.Random(0)
    sizes = [min(longest_words, max(2, round(seeded.lognormvariate(2.8, 0.8)))) for _ in range(count)]
    starts = [seeded.randrange(len(words) - longest_words) for _ in sizes]
    return [" ".join(words[start : start + size]) for start, size in zip(starts, sizes, strict=True)]
