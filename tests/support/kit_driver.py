"""Fills in the files of a kit, and drives a real Jupyter kernel."""

import contextlib
import re
import sys
import time

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from benchmarks.hw1_work import complete_template, serialize_notebook


def complete_kit_modules(kit, *changes):
    for file in kit.glob("p?.py"):
        file.write_text(complete_template(file.read_text("utf-8"), *changes), "utf-8")


def save_notebook(file, cells):
    file.write_bytes(serialize_notebook(cells))


class KernelDriver:
    def __init__(self, manager, client):
        self._manager, self._client = manager, client
        self.cell_outputs = []  # the last cell's outputs, as a notebook saves them

    def run_cell(self, code, stdin_lines=(), is_interrupted=False):
        """Run `code`, and return all of its text output. `stdin_lines` answers its prompts."""
        stdin_lines, texts, self.cell_outputs = list(stdin_lines), [], []

        def record_message(message):
            content = message["content"]
            texts.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            texts.extend(content.get("traceback", ()))
            if "data" in content:
                self.cell_outputs.append(
                    {"output_type": "display_data", "metadata": {}, "data": content["data"]}
                )
            # Wait until `print` returns, or the interrupt would reach the kernel's own code.
            if is_interrupted and content.get("text", "").endswith("go\n"):
                time.sleep(0.5)
                self._manager.interrupt_kernel()

        self._client.execute_interactive(
            code,
            timeout=120,
            allow_stdin=True,
            stop_on_error=False,
            output_hook=record_message,
            stdin_hook=lambda _: self._client.input(stdin_lines.pop(0)),
        )
        return re.sub(r"\x1b\[[\d;]*m", "", "".join(texts))


@contextlib.contextmanager
def start_kernel(directory, python=sys.executable):
    manager = KernelManager()
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=argv)
    manager.start_kernel(cwd=str(directory))
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(60)
        yield KernelDriver(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
