"""The bytes of a saved state, and the signature that says what they hold."""

import hashlib
import json
from typing import Any, NamedTuple

from ._error import Error

# The first byte. A JSON list follows: the state, then whatever the driver keeps beside it.
FORMAT = b"\x01"
_LANGUAGE = "python 1"
_LONGEST_PART = 250

_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def encode(parts: list[Any]) -> bytes:
    return FORMAT + _encoder.encode(parts).encode()


def decode(saved: bytes) -> list[Any]:
    if saved[:1] != FORMAT:
        raise Error("the saved state has an unknown format")
    return list(json.loads(saved[1:].decode()))


def shortened(text: str) -> str:
    """The user reads signatures in messages."""
    if len(text) <= _LONGEST_PART:
        return text
    return f"{text[: _LONGEST_PART - 20]}...{hashlib.sha256(text.encode()).hexdigest()[:16]}"


class Signature(NamedTuple):
    state: str
    partial: str
    settings: str

    def __str__(self) -> str:
        return "; ".join([_LANGUAGE, *self]).removesuffix("; ")

    @staticmethod
    def parse(text: str) -> "Signature":
        match text.split("; ", 3):
            case [language, state, partial, *settings] if language == _LANGUAGE:
                return Signature(state, partial, "".join(settings))
        raise Error("the state was not saved by a Python plugin")
