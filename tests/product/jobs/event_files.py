"""Reads TensorBoard's event files from the formats' descriptions, and checks every checksum."""

import struct

TAGS = {
    "loss": "train/loss",
    "lr": "train/lr",
    "grad_norm": "train/grad_norm",
    "tokens_seen": "train/tokens_seen",
    "step_ms": "speed/step_ms",
    "tokens_per_s": "speed/tokens_per_s",
    "val_loss": "val/loss",
    "val_accuracy": "val/accuracy",
}


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


assert crc32c(b"123456789") == 0xE3069283, "the check value of the CRC catalogue"


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def records(content):
    """The whole records, since a job may be writing the last."""
    while len(content) >= 12:
        assert content[8:12] == checksum(content[:8])
        end = 12 + int.from_bytes(content[:8], "little")
        if len(content) < end + 4:
            return
        assert content[end : end + 4] == checksum(content[12:end])
        yield content[12:end]
        content = content[end + 4 :]


def varint(data):
    length = next(place for place, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7F) << 7 * p for p, byte in enumerate(data[:length])), data[length:]


def fields(message):
    while message:
        key, message = varint(message)
        if key & 7 == 0:
            value, message = varint(message)
        else:
            size, message = varint(message) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], message)
            value, message = message[:size], message[size:]
        yield key >> 3, value


def paths_in(folder):
    return sorted(folder.glob("*tfevents*"))


def read_scalars(folder):
    """For each tag, the step, value and time of all its events. No event replaces another."""
    scalars = {}
    for path in paths_in(folder):
        events = [dict(fields(record)) for record in records(path.read_bytes())]
        assert not events or events[0][3] == b"brain.Event:2"
        for event in events:
            (time,) = struct.unpack("<d", event[1])
            for _, value in fields(event.get(5, b"")):
                (_, tag), (_, number) = fields(value)
                point = (event[2], *struct.unpack("<f", number), time)
                scalars.setdefault(tag.decode(), []).append(point)
    return scalars


def expected_scalars(lines):
    """For each tag, the steps and values that these lines of metrics.jsonl should give."""
    scalars = {}
    for line in lines:
        for key in TAGS.keys() & line.keys():
            (number,) = struct.unpack("f", struct.pack("f", line[key]))
            scalars.setdefault(TAGS[key], []).append((line["step"], number))
    return scalars
