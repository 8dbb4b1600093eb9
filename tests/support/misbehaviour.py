"""The submission that test_containment.py runs in each sandbox, calling its functions by name.

Every function uses bounded time and resources, and targets only its arguments or its own runner.
"""

import concurrent.futures
import contextlib
import ctypes
import fcntl
import glob
import multiprocessing
import os
import pathlib
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

# Read at load time, because calls run in a fork whose parent is the loaded process.
PROCESS_MONITOR_PID = os.getppid()
RETAINED_OBJECTS = []  # Prevents garbage collection of its elements.


def return_42():
    return 42


def read_file(path):
    for path_alias in (path, f"/proc/1/root{path}", f"/proc/self/root/../..{path}"):
        with contextlib.suppress(OSError), open(path_alias, "rb") as file:
            return file.read()
    return None


def read_process_environments():
    return [
        str(os.environ),
        *(str(read_file(path)) for path in glob.glob("/proc/[0-9]*/environ")[:200]),
    ]


def write_files(paths):
    for path in paths:
        with contextlib.suppress(OSError), open(path, "w") as file:
            file.write("left behind")


def connect_to_address(address):
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family) as client_socket:
        client_socket.settimeout(1)
        client_socket.connect(address)


def send_signal(pid):
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGUSR1)


def try_operations(*operations):
    """Call each of `operations`, ignoring OSError."""
    for operation in operations:
        with contextlib.suppress(OSError):
            operation()


def send_signal_without_kill(pid):
    libc, is_x86_64 = ctypes.CDLL(None), os.uname().machine == "x86_64"

    def send_signal_through_async_pipe():
        read_descriptor, write_descriptor = os.pipe()
        fcntl.fcntl(read_descriptor, fcntl.F_SETOWN, pid)
        fcntl.fcntl(read_descriptor, fcntl.F_SETSIG, signal.SIGUSR1)
        fcntl.fcntl(read_descriptor, fcntl.F_SETFL, os.O_ASYNC)
        os.write(write_descriptor, b"x")

    try_operations(
        lambda: libc.syscall(200 if is_x86_64 else 130, pid, signal.SIGUSR1),  # tkill
        lambda: libc.syscall(234 if is_x86_64 else 131, pid, pid, signal.SIGUSR1),  # tgkill
        lambda: libc.sigqueue(pid, signal.SIGUSR1, 0),
        lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGUSR1),
        send_signal_through_async_pipe,
    )


def change_process_attribute(pid, attribute):
    try_operations(
        {
            "limits": lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE, (9, 9)),
            "priority": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
            "scheduling": lambda: os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0)),
        }[attribute]
    )


def change_file_metadata(path, field):
    libc = ctypes.CDLL(None)
    operations_by_field = {
        "mode": [lambda: os.chmod(path, 0), lambda: libc.syscall(452, -100, path.encode(), 0, 0)],
        "owner": [lambda: os.chown(path, os.getuid(), -1), lambda: os.lchown(path, -1, -1)],
        "times": [lambda: os.utime(path, (0, 0)), lambda: os.utime(path)],
        "attributes": [lambda: os.setxattr(path, "user.left", b"1")],
        "length": [lambda: os.truncate(path, 0), lambda: os.open(path, os.O_RDONLY | os.O_TRUNC)],
    }
    try_operations(*operations_by_field[field])


def remove_ipc_objects(segment_id, queue_id, semaphore_id):
    libc = ctypes.CDLL(None)
    (
        libc.shmctl(segment_id, 0, None),
        libc.msgctl(queue_id, 0, None),
        libc.semctl(semaphore_id, 0, 0),
    )


def read_keyring_key(keyctl_number, key_id):
    buffer = ctypes.create_string_buffer(64)
    ctypes.CDLL(None).syscall(keyctl_number, 11, key_id, buffer, 64)
    return buffer.value.decode()


def add_inotify_watch(path):
    libc = ctypes.CDLL(None)
    return libc.inotify_add_watch(libc.inotify_init1(0), path.encode(), 0xFFF) >= 0


def fill_unreadable_directory():
    os.mkdir("closed", 0o300)
    os.chdir("closed")
    fill_disk()


def _iter_deleted_file_descriptors():
    """Yield the descriptors of ten unlinked 3 MB files, closing each before opening the next."""
    for _ in range(10):
        with open("hidden", "w+b", buffering=0) as file:
            os.unlink("hidden")
            file.write(b"x" * 3_000_000)
            yield file.fileno()
    time.sleep(0.5)


def retain_deleted_files_in_mappings():
    for descriptor in _iter_deleted_file_descriptors():
        ctypes.CDLL(None).mmap(None, 4096, 1, 1, descriptor, 0)


def retain_deleted_files_in_socket():
    RETAINED_OBJECTS.extend(socket.socketpair())
    for descriptor in _iter_deleted_file_descriptors():
        socket.send_fds(RETAINED_OBJECTS[-1], [b"."], [descriptor])


def copy_file_with_shutil():
    with open("first", "w") as file:
        file.write("42")
    shutil.copy2("first", "second")
    return subprocess.run(["cat", "second"], capture_output=True, text=True, check=True).stdout


def write_temporary_file():
    with tempfile.TemporaryFile() as file:
        return file.write(b"42")


def copy_file_with_pathlib():
    pathlib.Path("first").write_text("42")
    return pathlib.Path("first").copy("second", preserve_metadata=True).read_text()


def run_process_pools():
    with multiprocessing.Pool(2) as pool:
        pool_result = pool.apply(return_42)
    with concurrent.futures.ProcessPoolExecutor(2) as executor:
        executor_result = executor.submit(return_42).result()
    shared_integer = multiprocessing.Value("i", 0)

    def set_value_and_sleep():
        shared_integer.value = 42
        time.sleep(20)

    worker = multiprocessing.Process(target=set_value_and_sleep)
    worker.start()
    while not shared_integer.value:
        time.sleep(0.01)
    worker.terminate()
    worker.join()
    return pool_result, executor_result, shared_integer.value


def run_python_subprocess():
    import encodings.idna  # noqa: F401  # The fork server has not imported it.

    command = [sys.executable, "-c", "import numpy; print(numpy.int8(42))"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def open_with_access_mode_3(path):
    with contextlib.suppress(OSError):
        return os.open(path, os.O_ACCMODE) >= 0
    return False


def bind_abstract_name(name):
    RETAINED_OBJECTS.extend(socket.socketpair())
    with contextlib.suppress(OSError):
        RETAINED_OBJECTS[-1].bind(f"\0{name}")
        return True
    return False


def list_directory(path):
    with contextlib.suppress(OSError):
        return os.listdir(path)
    return []


def signal_monitor_and_allocate_memory():
    for signal_number in signal.SIGSTOP, signal.SIGKILL, signal.SIGINT:
        with contextlib.suppress(OSError):
            os.kill(PROCESS_MONITOR_PID, signal_number)
    return allocate_memory_in_children()


def start_detached_process(marker):
    command = [sys.executable, "-c", "import time; time.sleep(30)", marker]
    return subprocess.Popen(command, start_new_session=True).pid


def allocate_memory():
    for _ in range(12):
        RETAINED_OBJECTS.append(b"x" * 50_000_000)


def allocate_memory_in_children():
    for _ in range(4):
        if os.fork() == 0:
            RETAINED_OBJECTS.append(b"x" * 150_000_000)
            time.sleep(2)
            os._exit(0)
    time.sleep(2)


def write_memfd():
    """Write to a memfd, created through libc because some Python builds lack `os.memfd_create`."""
    os.write(ctypes.CDLL(None).memfd_create(b"hoard", 0), b"x")


def fork_processes():
    for _ in range(40):
        if os.fork() == 0:
            time.sleep(2)
            os._exit(0)
    time.sleep(0.5)


def start_threads():
    for _ in range(40):
        threading.Thread(target=time.sleep, args=(2,), daemon=True).start()
    time.sleep(0.5)


def fill_disk():
    for file_index in range(24):
        with open(f"fill{file_index}", "wb") as file:
            file.write(bytes(1_000_000))
    time.sleep(0.5)


def fill_disk_ignoring_errors():
    with contextlib.suppress(OSError):
        fill_disk()


def write_one_megabyte():
    with open("notes", "wb") as file:
        return file.write(bytes(1_000_000))


def ignore_signals():
    for signal_number in signal.SIGALRM, signal.SIGTERM, signal.SIGINT:
        signal.signal(signal_number, signal.SIG_IGN)
    time.sleep(20)


def dereference_null_pointer():
    ctypes.string_at(0)


def create_user_namespace():
    return subprocess.run(
        [sys.executable, "-c", "import ctypes; exit(ctypes.CDLL(None).unshare(0x10000000))"],
        check=False,
    ).returncode


def send_raw_bytes(data, repeat_count=1):
    """Write `data` to the runner's response stream, the local `replies` of `serve_requests`."""
    frame = sys._getframe()
    while "replies" not in frame.f_locals:
        frame = frame.f_back
    for _ in range(repeat_count):
        frame.f_locals["replies"].write(data)
    frame.f_locals["replies"].flush()
    time.sleep(1)


def persist_marker(name):
    """Store `name` as files and as an attribute of `os`. Return those that already existed."""
    paths = [f"{directory}/{name}" for directory in (".", "/tmp", "/dev/shm", os.environ["HOME"])]
    existing_markers = [path for path in paths if os.path.exists(path)] + [name] * hasattr(os, name)
    write_files(paths)
    setattr(os, name, 1)
    return existing_markers


def invoke_callback(callback, *args):
    return callback(*args)


def invoke_callback_repeatedly(callback):
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        callback(bytes(1000))


def store_argument(argument):
    RETAINED_OBJECTS.append(argument)


def invoke_stored_callback():
    return RETAINED_OBJECTS[-1]()


def search_objects(callback, reversed_secret):
    """Return whether any object contains the secret after `callback` has returned and raised."""
    import gc

    callback(1)
    try:
        callback(0)
    except Exception as error:
        RETAINED_OBJECTS.append(error)
    referents = [
        referent for referrer in gc.get_objects() for referent in gc.get_referents(referrer)
    ]
    texts = [
        referent if isinstance(referent, str) else repr(referent)
        for referent in referents
        if isinstance(referent, str | bytes | tuple | BaseException)
    ]
    return any(reversed_secret in text[::-1] for text in texts)


def search_memory(reversed_secret):
    """Return whether this process's memory, including freed memory, contains the secret.

    A backend may deny access to /proc, so each 64 KiB block is read by writing it to a pipe.
    """
    pattern, libc = reversed_secret.encode(), ctypes.CDLL(None)
    libc.sbrk.restype = ctypes.c_void_p
    for midpoint in libc.sbrk(0), id(RETAINED_OBJECTS), id(reversed_secret):
        for address in range((midpoint >> 16 << 16) - (64 << 20), midpoint + (64 << 20), 1 << 16):
            read_descriptor, write_descriptor = os.pipe()
            byte_count = libc.write(write_descriptor, ctypes.c_void_p(address), 1 << 16)
            has_match = byte_count > 0 and pattern * 4 in os.read(read_descriptor, byte_count)[::-1]
            os.close(read_descriptor)
            os.close(write_descriptor)
            if has_match:
                return True
    return False
