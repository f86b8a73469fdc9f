"""The processes that turn frames into classified ground, one for each unit.

The first process only loads the libraries and kernels. It forks the others, which share that memory with it.
"""

import ctypes
import gc
import json
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from weedctl.config.boom import units_of
from weedctl.config.schema.settings import Settings
from weedctl.daemon.ipc.children import Parent
from weedctl.daemon.ipc.frame_buffer import FrameBuffers
from weedctl.daemon.ipc.messages import Perceived, PerceptionSetup, ToPerception, WarmUpSetup
from weedctl.daemon.spawner_process import serve
from weedctl.messages.perception import BufferedFrame
from weedctl.messages.plugins import PerceptionStarted
from weedctl.offline.species.model_file import build_perception
from weedctl.process import die_with_parent, name_process

STUCK_AFTER_S = 20

log = logging.getLogger(__name__)


def main() -> None:
    # Compiling takes minutes on a Pi, with no look at the channel.
    die_with_parent()
    parent = Parent(WarmUpSetup, STUCK_AFTER_S)
    setup: WarmUpSetup = parent.setup()
    parent.receive(0)  # leaves if the daemon went before the call above
    signal.alarm(0)
    if setup.empty_cache:
        for path in Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nb[ic]"):
            path.unlink()

    for unit in setup.units:
        build_perception(_settings_of(unit, setup.settings_json)).warm()
    gc.collect()
    gc.freeze()  # or each full collection would walk all of numba, and so make a copy of its pages
    ctypes.CDLL(None).malloc_trim(0)
    parent.send(PerceptionStarted())
    serve(socket.socket(fileno=setup.requests), _fork)


def _settings_of(unit: int, boom_json: str) -> Settings:
    return units_of(Settings.model_validate_json(boom_json))[unit].settings


def _fork(request: bytes, descriptors: list[int]) -> int:
    if pid := os.fork():
        return pid
    try:
        # Held open here, the sockets of the others would hide their ends from the timing process.
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *descriptors}:
            with suppress(OSError):
                os.close(descriptor)
        name_process(json.loads(request)[0][-1])
        _perceive(Parent(ToPerception, STUCK_AFTER_S, descriptors[0]), FrameBuffers(descriptors[1:]))
    except Exception:
        log.exception("Picture processing failed.")
    finally:
        os._exit(0)  # never back into the loop that serves requests


def _perceive(parent: Parent, buffers: FrameBuffers) -> NoReturn:
    setup: PerceptionSetup = parent.setup()
    perception = build_perception(_settings_of(setup.unit, setup.settings_json))
    parent.send(PerceptionStarted())
    while True:
        for job in parent.receive(None):
            event = buffers.load(job) if isinstance(job, BufferedFrame) else job
            parent.send(Perceived(None, []) if event is None else Perceived(job, perception.handle(event)))


if __name__ == "__main__":
    main()
