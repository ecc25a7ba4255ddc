"""Bytes as a list of edits, for formats that do not survive flipped bits."""

import random


def edits(data):
    """A source of choices for each four bytes, so that changing one leaves the other edits."""
    return [random.Random(data[at : at + 4]) for at in range(1, min(len(data), 25), 4)]


def some_bytes():
    """The first of each says what is edited."""
    return [bytes([number, number, 1, 2, 3]) for number in range(12)]
