"""How samples are taken: by turns, or all at once."""

import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from report import WARM_UP_ROUNDS

T = TypeVar("T")


def by_turns(
    ways: Mapping[str, Callable[[], T]],
    rounds: int,
    rest: Callable[[], object],
    warm_up: int = WARM_UP_ROUNDS,
) -> dict[str, list[T]]:
    """Shuffled, so that no way always follows the same one's clean-up."""
    samples: dict[str, list[T]] = {name: [] for name in ways}
    order = random.Random(1)
    for number in range(-warm_up, rounds):
        for name in order.sample(list(ways), len(ways)):
            rest()
            sample = ways[name]()
            if number >= 0:
                samples[name].append(sample)
    return samples


def together(work: Callable[[T], float], subjects: Sequence[T]) -> list[float]:
    """Runs `work`, which gives a perf_counter(), for all at once. Gives the seconds until each."""
    released: list[float] = []
    barrier = threading.Barrier(len(subjects), lambda: released.append(time.perf_counter()))

    def wait_and_work(subject: T) -> float:
        barrier.wait()
        return work(subject) - released[0]

    with ThreadPoolExecutor(len(subjects)) as threads:
        return list(threads.map(wait_and_work, subjects))
