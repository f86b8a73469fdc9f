"""Damaged input for each reader: a clear refusal or a result, never a crash or a hang."""

import itertools
import os
import random
import re
import struct
import tempfile
import time
import zlib
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.devices.test_gnss import GGA, GST, PANDA, RMC, line
from tests.fields import samples
from tests.fields.test_formats import SOUND
from tests.record.test_write_ahead import BOOM, spray, told
from weedctl.config.schema.daemon import Daemon
from weedctl.config.schema.devices import AgOpenGps, Position
from weedctl.config.schema.settings import Settings
from weedctl.control.gates.region import Region
from weedctl.devices.agopengps import Packets, frame
from weedctl.devices.nmea import Sentences
from weedctl.errors import InputError
from weedctl.fields.boundary import read_upload
from weedctl.fields.coverage import Coverage
from weedctl.fields.coverage_file import FILE, PATCH
from weedctl.messages.commands import BarPosition
from weedctl.messages.events import SetCovered
from weedctl.record.format import AHEAD_FILE
from weedctl.record.write_ahead import BLOCK_BYTES, MARK, PREFIX
from weedctl.record.writing import disk_recorder, log_file

WORDS = (
    b'nan inf -1 0 1e999 1e-9 null true [] {} [[ ]] , " < > &#0; \\ud800 \xff\xfe 5.66 51.99 \xff\xff\xff\x7f'.split()
)
WORDS += [b"", b"\xff\xfe", b"\xff\xff\xff\x7f", b"\n", b"9" * 400]
TOKEN = re.compile(rb"[-\d.]+|\w+|<[^>]*>|\[[^][]*\]")


def mutated(chance, data):
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        tokens = [match.span() for match in TOKEN.finditer(data)] or [(0, 0)]
        start, other = chance.randrange(len(data) + 1), slice(*chance.choice(tokens))
        start, end = chance.choice([chance.choice(tokens), (start, start + chance.choice([0, 1, 1, 4, 30, 9999]))])
        new = [chance.choice(WORDS), data[other], data[start:end] * 3, chance.randbytes(min(end - start, 8))]
        data = data[:start] + chance.choice(new) + data[end:]
    return data


def files_target(*kinds):
    def feed(chance):
        files = dict(SOUND[chance.choice(kinds)])
        name = chance.choice(list(files))
        try:
            fields = read_upload(files | {name: mutated(chance, files[name])}, Position())
        except InputError:
            return
        assert all(0 < field.area_ha < 1e7 for field in fields)

    return feed


def nmea(chance):
    bodies = chance.choices([RMC, GGA, GST, PANDA, "GPVTG,1,T", "PUBX,00,1", "PASHR,1", "PTNL,A"], k=4)
    data = b"".join(line(mutated(chance, body.encode()).decode("latin-1")) for body in bodies)
    for fix in Sentences().feed(data, 0):
        assert abs(fix.latitude_deg) <= 90
        assert 0 < fix.error_mm < 1e12


def packets(chance):
    settings = AgOpenGps(host="127.0.0.1", gives_position=True, section_widths_mm=(250,) * chance.choice([0, 2, 20]))
    pgn, data = chance.choice(
        [(100, struct.pack("<3d", 5.66, 51.99, 0)), (239, bytes(8)), (229, bytes(10)), (235, bytes(33)), (200, b"8")]
    )
    packet = chance.choice([frame(0x7F, pgn, mutated(chance, data)[:255]), mutated(chance, frame(0x7F, pgn, data))])
    for request in Packets(settings).take(packet, 0)[0]:
        assert abs(getattr(request, "latitude_deg", 0)) <= 90


def coverage(chance):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * 1e-5 + (5.66, 51.99)
    patches = np.array([(corners + np.array([0, 1e-5 * n]), 0, kind) for n, kind in enumerate((1, 1, 3, 2, 3))], PATCH)
    requests = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, FILE).write_bytes(mutated(chance, b'{"version":1,"job":"a","id":"b"}\n' + patches.tobytes()))
        kept = Coverage(RIG.model_copy(update={"daemon": Daemon(state_folder=Path(folder))}), requests.append)
        kept.observe(BarPosition(0, 5.66, 51.99, 0))
        kept.close()
    assert isinstance(requests[-1], SetCovered)
    for request in requests:
        if isinstance(request, SetCovered) and request.polygons:
            Region(request.polygons)


@cache
def cut_logs():
    """The folder, which goes when Python exits, and for each log its path and the steps in each block."""
    folder = tempfile.TemporaryDirectory()
    with mock.patch.object(log_file, "CLOSING_S", 120), mock.patch.object(disk_recorder, "CLOSING_S", 120):
        logs = [spray(Path(folder.name, str(index)), 44, rig) for index, rig in enumerate(({}, BOOM))]
    blocks = [(log / AHEAD_FILE).read_bytes().split(MARK)[1:] for log in logs]
    steps = [[zlib.decompress(block[PREFIX.size - len(MARK) :]) for block in own] for own in blocks]
    return folder, list(zip(logs, steps, strict=True))


def last_moments(chance):
    """Most of the damage is under a sound checksum, or it would never reach the reader's logic."""
    log, steps = chance.choice(cut_logs()[1])
    damaged, data = chance.randrange(len(steps)), b""
    for index, step in enumerate(steps):
        body = zlib.compress(mutated(chance, step) if index == damaged else step, 1)
        data += (PREFIX.pack(MARK, len(body), zlib.crc32(body)) + body).ljust(BLOCK_BYTES, b"\0")
    (log / AHEAD_FILE).write_bytes(mutated(chance, data) if chance.random() < 0.2 else data)
    assert len(told(log)) >= 29  # what the record itself holds


RIG = Settings()
SOUND = SOUND | {"stored zip": samples.zipped(samples.kml(samples.POND), method=0)}
SOUND["two formats"] = SOUND["geojson"] | SOUND["kml"]
TARGETS = {
    "geojson": files_target("geojson", "roles", "crs", "a pond over the edge"),
    "kml": files_target("kml", "kml", "two formats"),
    "agopengps": files_target("agopengps with commas", "agopengps"),
    "isoxml": files_target("isoxml with water", "isoxml in parts"),
    "shapefile": files_target("shapefile in 4326", "shapefile in 25832"),
    "zip": files_target("kmz", "zipped isoxml", "stored zip"),
    "nmea": nmea,
    "packets": packets,
    "coverage": coverage,
    "last-moments": last_moments,
}
READ_BY_A_LIBRARY = ("isoxml", "shapefile", "zip", "nmea")
SOAK_S = float(os.environ.get("FUZZ_SECONDS", "60"))


@pytest.mark.parametrize("name", TARGETS)
def test_a_few_damaged_inputs(name):
    for seed in range(60):
        TARGETS[name](random.Random(seed))


@pytest.mark.soak
@pytest.mark.timeout(300 + 12 * SOAK_S)
@pytest.mark.parametrize("name", TARGETS)
def test_many_damaged_inputs(name):
    """Each reader of our own has `FUZZ_SECONDS` of CPU."""
    end_s = time.process_time() + (SOAK_S / 4 if name in READ_BY_A_LIBRARY else SOAK_S)
    for seed in itertools.takewhile(lambda _: time.process_time() < end_s, itertools.count()):
        try:
            TARGETS[name](random.Random(seed))
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
