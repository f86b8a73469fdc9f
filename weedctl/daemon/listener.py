"""The control socket's place in the file system, which one daemon alone may hold."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from weedctl.errors import InputError, RunError

OWNER_AND_GROUP = 0o660


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    with ExitStack() as stack:
        try:
            if path.exists() and not path.is_socket():
                raise InputError(f"daemon.socket: {path} is there already, and is not a socket.")
            path.parent.mkdir(0o750, parents=True, exist_ok=True)
            lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, OWNER_AND_GROUP)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink(missing_ok=True)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
            listener.bind(str(path))
            stack.callback(path.unlink, missing_ok=True)
            path.chmod(OWNER_AND_GROUP)  # nobody can connect before `listen`
            listener.listen()
        except BlockingIOError as error:
            raise RunError(f"another daemon is running at {path}. Stop it first.") from error
        except OSError as error:
            raise InputError(
                f"daemon.socket: cannot listen at {path}: {error.strerror or error}. Choose another path."
            ) from error
        yield listener
