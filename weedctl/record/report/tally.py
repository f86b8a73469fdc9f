"""Reads a log's spray record into what a report needs: each job's share of it, and its ground strip by strip."""

import statistics
import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import numpy as np
from pydantic import ValidationError

from weedctl.config.schema.daemon import Job
from weedctl.errors import InputError
from weedctl.messages.base import Floats
from weedctl.messages.commands import BarPosition, FlowMeasured, ServiceRun, Shot, StateChanged, Stretch
from weedctl.messages.plugins import FALLOW, Note
from weedctl.messages.reasons import Reason
from weedctl.record.format import Clock, ClockSource, JobPart, NoteTopic, ServiceSoFar, Shots, Survey, is_water
from weedctl.record.packed_shots import ROW, as_row
from weedctl.record.reading.log import Entry, Log, NewRun, with_progress
from weedctl.record.report.strips import FIX_ROW, STRIP, Table, Track, joined

LONG_LOG_STRIPS, LONG_LOG_SHOTS = 40_000, 400_000  # past either, single shots are not kept, and strips are joined
MOST_SURVEYS = 4000  # beyond that, the charts are drawn from a sample
PACK_EVERY_BATCHES = 200
MIX_KEYS = ("product", "authorisation", "mix_pct")
NOT_MEANT = (  # to be sprayed
    *(Reason.DISARMED, Reason.RESTARTED, Reason.UNMEASURED, Reason.SERVICE, Reason.DRY_RUN),
    *(Reason.STANDING, Reason.REVERSING, Reason.LIFTED, Reason.OUTSIDE_BOUNDARY),
)


class Service(NamedTuple):
    host_ns: int
    run: ServiceRun
    is_water: bool


@dataclass
class Work:
    """One job's share of one log. Work outside any job has one too."""

    key: str  # the same in each log that the job runs through
    index: int
    job: Job
    is_job: bool
    since_ns: int
    part: int | None = None
    is_ended: bool = False
    is_fallow: bool = False
    was_driven_armed: bool = False  # so spraying was meant, even if none came of it
    field_note: dict[str, Any] | None = None
    sprayed_m2: float = 0.0
    spray_l: float = 0.0
    measured_l: float = 0.0  # in shots and routines, by the flow meter
    services: list[Service] = field(default_factory=list)
    refills: set[str] = field(default_factory=set)
    times_ns: list[int] = field(default_factory=list)  # the first and last liquid are among them


class Tally:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.works: dict[str, Work] = {}
        self.surveys: list[tuple[float, Survey]] = []
        self.zone: str | None = None
        self._idle = self._work = self._find_work(log.header.log if log.header else log.name, False, 0)
        self._tracks: list[Track] = []
        self._running: dict[int, Track] = {}
        self._offsets_ns: dict[str, list[int]] = defaultdict(list)
        self._unended: dict[int, tuple[int, ServiceRun]] = {}
        self._shot_rows = bytearray()  # that are not yet shared out
        self._shot_count = 0
        self._busy_units: set[int] = set()
        self._survey_count, self._survey_step = 0, 1
        try:
            host_ns = self._read(with_progress(log, log.entries(unpacks=False)))
            self._end_run()
        except KeyError:
            raise InputError(f"{log.path} tells of a unit that its settings do not have.") from None
        except (struct.error, OverflowError, ValueError):
            raise InputError(f"{log.path} holds shots that this weedctl cannot read.") from None
        for track in self._running.values():
            track.close(host_ns, self._work.index)
        self.cut_work = self._work if log.truncated and (self._busy_units or not self._work.is_job) else None
        """What may have gone on after an abrupt end. A job loses nothing to one while the rig is disarmed."""
        self._pack_ground()
        if log.computer > 1:
            self._offsets_ns.pop("phone", None)  # it was heard on the lead's clock
        self.clock = next((source for source in get_args(ClockSource) if source in self._offsets_ns), None)
        self._offset_ns = _best_offset_ns(self.clock, self._offsets_ns[self.clock]) if self.clock else None

    def utc_ns(self, host_ns: float) -> int | None:
        """One offset serves the whole log, so a clock that jumps moves nothing against the rest."""
        return None if self._offset_ns is None else int(host_ns) + self._offset_ns

    def _read(self, batches: Iterable[list[Entry]]) -> int:
        """The commonest messages are taken here, without a call each."""
        tracks, host_ns, fix_row = self._running, 0, FIX_ROW.pack
        for number, batch in enumerate(batches):
            for host_ns, message in batch:
                if type(message) is Shot:
                    self._shot_rows += as_row(host_ns, message, message.dropped is not None)
                elif type(message) is Shots:
                    self._shot_rows += message.rows
                elif type(message) is BarPosition:
                    bar = message
                    row = fix_row(bar.odo_mm, bar.longitude_deg, bar.latitude_deg, bar.heading_deg, bar.error_mm)
                    tracks[bar.unit].fixes += row
                elif type(message) is Survey:
                    self._take_survey(message)
                else:
                    self._take(host_ns, message)
            if number % PACK_EVERY_BATCHES == 0:
                self._pack_shots()
        return host_ns

    def _take(self, host_ns: int, message: object) -> None:
        work = self._work
        match message:
            case Stretch():
                self._running[message.unit].add_stretch(host_ns, message, work.index)
                work.was_driven_armed |= message.unit in self._busy_units and message.untreated not in NOT_MEANT
            case FlowMeasured():
                work.measured_l += message.volume_ul / 1e6
            case StateChanged(armed=True) | StateChanged(hold=Reason.SERVICE):
                self._busy_units.add(message.unit)
            case StateChanged():
                self._busy_units.discard(message.unit)
            case ServiceRun() if message.volume_ul:
                self._unended.pop(message.unit, None)
                self._add_service(host_ns, message)
            case ServiceSoFar():
                self._unended[message.run.unit] = host_ns, message.run
            case Clock():
                self._offsets_ns[message.source].append(message.offset_ns)
            case JobPart() if message.job in self.works:
                self.works[message.job].part = message.number
            case Note():
                self._take_note(host_ns, message)
            case NewRun():
                self._end_run()
                run = len(self._tracks)
                self._running |= {
                    unit.index: Track(unit, run, message.start_mm / 1000) for unit in self.log.units.values()
                }
                self._tracks += self._running.values()

    def _take_note(self, host_ns: int, note: Note) -> None:
        match note:
            case Note(topic=NoteTopic.JOB, details={"id": str(key), "job": dict(details)}):
                self._turn_to(self._find_work(key, True, host_ns))
                self._work.is_fallow = note.details.get(FALLOW) is True
                self._work.job = _laid_over(Job() if note.details.get("as_shown") else self.log.settings.job, details)
            case Note(topic=NoteTopic.JOB):
                self._turn_to(self._idle)
            case Note(topic=NoteTopic.LEAD_LOG, details={"id": str(key)}):
                self._idle = self._find_work(key, False, host_ns)
                self._turn_to(self._work if self._work.is_job else self._idle)
            case Note(topic=NoteTopic.FIELD, details={"job": str() | None as key, "field": dict() | None as outline}):
                (self._find_work(key, True, host_ns) if key else self._idle).field_note = outline
            case Note(topic=NoteTopic.REFILL, details={"id": str(key)}):
                if all(key not in other.refills for other in self.works.values()):
                    self._work.refills.add(key)
            case Note(topic=NoteTopic.CLOCK, details={"zone": str(zone)}):
                self.zone = zone

    def _find_work(self, key: str, is_job: bool, host_ns: int) -> Work:
        return self.works.setdefault(key, Work(key, len(self.works), self.log.settings.job, is_job, host_ns))

    def _turn_to(self, work: Work) -> None:
        self._pack_shots()
        self._work.is_ended, work.is_ended = True, False
        self._work = work

    def _take_survey(self, survey: Survey) -> None:
        track = self._running[survey.unit]
        track.surveys.fromlist([survey.odo_mm, survey.weeds, survey.ground_m2])
        self._survey_count += 1
        if self._survey_count % self._survey_step == 0:
            self.surveys.append((track.start_m + survey.odo_mm / 1000, survey))
            if len(self.surveys) > MOST_SURVEYS:  # by a prime, so as not to fall in step with the units' turns
                self.surveys, self._survey_step = self.surveys[::11], self._survey_step * 11

    def _add_service(self, host_ns: int, run: ServiceRun) -> None:
        self._work.services.append(Service(host_ns, run, is_water(run, self._work.is_job)))
        self._work.times_ns += [host_ns] * self._work.is_job

    def _pack_shots(self) -> None:
        rows, self._shot_rows = np.frombuffer(self._shot_rows, ROW), bytearray()
        is_wet = (rows["dropped"] == 0) | (rows["volume_ul"] != 0)
        for unit in np.unique(rows["unit"]).tolist():
            litres, sprayed_m2 = self._running[unit].add_shots(rows, is_wet & (rows["unit"] == unit))
            # Added in order, so that the total does not depend on how often they are packed.
            self._work.spray_l = float(np.append(self._work.spray_l, litres).cumsum()[-1])
            self._work.sprayed_m2 += sprayed_m2
        for track in self._running.values() if self._shot_count > LONG_LOG_SHOTS else ():
            track.forget_passed_shots()
        times_ns = rows["host_ns"][is_wet]
        self._work.times_ns += [*times_ns[:1].tolist(), *times_ns[-1:].tolist()]
        self._shot_count += len(times_ns)

    def _end_run(self) -> None:
        self._pack_shots()
        while self._unended:
            self._add_service(*self._unended.popitem()[1])

    def _pack_ground(self) -> None:
        tracks, self._tracks = self._tracks, []
        self._running.clear()
        is_long = sum(track.count for track in tracks) > LONG_LOG_STRIPS or self._shot_count > LONG_LOG_SHOTS
        self.shots: dict[int, list[Table]] = defaultdict(list)
        """By unit."""
        tables, points = [np.empty(0, STRIP)], [np.empty((0, 2))]
        for track in (track for track in tracks if track.count):
            strips = track.strips()
            tables.append(joined(strips) if is_long else strips)
            if not is_long:
                points.append(track.shot_points(strips, sum(map(len, points))))
                self.shots[track.unit.index].append(track.shots())
        self.strips: Table = np.concatenate(tables)
        self.shot_points: Floats = np.concatenate(points)


def _laid_over(job: Job, details: dict[str, object]) -> Job:
    """Blanks are taken from the config, but a mix is never pieced together from two ways of giving one."""
    given = {name: value for name, value in details.items() if value not in (None, "", [], ())}
    if "products" in given:
        job = job.model_copy(update=dict.fromkeys(MIX_KEYS))
    elif given.keys() & MIX_KEYS:
        job = job.model_copy(update={"products": ()})
    for name, value in given.items():
        with suppress(ValidationError):  # one bad detail must not hide the others
            job = Job.model_validate(job.model_dump() | {name: value})
    return job


def _best_offset_ns(source: ClockSource, offsets_ns: list[int]) -> int:
    """A computer's calendar is at its best last, once it may have been set. Other clocks have only stray readings."""
    return offsets_ns[-1] if source == "computer" else statistics.median_low(offsets_ns)
