"""Format counts and sentences for messages."""

from __future__ import annotations


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def printable(line: str) -> str:
    """Replace control characters with spaces, so that text from a log cannot move the cursor or start a new line."""
    return line if line.isprintable() else "".join(each if each.isprintable() else " " for each in line)
