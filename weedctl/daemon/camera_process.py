"""One camera's process. It waits for its camera, serves it until it fails, and leaves: only a fresh process is sure
to find a driver in order.
"""

from contextlib import ExitStack, closing
from typing import NoReturn

from weedctl.daemon.ipc.children import Parent
from weedctl.daemon.ipc.frame_buffer import FrameBuffer
from weedctl.daemon.ipc.messages import CameraFailed, CameraOpen, CameraSetup, Fire, ToCamera
from weedctl.devices.cameras.interface import CameraError, OpenCamera, failing_as, load_driver
from weedctl.process import keep_freed_memory

LOOK_AGAIN_S = 0.5
STUCK_AFTER_S = 10


def main() -> None:
    keep_freed_memory()
    parent = Parent(ToCamera, STUCK_AFTER_S)
    setup: CameraSetup = parent.setup()
    driver = camera = None
    with ExitStack() as stack:
        while camera is None:
            try:
                with failing_as("will not open"):
                    driver = driver or stack.enter_context(closing(load_driver(setup.plan)))
                    camera = stack.enter_context(closing(driver.open(setup.plan)))
            except CameraError as error:
                parent.send(CameraFailed(str(error)))
                parent.rest(LOOK_AGAIN_S)
        try:
            with failing_as("failed"):
                _serve(parent, camera, FrameBuffer(setup.buffer, writer=True))
        except CameraError as error:
            parent.send(CameraFailed(str(error)))
            parent.close()


def _serve(parent: Parent, camera: OpenCamera, buffer: FrameBuffer) -> NoReturn:
    is_proved = is_invited = False
    while True:
        if not (is_proved or is_invited or camera.busy):  # also after a first picture that could not be timed
            is_invited = True
            parent.send(CameraOpen(camera.link))
        for message in parent.receive(0 if camera.busy else None):
            if isinstance(message, Fire):
                is_invited = False
                camera.fire(message.trigger, message.edge_ns)
            else:
                camera.set_exposure(message)
        if frame := camera.poll():
            is_proved = True
            parent.send(buffer.store(frame))


if __name__ == "__main__":
    main()
