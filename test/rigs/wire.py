"""Encodes protobuf fields and splits traces, for inputs that no real program would write."""

import zlib


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def packets_of(trace: bytes) -> list[bytes]:
    """Each with its tag and length, so that they can be joined again."""
    packets, start = [], 0
    while start < len(trace):
        last = next(at for at in range(start + 1, len(trace)) if trace[at] < 128)
        end = last + 1 + sum((byte & 127) << 7 * i for i, byte in enumerate(trace[start + 1:last + 1]))
        packets.append(trace[start:end])
        start = end
    return packets


def contents_of(packet: bytes, tag_bytes: int = 1) -> bytes:
    """What follows the tag and the length."""
    return packet[next(at for at in range(tag_bytes, len(packet)) if packet[at] < 128) + 1:]


def inflated(trace: bytes) -> bytes:
    """The same trace with no compressed packets. The last may be cut off."""
    tag = varint(50 << 3 | 2)
    return b"".join(zlib.decompressobj().decompress(contents_of(contents_of(packet), len(tag)))
                    if contents_of(packet).startswith(tag) else packet for packet in packets_of(trace))
