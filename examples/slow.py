"""A slow program for docs/guide.md: it looks words up in a list."""

import random
from collections.abc import Container


def invent_words(count: int) -> list[str]:
    words = []
    for _ in range(count):
        words.append("".join(random.choices("abcdefgh", k=4)))
    return words


def count_known(words: list[str], dictionary: Container[str]) -> int:
    known = 0
    for word in words:
        known += word in dictionary
    return known


random.seed(1)
print(count_known(invent_words(200000), list(invent_words(300))), "words are known")
