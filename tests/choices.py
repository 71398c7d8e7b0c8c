"""Random choices that are recorded as a tree, so that what they made can be made again, smaller.

A generator draws only through Choices, marks its recursive methods with @part, and makes the
simplest thing it can when every draw is 0.
"""

import functools
import random


class Part:
    """The draws of one call, and the calls that it made."""

    def __init__(self, name, draws=(), parts=()):
        self.name = name
        self.draws = list(draws)
        self.parts = list(parts)

    def descendants(self):
        for inner in self.parts:
            yield inner
            yield from inner.descendants()

    def simpler(self):
        """Copies that differ in one place, the boldest changes first."""
        if any(self.draws) or self.parts:
            yield Part(self.name)
        yield from (inner for inner in self.descendants() if inner.name == self.name)
        for at, draw in enumerate(self.draws):
            for less in sorted({0, draw - 1} - {-1, draw}):
                yield Part(self.name, [*self.draws[:at], less, *self.draws[at + 1:]], self.parts)
        for at in range(len(self.parts) - 1):
            yield Part(self.name, self.draws, self.parts[:at] + self.parts[at + 1:])
        for at, inner in enumerate(self.parts):
            for other in inner.simpler():
                yield Part(self.name, self.draws, [*self.parts[:at], other, *self.parts[at + 1:]])


class Choices:
    """Draws from a seed, or else replays a Part, with 0 for whatever that lacks."""

    def __init__(self, source):
        self.rng = None if isinstance(source, Part) else random.Random(source)
        self.script = source if isinstance(source, Part) else Part("")
        self.record = Part("")

    def draw(self, count, share=None):
        """Below `count`; with `share`, 1 that often and otherwise 0."""
        at = len(self.record.draws)
        if self.rng:
            number = int(self.rng.random() < share) if share else self.rng.randrange(count)
        else:
            number = self.script.draws[at] % count if at < len(self.script.draws) else 0
        self.record.draws.append(number)
        return number

    def chance(self, share):
        return self.draw(2, share) == 1

    def one_of(self, *choices):
        return choices[self.draw(len(choices))]

    def some_of(self, choices, count):
        left = list(choices)
        return [left.pop(self.draw(len(left))) for _ in range(min(count, len(left)))]


def part(method):
    name = method.__name__

    @functools.wraps(method)
    def recorded(self, *arguments):
        script, record = self.script, self.record
        if not self.rng:
            done = sum(inner.name == name for inner in record.parts)
            alike = [inner for inner in script.parts if inner.name == name]
            self.script = alike[done] if done < len(alike) else Part(name)
        self.record = Part(name)
        record.parts.append(self.record)
        try:
            return method(self, *arguments)
        finally:
            self.script, self.record = script, record

    return recorded


def shrink(record, make, fails):
    """The shortest failing thing in reach. `make(part)` gives a thing, its text and its record."""
    best, text, record = make(record)
    tried = {text}
    while True:
        for candidate in record.simpler():
            thing, shorter, its_record = make(candidate)
            if len(shorter) < len(text) and shorter not in tried:
                tried.add(shorter)
                if fails(thing):
                    best, text, record = thing, shorter, its_record
                    break
        else:
            return best
