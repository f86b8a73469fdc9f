"""The process for all that may stall: the log, the recorder and the cab page."""

import os
import sys
import time
from contextlib import ExitStack

from weedctl.config.settings import Settings
from weedctl.daemon.journal import Gaps
from weedctl.daemon.messages import Batch, SideSetup, ToSide, Watching
from weedctl.daemon.parent import Parent
from weedctl.daemon.parts import open_parts
from weedctl.daemon.ring import Ring, Stored
from weedctl.errors import RunError
from weedctl.events import Camera, Message
from weedctl.side import Part, Problem, stamped

STUCK_AFTER_S = 30
NICENESS = 5  # behind the pixels that the valves wait for


def tell(parts: list[Part], batch: Batch, gaps: Gaps, rings: dict[Camera, Ring]) -> bool:
    """Returns whether any pixels were wanted."""
    is_watched = False
    for entry in batch.entries:
        message: Message = entry.message
        if isinstance(message, Stored):
            is_wanted = sum(part.wants_pixels(message.frame) for part in parts)
            is_watched |= bool(is_wanted)
            message = (rings[message.frame.camera].load(message) if is_wanted else None) or message.frame
        missed = gaps.before(entry)
        for part in parts:
            if missed:
                part.observe(entry.host_ns, missed)
            part.observe(entry.host_ns, message)
    if batch.status:
        for part in parts:
            part.show(batch.host_ns, batch.status)
    return is_watched


def main() -> None:
    os.nice(NICENESS)
    parent = Parent(ToSide, STUCK_AFTER_S)
    setup: SideSetup = parent.setup()
    rings = {camera: Ring(descriptor) for camera, descriptor in setup.rings.items()}
    settings = Settings.model_validate_json(setup.settings_json)
    parts = open_parts(settings, lambda request: parent.send(stamped(request, time.monotonic_ns())))
    with ExitStack() as stack:
        for part in parts:
            stack.callback(part.close)
            for note in setup.notes:
                part.observe(time.monotonic_ns(), note)
        parent.send(Problem("side", None))
        gaps = Gaps()
        while True:
            for batch in parent.receive(None):
                if tell(parts, batch, gaps, rings):
                    parent.send(Watching())


if __name__ == "__main__":
    try:
        main()
    except RunError as error:  # a part needs a fresh start, which the daemon gives
        sys.exit(str(error))
