"""Runs jobs in threads. Forking a test process costs more than most jobs of a test do."""

from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait


class ThreadPool:
    def __init__(self, work, size, on_bytes):
        self._work, self.size, self._on_bytes = work, size, on_bytes
        self._threads, self._running = ThreadPoolExecutor(size), set()

    def submit(self, job):
        self._running.add(self._threads.submit(self._work, job, self._on_bytes))

    def wait(self, seconds):
        done, self._running = wait(self._running, seconds, FIRST_COMPLETED)
        return [task.result() for task in done]

    def close(self):
        self._threads.shutdown()
