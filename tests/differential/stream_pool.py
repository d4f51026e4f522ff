"""Chooses streams and views for a case, favouring recent results so that steps form chains."""

from model import Stream, Type, View
from random_code import FLOATS, STORED

MOST_ARGUMENTS = 24


class StreamPool:
    def __init__(self, dice, axes):
        self.dice, self.axes, self.count = dice, axes, 0
        self.visible = []  # the most recently written last
        self.scopes = []  # the temporaries of each open scope of the innermost pipeline
        self.unread = []
        self.known_depth = None  # the extent k, if it is the same in every run
        self.is_cheap = dice.chance(0.4)  # whether kernels are small enough to fuse
        # Few streams, often overwritten, are what make it hard to move a step past another.
        self.is_crowded = self.is_cheap and dice.chance(0.6)
        self.read = []

    def new(self, prefix, *fields):
        self.visible.append(Stream(f"{prefix}{self.count}", *fields))
        self.count += 1
        return self.visible[-1]

    def argument(self, axes, type=None):
        return self.new("s", type or self.dice.type(STORED), axes)

    def temporary(self, axes, type, is_boxed=False, span=()):
        stream = self.new("t", type, axes, is_boxed, span)
        self.dice.choice([*self.scopes, self.scopes[-1]]).append(stream)
        return stream

    def declared(self):
        return [stream for scope in self.scopes for stream in scope if not stream.span]

    def has(self, axes):
        return any(stream.axes == axes for stream in self.visible)

    def recent(self, streams):
        takes_last = self.dice.chance(0.35 if self.is_crowded else 0.65)
        return streams[-1] if takes_last else self.dice.choice(streams)

    def mark_read(self, stream):
        self.read.append(stream)
        self.unread = [other for other in self.unread if other != stream]
        return stream

    def mark_written(self, stream):
        self.visible.remove(stream)
        self.visible.append(stream)
        self.unread += [stream] * (stream not in self.unread)
        return stream

    def source(self, axes, type=None, is_plain=False):
        """A plain stream has memory, and elements that are not structs."""
        dice = self.dice
        waiting = [
            s for s in self.unread if s in self.visible and s.axes == axes and not s.is_boxed
        ]
        if waiting and self.is_crowded and dice.chance(0.4):
            return self.mark_read(dice.choice(waiting))
        if self.scopes and axes == self.axes and not is_plain and dice.chance(0.03):
            span = dice.choice(FLOATS), dice.choice(FLOATS)
            return self.temporary(axes, Type("float", len(axes)), span=span)
        known = [
            s for s in self.visible if s.axes == axes and not (s.span or is_plain and s.is_boxed)
        ]
        reuse = 1 if axes == "n" or self.count > MOST_ARGUMENTS else 0.85 if self.scopes else 0.15
        if known and dice.chance(reuse):
            return self.mark_read(self.recent(known))
        return self.argument(axes, type)

    def target(self, axes, type, taken=(), is_plain=False):
        """One that is not plain may be of another type than the one asked for."""
        dice = self.dice
        known = [s for s in self.visible if s.axes == axes and s not in taken and not s.span]
        known = [s for s in known if not is_plain or s.type == type and not s.is_boxed]
        just_read = [s for s in self.read[-4:] if s in known and s not in self.unread]
        if just_read and self.is_crowded and dice.chance(0.45):
            return self.mark_written(dice.choice(just_read))
        if known and dice.chance(0.1 if self.is_crowded else 0.3):
            return self.mark_written(dice.choice(known))
        if not self.scopes or self.count < MOST_ARGUMENTS and dice.chance(0.12):
            return self.argument(axes, type)
        return self.mark_written(self.temporary(axes, type, not is_plain and dice.chance(0.1)))

    def zeros(self, axes, type):
        """Declared in the innermost scope, so that each turn of a loop has a new one."""
        self.scopes[-1].append(self.new("t", type, axes))
        return self.mark_written(self.visible[-1])

    def filtered(self, type):
        return View(self.mark_written(self.temporary("n", type)))

    def margin(self):
        return self.dice.randint(1, 5) if self.dice.chance(0.03 if self.is_crowded else 0.12) else 0

    def crop(self, stream, margin):
        corner = tuple(self.dice.randint(0, margin) for _ in stream.axes)
        return View(stream, margin, corner) if margin else View(stream)

    def gathered(self, axes, type):
        can_reshape = self.scopes and axes in (self.axes, self.axes[::-1])
        whole = [stream for stream in self.declared() if stream.axes == self.axes]
        if can_reshape and whole and self.dice.chance(0.1):
            shape = self.dice.choice(["flat", "turned"])
            return View(self.mark_read(self.recent(whole)), reshape=shape)
        return self.crop(self.source(axes, type), 0 if axes == "n" else self.margin())
