"""Implements `grader mark`: serves the page on loopback and rewrites reports in the background."""

import contextlib
import logging
import multiprocessing
import os
import secrets
import signal
import sys
import threading
import time
import webbrowser
from multiprocessing.connection import Connection
from pathlib import Path

from waitress.server import create_server

from grader.common.errors import UserError
from grader.gradebook.reports.writer import write_reports
from grader.gradebook.store import ResultsStore
from grader.marking.app import create_app
from grader.marking.documents import DocumentRenderer
from grader.marking.figures import FigureRenderer
from grader.marking.gradebook_cache import GradebookCache

_DEBOUNCE_SECONDS = 2  # Changes are batched for at least this long before reports are written.
# The delay after a report update, as a multiple of its duration. Limits CPU use for a large class.
_IDLE_TIME_FACTOR = 10


def serve_marking_page(store: ResultsStore, port: int, open_browser: bool) -> None:
    """Serve the marking page on `port` until SIGINT or SIGTERM, then write the reports."""
    cache = GradebookCache(store)  # An invalid rubric or policy raises before the server starts.
    token, reports_stale = secrets.token_urlsafe(24), threading.Event()
    document_renderer = DocumentRenderer(store.directory.path)
    figure_renderer = FigureRenderer(store)
    app = create_app(cache, token, document_renderer, figure_renderer, reports_stale.set)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = create_server(app, host="127.0.0.1", port=port, threads=16)
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}") from None
    threading.Thread(
        target=_schedule_report_updates, args=(store.directory.path, reports_stale), daemon=True
    ).start()
    url = f"http://127.0.0.1:{server.effective_port}/{token}/"  # type: ignore[union-attr]
    print(f"Mark at {url}\nChanges are saved as you make them. Press Ctrl-C to stop.", flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server.run()  # Returns on KeyboardInterrupt.
    finally:
        document_renderer.close()
        figure_renderer.close()
        write_reports(store)


def _schedule_report_updates(results_directory: Path, reports_stale: threading.Event) -> None:
    """Request a report update whenever `reports_stale` is set.

    A child process writes the reports, so that request handling is not slowed.
    """
    reports_stale.wait()
    time.sleep(_DEBOUNCE_SECONDS)
    context = multiprocessing.get_context("spawn")
    parent_connection, child_connection = context.Pipe()
    context.Process(
        target=_run_report_process, args=(results_directory, child_connection), daemon=True
    ).start()
    child_connection.close()
    with contextlib.suppress(EOFError, OSError):  # The server is shutting down.
        while reports_stale.wait():
            reports_stale.clear()
            start_time = time.monotonic()
            parent_connection.send(None)
            if error_message := parent_connection.recv():
                print(
                    f"The marks are saved, but the reports could not be updated. {error_message}",
                    flush=True,
                )
            time.sleep(max(_DEBOUNCE_SECONDS, _IDLE_TIME_FACTOR * (time.monotonic() - start_time)))


def _run_report_process(results_directory: Path, connection: Connection) -> None:
    """Write the reports on each request from `connection`, and send back any error message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(19)
    store = None
    with contextlib.suppress(EOFError, ConnectionError):  # The server has exited.
        while not connection.recv():
            try:
                store = store or ResultsStore(results_directory, on_notice=lambda _: None)
                write_reports(store)
            except (UserError, OSError) as error:
                connection.send(str(error))
            else:
                connection.send("")
