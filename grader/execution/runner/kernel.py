"""Runs a notebook through nbclient on an IPython kernel.

The client and the kernel share the runner's process and event loop, and communicate over
in-process ZeroMQ sockets. No second interpreter has to start, the sandbox can deny all sockets,
and scripts can call the notebook's functions directly.
"""

import asyncio
import functools
import importlib
import logging
import os
import sys
import types
from collections.abc import Awaitable, Callable
from typing import Any

import nbformat
import zmq
import zmq.asyncio
from ipykernel.ipkernel import IPythonKernel
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.session import Session
from nbclient import NotebookClient
from zmq.eventloop.zmqstream import ZMQStream

from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.shell import StatementShell, get_headless_shell
from grader.execution.runner.snapshots import ignore_new_threads

_LOGGER = logging.Logger("kernel", logging.CRITICAL)
RunCellsCallback = Callable[[StatementShell], Awaitable[None]]


class _StatementKernel(IPythonKernel):
    """A kernel that ignores the code of an execute request and awaits `run_cells` instead."""

    run_cells: RunCellsCallback

    async def do_execute(self, code: str, silent: bool, *args: Any, **kwargs: Any) -> Any:
        assert isinstance(self.shell, StatementShell)
        with self.shell.builtin_trap:
            await self.run_cells(self.shell)
        return {"status": "ok", "execution_count": 0, "user_expressions": {}, "payload": []}


class _InProcessClient(AsyncKernelClient):
    def _make_url(self, channel: str) -> str:
        return f"inproc://{channel}"


def initialize_shell(profile_directory: str) -> Any:
    """Return the IPython shell, creating it in `profile_directory` on the first call.

    This is the slow part of kernel startup. It creates no thread or socket, so a fork may follow.
    """
    # No debugger is ever attached, and importing debugpy takes longer than the rest of startup.
    sys.modules.setdefault("debugpy", None)  # type: ignore[arg-type]
    importlib.import_module("ipykernel.debugger")
    return get_headless_shell(profile_directory)


def run_in_kernel(module: LoadedModule, run_cells: RunCellsCallback) -> None:
    """Await `run_cells` in the kernel, with a new namespace and history for `module`."""
    shell = initialize_shell(os.environ["HOME"])
    module.module_object = sys.modules["__main__"] = types.ModuleType("__main__")
    shell.start_notebook(module.module_object)
    _get_event_loop().run_until_complete(_execute_cells(run_cells))


def prestart_kernel() -> None:
    """Start the kernel by running an empty notebook, while the runner waits for its submission."""
    run_in_kernel(LoadedModule("", []), lambda _: asyncio.sleep(0))


@functools.cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop()  # ZeroMQ does not support the default loop on Windows.


@functools.cache
@ignore_new_threads()  # ZeroMQ starts a thread even with `io_threads=0`.
def _connect_kernel() -> tuple[_StatementKernel, _InProcessClient]:
    context = zmq.Context(io_threads=0)
    shell_socket, iopub_socket = context.socket(zmq.ROUTER), context.socket(zmq.XPUB)
    shell_socket.bind("inproc://shell")
    iopub_socket.bind("inproc://iopub")
    kernel = _StatementKernel.instance(
        session=Session(key=b""),
        shell_stream=ZMQStream(shell_socket),
        control_stream=ZMQStream(context.socket(zmq.ROUTER)),  # Unused, but ipykernel 6 needs it.
        iopub_socket=iopub_socket,
        log=_LOGGER,
        shell_class=StatementShell,
        _execute_sleep=0.0,
    )
    kernel.start()  # type: ignore[no-untyped-call]
    client = _InProcessClient(context=zmq.asyncio.Context.shadow(context), session=Session(key=b""))
    client.start_channels(stdin=False, hb=False, control=False)
    iopub_socket.recv()  # Wait for the client to subscribe, since earlier messages are dropped.
    return kernel, client


async def _execute_cells(run_cells: RunCellsCallback) -> None:
    """Await `run_cells` within a single execute request.

    The overhead of one request is about that of executing a dozen definitions.
    """
    kernel, client = _connect_kernel()
    cell = {"cell_type": "code", "source": "# the notebook's statements", "metadata": {}}
    notebook = nbformat.from_dict({"metadata": {}, "cells": [cell]})
    kernel.run_cells = run_cells
    notebook_client = NotebookClient(notebook, timeout=None, record_timing=False, log=_LOGGER)
    notebook_client.kc = client
    await notebook_client.async_execute_cell(notebook.cells[0], 0)
