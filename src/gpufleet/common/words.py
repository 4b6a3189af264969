"""The little grammar that messages need."""

from __future__ import annotations


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
