"""What Sandbar has acknowledged, to be held against what it shows later."""

import collections
import contextlib
import threading


class Ledger:
    """A fact is a subject and an aspect of it, such as a sandbox's id and "state".

    Each has the values that it may have. A request that got no answer may or may not have taken
    effect, so it adds a value; one that was acknowledged leaves only its own. One thread at a time
    may use a subject.
    """

    def __init__(self):
        self.facts = collections.defaultdict(dict)
        self.breaches = []
        self.checks = 0
        self.lock = threading.Lock()

    def note(self, subject, **aspects):
        for aspect, value in aspects.items():
            self.facts[subject][aspect] = {value}

    def doubt(self, subject, **aspects):
        for aspect, value in aspects.items():
            self.facts[subject].setdefault(aspect, {None}).add(value)

    @contextlib.contextmanager
    def changing(self, subject, **aspects):
        """Around a request, which raises unless it is acknowledged."""
        self.doubt(subject, **aspects)
        yield
        self.note(subject, **aspects)

    def copy(self, source, subject, prefix):
        for aspect, values in self.facts[source].items():
            if aspect.startswith(prefix):
                self.facts[subject][aspect] = set(values)

    def aspects(self, subject, prefix):
        return [aspect for aspect in self.facts[subject] if aspect.startswith(prefix)]

    def values(self, subject, aspect):
        return self.facts[subject].get(aspect, {None})

    def see(self, subject, **aspects):
        """Takes an answer of Sandbar's. None stands for absent."""
        for aspect, seen in aspects.items():
            with self.lock:
                self.checks += 1
            if seen not in (allowed := self.values(subject, aspect)):
                self.breaches.append(f"{subject}: {aspect} is {seen!r}, not one of {allowed}")
