"""A Pico's `machine` module, for MicroPython on a computer. Like the real one, it allocates nothing once set up.

It models the shift registers, and appends the outputs to `pins.bin` on each change: 8 bytes of nozzles, then the
master valve. The registers power up with every bit set.
"""

import time

_log = open("pins.bin", "ab")  # noqa: SIM115
_shifted = bytearray(b"\xff" * 8)
_latched = bytearray(b"\xff" * 8)
_outputs = bytearray(9)
_levels = bytearray(30)
_levels[20] = 1


def _record():
    changed = False
    for index in range(9):
        value = _levels[21] if index == 8 else 0 if _levels[20] else _latched[index]
        changed = changed or value != _outputs[index]
        _outputs[index] = value
    if changed:
        _log.write(_outputs)


class Pin:
    IN, OUT, PULL_UP = 0, 1, 2

    def __init__(self, number, mode=None, pull=None, value=None):
        self._number = number
        self.value(value)

    def value(self, high=None):
        if high is not None:
            if self._number == 17 and high and not _levels[17]:
                for index in range(8):
                    _latched[index] = _shifted[index]
            _levels[self._number] = 1 if high else 0
            _record()
        return _levels[self._number]


class SPI:
    def __init__(self, bus, baudrate, sck, mosi):
        pass

    def write(self, data):
        for at in range(len(data)):
            for index in range(7, 0, -1):
                _shifted[index] = _shifted[index - 1]
            _shifted[0] = data[at]


class WDT:
    def __init__(self, number, timeout):
        pass

    def feed(self):
        pass


def reset():
    _log.close()
    open("was-reset", "w").close()
    time.sleep(60)  # until the test ends this process
