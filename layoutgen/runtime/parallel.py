"""Map a function over a stream in worker processes, in order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from layoutgen.errors import LayoutError

_worker_function: Callable[[Any], Any]  # set once per worker, since it references the models


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], process_count: int
) -> Iterator[Result]:
    """Yield `function(item)` in input order, with at most `2 * process_count` items pending."""
    items = iter(items)
    # Forked workers share the loaded models, but only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(process_count, context, _initialize_worker, (function,))
    try:
        pending = deque(
            pool.submit(_call_worker_function, item) for item in islice(items, 2 * process_count)
        )
        while pending:
            result = pending.popleft().result()
            pending.extend(pool.submit(_call_worker_function, item) for item in islice(items, 1))
            yield result
    except BrokenProcessPool as error:
        raise LayoutError(
            "a worker was killed, perhaps for lack of memory: try --jobs 1"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    gc.freeze()  # garbage collection would trigger copy-on-write of shared pages
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles SIGINT
    threadpool_limits(1)  # each core has a process already
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
