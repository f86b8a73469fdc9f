"""Where a setting was written, so that a message can point at it."""

from dataclasses import dataclass

from weedctl.errors import InputError

Key = tuple[str | int, ...]
"""The path from the top of a file to one value. Numbers are positions in a list."""

LONGEST_QUOTE = 60


def dotted(key: Key) -> str:
    return ".".join(shorten(str(part)) for part in key)


def shorten(text: str) -> str:
    """A user's text, cut to fit in a message and unable to steer the terminal."""
    kept = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:LONGEST_QUOTE])
    return kept + "..." * (len(text) > LONGEST_QUOTE)


@dataclass(frozen=True)
class Place:
    source: str
    line: int | None = None

    def error(self, key: Key, problem: str) -> InputError:
        """`problem` says what is wrong and how to mend it."""
        where = self.source if self.line is None else f"{self.source}, line {self.line}"
        return InputError(": ".join(part for part in (where, dotted(key), problem) if part))
