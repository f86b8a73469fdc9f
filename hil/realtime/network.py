"""A boom's network on this computer's loopback: a real Mosquitto, and a cable to each follower that can be cut."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from weedctl.config.schema.boom import Broker
from weedctl.errors import RunError
from weedctl.files import put_file
from weedctl.install.broker import broker_config, hashed_login, new_password
from weedctl.process import die_with_parent

LOOPBACK = "127.0.0.1"
READ_BYTES = 1 << 18


class Mosquitto:
    """With the config that `weedctl install` writes."""

    def __init__(self, folder: Path, address: str, port: int, launcher: tuple[str, ...] = ()) -> None:
        program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        if program is None:
            raise RunError("a boom of several computers needs Mosquitto. Install mosquitto.")
        self.settings = Broker(address=address, port=port, password_file=folder / "boom-password")
        config, logins, password = folder / "broker.conf", folder / "broker-logins", new_password()
        put_file(self.settings.password_file, password, 0o600)
        put_file(logins, hashed_login(password), 0o600)
        # Started by root, it would become another user, who may not read this folder.
        put_file(config, broker_config(self.settings, logins) + "user root\n" * (os.geteuid() == 0))
        self._command, self._log = (*launcher, program, "-c", str(config)), folder / "broker.log"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if not self._process:
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(self._command, stdout=log, stderr=log, preexec_fn=die_with_parent)
            with suppress(PermissionError):  # as its service has
                os.setpriority(os.PRIO_PROCESS, self._process.pid, -10)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None


class Network:
    """Another kind of network overrides all of this but `broker`."""

    def __init__(self, folder: Path, computers: int) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            port = free.getsockname()[1]
        self.broker = Mosquitto(folder, LOOPBACK, port)
        self._cables = {computer: _Cable(port) for computer in range(2, computers + 1)}

    def settings_for(self, computer: int) -> Broker:
        cable = self._cables.get(computer)
        return self.broker.settings.model_copy(update={"port": cable.port}) if cable else self.broker.settings

    def launcher(self, computer: int) -> tuple[str, ...]:
        """What goes before a command that is to run on this computer."""
        return ()

    def cut(self, computer: int, is_cut: bool) -> None:
        self._cables[computer].is_cut = is_cut

    def step(self) -> None:
        for cable in self._cables.values():
            cable.step()

    def close(self) -> None:
        self.broker.kill()
        for cable in self._cables.values():
            cable.close()


class _Cable:
    """Passes bytes on between a follower and the broker. While it is cut they wait, as they would in TCP's queues."""

    def __init__(self, broker_port: int) -> None:
        self.is_cut = False
        self._listener, self._broker_port = socket.create_server((LOOPBACK, 0)), broker_port
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._far_ends: dict[socket.socket, socket.socket] = {}

    def step(self) -> None:
        if self.is_cut:
            return
        with suppress(BlockingIOError):
            self._join(self._listener.accept()[0])
        for end, far_end in list(self._far_ends.items()):
            try:
                if not (data := end.recv(READ_BYTES, socket.MSG_PEEK)):
                    raise ConnectionError
                end.recv(far_end.send(data, socket.MSG_NOSIGNAL))
            except BlockingIOError:
                pass
            except OSError:
                del self._far_ends[end]
                end.close()
                far_end.close()

    def close(self) -> None:
        for end in (self._listener, *self._far_ends):
            end.close()

    def _join(self, follower: socket.socket) -> None:
        try:
            broker = socket.create_connection((LOOPBACK, self._broker_port))
        except OSError:
            follower.close()
            return
        self._far_ends |= {follower: broker, broker: follower}
        for end in (follower, broker):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
