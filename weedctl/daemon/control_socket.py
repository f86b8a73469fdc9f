"""Serves the command line from inside the control loop: one request a connection each tick, and never a wait."""

import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from weedctl.daemon.cameras import CameraLink
from weedctl.daemon.channel import Channel
from weedctl.daemon.requests import (
    RING_ORDER,
    VERSION,
    Follow,
    GetFrame,
    GetSettings,
    GetStatus,
    Reload,
    Reply,
    SocketRequest,
)
from weedctl.events import Camera, ControllerCommand, Disarm, ServiceAlive, ServiceRun, StartService
from weedctl.side import Request
from weedctl.status import Status

MOST_CONNECTIONS = 32
LONGEST_REQUEST_BYTES = 1 << 18


@dataclass(eq=False)
class Connection:
    channel: Channel
    heard_ns: int
    follows: bool = False
    service_run: ServiceRun | None = None


class ControlSocket:
    def __init__(
        self,
        listener: socket.socket,
        settings_json: str,
        cameras: dict[Camera, CameraLink],
        obey: Callable[[Request], list[ControllerCommand]],
        status: Callable[[], Status],
    ) -> None:
        self._listener, self._cameras, self._obey, self._status = listener, cameras, obey, status
        self._settings_json = settings_json
        self._arrivals = select.poll()
        self._arrivals.register(listener, select.POLLIN)
        self._connections: list[Connection] = []
        self._serviceman: Connection | None = None

    @property
    def followers(self) -> list[Channel]:
        return [connection.channel for connection in self._connections if connection.follows]

    @property
    def has_callers(self) -> bool:
        return any(not connection.follows for connection in self._connections)

    def serve(self) -> None:
        if self._arrivals.poll(0):
            with suppress(OSError):
                self._accept()
        for connection in self._connections.copy():
            try:
                connection.channel.flush()
                if connection.follows or not connection.channel.unsent_bytes:
                    for request in connection.channel.receive(most=1):
                        self._answer(connection, request)
            except ConnectionError:
                self._drop(connection)

    def service_ended(self, run: ServiceRun) -> None:
        if self._serviceman:
            self._serviceman.service_run, self._serviceman = run, None

    def close(self) -> None:
        for connection in self._connections:
            connection.channel.close()

    def _accept(self) -> None:
        accepted, _ = self._listener.accept()
        if len(self._connections) >= MOST_CONNECTIONS:  # forgotten connections must never keep a `disarm` out
            self._drop(min(self._connections, key=lambda connection: connection.heard_ns))
        self._connections.append(
            Connection(Channel(accepted, SocketRequest, LONGEST_REQUEST_BYTES), time.monotonic_ns())
        )
        rings = [self._cameras[camera].ring for camera in RING_ORDER if camera in self._cameras]
        socket.send_fds(accepted, [bytes([VERSION])], rings)

    def _answer(self, connection: Connection, request: SocketRequest) -> None:
        connection.heard_ns, stored = time.monotonic_ns(), None
        match request:
            case Follow():
                connection.follows = True
                return
            case GetFrame(camera=camera):
                stored = self._cameras[camera].latest if camera in self._cameras else None
            case StartService():
                was_free = self._status().state != "service"
                runs = [command for command in self._obey(request) if isinstance(command, ServiceRun)]
                connection.service_run = runs[0] if runs else None
                if was_free and self._status().state == "service":
                    self._serviceman = connection
            case ServiceAlive() if connection is not self._serviceman:
                pass
            case Reload():
                self._obey(Disarm(connection.heard_ns))
                signal.raise_signal(signal.SIGHUP)
            case GetStatus() | GetSettings():
                pass
            case _:
                self._obey(request)
        settings_json = self._settings_json if isinstance(request, GetSettings) else None
        connection.channel.send(Reply(self._status(), connection.service_run, stored, settings_json))

    def _drop(self, connection: Connection) -> None:
        connection.channel.close()
        self._connections.remove(connection)
        if connection is self._serviceman:
            self._obey(Disarm(time.monotonic_ns()))
