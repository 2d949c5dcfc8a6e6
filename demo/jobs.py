"""Run slow jobs one at a time. The client polls by `job_id`, so a job survives a page reload."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from layoutgen import LayoutError

Json = dict[str, Any]
Progress = Callable[[int, int], None]
MAX_JOBS = 32
POLL_TIMEOUT_SECONDS = 150  # a browser lets a hidden tab poll only once a minute


class JobCancelledError(Exception):
    pass


@dataclass
class Job:
    future: Future[Json] = field(init=False)
    progress: float = 0
    last_poll_time: float = field(default_factory=time.monotonic)
    is_cancelled: bool = False

    @property
    def is_abandoned(self) -> bool:
        return self.is_cancelled or time.monotonic() - self.last_poll_time > POLL_TIMEOUT_SECONDS

    def run(self, task: Callable[[Progress], Json]) -> Json:
        self.report_progress(0, 1)
        return task(self.report_progress)

    def report_progress(self, step: int, total: int) -> None:
        if self.is_abandoned:
            raise JobCancelledError
        self.progress = step / total


class JobQueue:
    def __init__(self) -> None:
        self._executor, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._jobs: dict[str, Job] = {}

    def submit(self, task: Callable[[Progress], Json]) -> Json:
        with self._lock:
            if sum(not job.future.done() for job in self._jobs.values()) >= MAX_JOBS:
                raise LayoutError("the queue is full: try again later")
            # Evict the oldest results that no client fetched.
            finished_ids = [job_id for job_id, job in self._jobs.items() if job.future.done()]
            for job_id in finished_ids[:-MAX_JOBS]:
                del self._jobs[job_id]
            job_id, job = secrets.token_hex(16), Job()
            # ZeroGPU finds the visitor's quota in the request's context.
            job.future = self._executor.submit(copy_context().run, job.run, task)
            self._jobs[job_id] = job
        return {"job_id": job_id}

    def poll(self, job_id: str) -> Json:
        """Return the `result`, or else the `progress` in 0-1 and the `queue_position`."""
        with self._lock:
            jobs, job = list(self._jobs.values()), self._jobs.get(job_id)
        if job and not job.future.done():
            job.last_poll_time = time.monotonic()
            queue_position = sum(not other.future.done() for other in jobs[: jobs.index(job)])
            return {"progress": job.progress, "queue_position": queue_position}
        if (
            not job
            or job.future.cancelled()
            or isinstance(job.future.exception(), JobCancelledError)
        ):
            raise LayoutError("the server has dropped this job: start it again")
        return {"result": job.future.result()}

    def cancel(self, job_id: str) -> None:
        """Delete a result or a queued job, or stop a running job after its current step."""
        with self._lock:
            if job := self._jobs.get(job_id):
                job.is_cancelled = True
                if job.future.cancel() or job.future.done():
                    del self._jobs[job_id]

    def cancel_all(self) -> None:
        for job_id in list(self._jobs):
            self.cancel(job_id)
