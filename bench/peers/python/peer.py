"""The Python peers' end of the line protocol of bench/peers/race.go."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any


def read_work() -> Any:
    return json.loads(sys.stdin.readline())


def serve(results: Iterable[float], turn: Callable[[], int]) -> None:
    """Print the results, then time a turn for each line. A turn counts its units of work."""
    print(*results, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        units = turn()
        print((time.perf_counter() - start) / units, flush=True)
