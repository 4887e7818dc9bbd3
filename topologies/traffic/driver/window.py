"""A count window, written `300` or `500/250`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    count: int
    slide: int

    def __str__(self) -> str:
        if self.slide == self.count:
            return f"tumbling {self.count}"
        return f"sliding {self.count} by {self.slide}"

    def ends_at(self, tick: int) -> bool:
        return tick % self.slide == 0


def window(text: str) -> Window:
    count, _, slide = text.partition("/")
    parsed = Window(int(count), int(slide or count))
    if not 0 < parsed.slide <= parsed.count:
        raise ValueError(text)
    return parsed
