"""What systemd is told, as sd_notify(3) lays it down. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress

FEED_EVERY_NS = 500_000_000


class Systemd:
    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")  # the children have nothing to tell it
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._fed_ns = 0
        self._was_ready = False

    def tell(self, text: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(text.encode(), self._address)

    def feed(self, host_ns: int, is_ready: bool, message: str) -> None:
        """Only the control loop calls it, so a loop that hangs is restarted."""
        if is_ready and not self._was_ready:
            self._was_ready = True
            self.tell("READY=1")
        if host_ns - self._fed_ns >= FEED_EVERY_NS:
            self._fed_ns = host_ns
            self.tell("WATCHDOG=1\nSTATUS=" + " ".join(message.split()))

    def close(self) -> None:
        self._socket.close()
