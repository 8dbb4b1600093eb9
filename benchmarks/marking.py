"""Measures the latency of opening the next answer in `grader mark`, for 300 PDF submissions."""

import io
import shutil
import statistics
import subprocess

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from benchmarks.classes import (
    GRADER_COMMAND,
    REPOSITORY_ROOT,
    WORKING_DIRECTORY,
    build_notebook,
    prepare_batch_command,
    read_statements,
)

_STUDENT_COUNT, _PAGE_COUNT, _SAMPLE_COUNT = 300, 8, 60
_READING_DELAY_MILLISECONDS = 1500
# Times from the keydown event until the frame after the PDF page's image has been decoded.
_NAVIGATION_TIMING_SCRIPT = """async () => {
    const [started, before] = [performance.now(), location.hash];
    const frame = () => new Promise(requestAnimationFrame);
    document.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    while (location.hash === before) await new Promise((done) => setTimeout(done));
    await document.querySelector(".sheet[data-top] img").decode();
    await frame();
    await new Promise((done) => setTimeout(done));
    return performance.now() - started;
}"""


def _build_pdf_report() -> bytes:
    buffer, rng = io.BytesIO(), np.random.default_rng(0)
    with rc_context({"pdf.fonttype": 42}), PdfPages(buffer) as document:
        for page_index in range(_PAGE_COUNT):
            page = Figure((8.3, 11.7))
            page.text(0.1, 0.94, f"Problem {page_index - 1}" * (1 < page_index < 7), size=16)
            for line_index in range(30):
                page.text(
                    0.1, 0.9 - 0.018 * line_index, "A made-up line of an answer, and so on. " * 2
                )
            page.add_axes((0.2, 0.05, 0.6, 0.27)).imshow(rng.random((90, 160)))
            document.savefig(page)
    return buffer.getvalue()


def benchmark_answer_navigation() -> None:
    cells = read_statements(REPOSITORY_ROOT / "reference/hw1/solution.py")
    report = _build_pdf_report()
    files = {}
    # Every file has unique content, so that students cannot share a render cache entry.
    for n in range(_STUDENT_COUNT):
        files[f"s{n:04}/hw1.ipynb"] = build_notebook([*cells, f"number = {n}"])
        files[f"s{n:04}/report.pdf"] = report + f"% {n}\n".encode()
    subprocess.run(prepare_batch_command(files, "hw1", 2), check=True, capture_output=True)
    command = [*GRADER_COMMAND, "mark", WORKING_DIRECTORY / "out", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            latencies = sorted(_measure_navigation_latencies(server.stdout.readline().split()[-1]))
        finally:
            server.terminate()
    print(
        f"next answer, with {_PAGE_COUNT} pages of PDF: "
        f"median {statistics.median(latencies):.0f} ms, "
        f"95th percentile {latencies[int(0.95 * _SAMPLE_COUNT) - 1]:.0f} ms, "
        f"slowest {latencies[-1]:.0f} ms"
    )


def _measure_navigation_latencies(url: str) -> list[float]:
    """Return the latency in milliseconds of each navigation on the marking page at `url`."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.wait_for_selector(".sheet")
        latencies = []
        for _ in range(_SAMPLE_COUNT):
            page.wait_for_timeout(_READING_DELAY_MILLISECONDS)
            page.keyboard.type("f")
            latencies.append(page.evaluate(_NAVIGATION_TIMING_SCRIPT))
        return latencies
