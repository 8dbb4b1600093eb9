"""Measures the wall time, CPU time and peak memory of commands and their descendant processes."""

import contextlib
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

_SAMPLE_INTERVAL_SECONDS = 0.5


@dataclass
class ResourceUsage:
    wall_seconds: float = 0
    cpu_seconds: float = 0
    peak_tree_memory_mb: float = 0  # proportional set size, so shared pages count once
    peak_main_memory_mb: float = 0

    def format_usage_per_student(self, student_count: int) -> str:
        return (
            f"{self.wall_seconds / student_count:.3f} s wall, "
            f"{self.cpu_seconds / student_count:.3f} s CPU, "
            f"{self.peak_tree_memory_mb:.0f} MB peak"
        )


def measure_commands(*commands: list[str | Path], **options: Any) -> ResourceUsage:
    """Run `commands` in order, passing `options` to Popen, and return their resource usage.

    Raise CalledProcessError if a command exits with a nonzero status.
    """
    usage = ResourceUsage(-time.perf_counter(), -_get_external_cpu_seconds())
    for command in commands:
        null_streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen(command, **null_streams, **options) as process:
            while not _wait_for_exit(process):
                with contextlib.suppress(psutil.Error):
                    process_tree = [process, *process.children(recursive=True)]
                    usage.peak_main_memory_mb = max(
                        usage.peak_main_memory_mb, process.memory_info().rss / 1e6
                    )
                    usage.peak_tree_memory_mb = max(
                        usage.peak_tree_memory_mb,
                        sum(map(_get_proportional_set_size, process_tree)) / 1e6,
                    )
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    usage.wall_seconds += time.perf_counter()
    usage.cpu_seconds += _get_external_cpu_seconds()
    return usage


def _wait_for_exit(process: Any) -> bool:
    """Return whether `process` exits within one sampling interval."""
    try:
        process.wait(_SAMPLE_INTERVAL_SECONDS)
    except psutil.TimeoutExpired:
        return False
    return True


def _get_proportional_set_size(process: Any) -> int:
    try:
        return int(process.memory_full_info().pss)
    except psutil.Error:
        return 0


def _get_external_cpu_seconds() -> float:
    """Return the CPU time used by all processes on the machine except this process.

    Child resource usage would omit sandboxed processes, which this process does not wait for.
    """
    cpu_times = psutil.cpu_times()
    return float(cpu_times.user + cpu_times.nice + cpu_times.system) - time.process_time()
