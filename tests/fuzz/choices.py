"""A fuzzer's bytes as choices, for formats that do not survive flipped bits."""

import random


class Choices(random.Random):
    """Each takes one byte while they last, so changing a byte leaves the choices before it."""

    def __init__(self, data):
        super().__init__(len(data))
        self._bytes = iter(data)

    def getrandbits(self, count):
        byte = next(self._bytes, None) if count <= 8 else None
        return super().getrandbits(count) if byte is None else byte >> 8 - count

    def random(self):
        return (self.getrandbits(8) + super().random()) / 256


def some_bytes(length):
    return [bytes([number]) + random.Random(number).randbytes(length - 1) for number in range(12)]
