"""Each job, put together from whichever logs hold it."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from weedctl.config.boom import units_of
from weedctl.config.schema.daemon import Job
from weedctl.record.format import ClockSource
from weedctl.record.reading.log import ENDS_ABRUPTLY
from weedctl.record.report.ground import Ground
from weedctl.record.report.strips import PARTLY_TREATED, TREATED
from weedctl.record.report.tally import Tally, Work
from weedctl.record.report.words import numbers
from weedctl.record.report.worked_field import NotedField, worked_field

M2_PER_HA = 10_000
AGREE_M, AGREE_SHARE = 2.0, 0.002  # two computers that count the same wheel differ by less than these together
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Part(NamedTuple):
    tally: Tally
    work: Work


class JobReport:
    """Its strips' `log` is a place in `parts`. With no `zone`, times are in this computer's."""

    def __init__(self, parts: Sequence[Part], zone: datetime.tzinfo | None) -> None:
        self.parts = parts = sorted(parts, key=lambda part: (part.tally.log.computer, part.work.part or 0))
        works = [work for _, work in parts]
        leading = [work for tally, work in parts if tally.log.computer == parts[0].tally.log.computer]
        self.id, self.is_job = works[0].key, works[0].is_job
        self.is_fallow = any(work.is_fallow for work in works)
        self.was_driven_armed = any(work.was_driven_armed for work in works)
        self.zone = zone or find_zone([tally.zone for tally, _ in parts])
        tables = [tally.strips[tally.strips["work"] == work.index] for tally, work in parts]
        for number, table in enumerate(tables):
            table["log"] = number
        strips = np.concatenate(tables)
        self.field = worked_field(works, strips)
        self.details = _with_field(leading[-1].job, self.field)
        self.passed_m2 = float(strips["area_m2"].sum())
        self.ground = Ground(strips[np.argsort(strips["unit"], kind="stable")], self.field.polygons)
        self.spray_l, self.sprayed_m2 = sum(work.spray_l for work in works), sum(work.sprayed_m2 for work in works)
        self.services = [(tally, service) for tally, work in parts for service in work.services]
        self.service_l = sum(service.run.volume_ul / 1e6 for _, service in self.services)
        self.water_l = sum(service.run.volume_ul / 1e6 for _, service in self.services if service.is_water)
        self.mix_l = self.spray_l + self.service_l - self.water_l
        self.refills = len(set[str]().union(*(work.refills for work in works)))
        self.clock, self.start, self.end = self._times()

    @property
    def is_only_routines(self) -> bool:
        has_ground = self.was_driven_armed or self.ground.treated_m2 or self.ground.partly_treated_m2
        return not (self.is_job or self.spray_l or has_ground)

    @property
    def dose_l_ha(self) -> float | None:
        """On the ground under the shots."""
        return self.spray_l / self.sprayed_m2 * M2_PER_HA if self.sprayed_m2 else None

    @property
    def saving_pct(self) -> float | None:
        """Against the same dose over all the treated ground. Ground kept dry, wholly or in part, saves nothing."""
        strips, treated_m2 = self.ground.strips, self.ground.treated_m2
        sprayed_m2 = self.sprayed_m2 - strips["sprayed_m2"][np.isin(strips["reason"], PARTLY_TREATED)].sum()
        return round(float(np.clip(100 * (1 - sprayed_m2 / treated_m2), 0, 100)), 1) if treated_m2 else None

    @property
    def measured_l(self) -> float | None:
        """None unless every log had a flow meter, since part of a total would pass for the whole."""
        if any(tally.log.settings.flow_meter.pulses_per_l is None for tally, _ in self.parts):
            return None
        return sum(work.measured_l for _, work in self.parts)

    @property
    def place(self) -> tuple[float, float] | None:
        """Longitude and latitude of where treatment began."""
        strips = self.ground.strips
        places = strips["place"][(strips["reason"] == TREATED) & ~np.isnan(strips["place"][:, 0])]
        return next(((longitude, latitude) for longitude, latitude in places[:1].round(6).tolist()), None)

    def moment(self, log: int, host_ns: float) -> datetime.datetime | None:
        return self.local(self.parts[log].tally.utc_ns(host_ns))

    def local(self, utc_ns: int | None) -> datetime.datetime | None:
        return None if utc_ns is None else (EPOCH + datetime.timedelta(seconds=utc_ns // 10**9)).astimezone(self.zone)

    def missing(self) -> list[str]:
        """The parts of the job that are known to be in no log that was read."""
        told: list[str] = []
        computers = _units_by_computer(self.parts[0].tally)
        for computer, units in computers.items():
            held = [work.part or 1 for tally, work in self.parts if tally.log.computer == computer]
            if not held:
                told.append(
                    f"The log of computer {computer} is missing, and with it all the work of unit {numbers(units)}."
                )
            elif absent := set(range(1, max(held))) - set(held):
                whose = f" of computer {computer}" * bool(self.parts[0].tally.log.settings.units)
                told.append(f"The job ran through a restart, and its log number {numbers(absent)}{whose} is missing.")
            elif (short_m := self._driven_m(computers[1][0]) - self._driven_m(units[0])) > (
                AGREE_M + AGREE_SHARE * self._driven_m(units[0])
            ):
                told.append(
                    f"The log of computer {computer} lacks {short_m:.0f} m of the driving. What unit {numbers(units)} "
                    "passed over there is counted as neither treated nor dry."
                )
        last, work = [part for part in self.parts if part.tally.log.computer == self.parts[0].tally.log.computer][-1]
        if self.is_job and not work.is_ended and work.part:  # a log that does not number its part is reported as before
            told.append(
                f"The job is not yet ended in log {last.log.name}. If it went on after that, the rest is missing: "
                "end the job, and make the report again from all the records."
            )
        return told

    def _driven_m(self, unit_number: int) -> float:
        strips = self.ground.strips[self.ground.strips["unit"] == unit_number - 1]
        return float(np.sum(strips["area_m2"] / np.diff(strips["sides_m"])[:, 0]))

    def flaws(self) -> Iterator[str]:
        yield from self.missing()
        for tally, work in self.parts:
            flaws = (flaw for flaw in tally.log.flaws() if flaw != ENDS_ABRUPTLY or tally.cut_work is work)
            yield from (f"Log {tally.log.name}: {flaw}" for flaw in flaws)

    def remarks(self) -> Iterator[str]:
        if self.is_fallow:
            yield "Fallow: this job was set to take every plant for a weed, and to spare none as crop."
        if (log := self.parts[0].tally.log).header and log.header.rig == "simulated":
            yield f"Log {log.name}: It is of a simulated rig."
        yield from self.flaws()

    def blank_fields(self) -> list[str]:
        """Those of a plant protection record, as Regulation (EU) 2023/564 lists them."""
        details, products = self.details, self.details.tank_mix
        is_given = {
            "product name": products and all(product.name for product in products),
            "authorisation number": products and all(product.authorisation for product in products),
            "date and start time": self.start,
            "amount of product": products and all(product.amount_per_100_l is not None for product in products),
            "parcel id": details.parcel_id,
            "crop (EPPO code)": details.crop,
            "growth stage (BBCH)": details.growth_stage,
        }
        return [name for name, given in is_given.items() if not given]

    def _times(self) -> tuple[ClockSource | None, datetime.datetime | None, datetime.datetime | None]:
        """Of the spraying. With none, of the routines or the driving."""
        strips = self.ground.strips
        spraying, driving = [], []
        for log, (_, work) in enumerate(self.parts):
            own = strips[strips["log"] == log]
            spraying.append([*work.times_ns, *own["host_ns"][own["reason"] == TREATED]])
            driving.append([*(service.host_ns for service in work.services), *own["host_ns"]])
        chosen = spraying if any(spraying) else driving
        timed = [(tally, times) for (tally, _), times in zip(self.parts, chosen, strict=True) if times and tally.clock]
        # The lead alone hears the phone, so another computer's calendar is the last resort.
        timed = [(t, times) for t, times in timed if t.log.computer == 1 or t.clock == "satellite"] or timed
        utc_ns = [tally.utc_ns(end(times)) or 0 for tally, times in timed for end in (min, max)]
        clock = max((tally.clock for tally, _ in timed), key=get_args(ClockSource).index, default=None)
        return clock, self.local(min(utc_ns, default=None)), self.local(max(utc_ns, default=None))


def job_reports(tallies: Sequence[Tally], keys: Collection[str], zone: datetime.tzinfo | None) -> list[JobReport]:
    """Driving unarmed outside any job makes none, nor does a job in which the rig neither moved nor sprayed."""
    shares: dict[str, list[Part]] = defaultdict(list)
    for tally in tallies:
        _give_routines_to_jobs(tally)
        for work in tally.works.values():
            if work.key in keys:
                shares[work.key].append(Part(tally, work))
    reports = [JobReport(parts, zone) for parts in shares.values() if any(map(_has_work, parts))]
    return sorted(reports, key=lambda job: job.start or EPOCH) if all(job.start for job in reports) else reports


def _has_work(part: Part) -> bool:
    tally, work = part
    reasons = tally.strips["reason"][tally.strips["work"] == work.index]
    has_ground = len(reasons) > 0 if work.is_job else np.isin(reasons, [TREATED, *PARTLY_TREATED]).any()
    return bool(work.spray_l or work.services or has_ground or work.was_driven_armed)


def _give_routines_to_jobs(tally: Tally) -> None:
    """A flush between jobs belongs to the work before it, and any other routine to the work after.

    That is a job, or spraying outside any.
    """
    jobs = [work for work in tally.works.values() if work.is_job]
    jobs = [work for work in jobs if _has_work(Part(tally, work))] or jobs
    for idle in (work for work in tally.works.values() if jobs and not work.is_job):
        starts = [*((work.since_ns, work) for work in jobs), *((host_ns, idle) for host_ns in idle.times_ns)]
        starts.sort(key=lambda start: start[0])
        services, idle.services = idle.services, []
        measured_l, idle_ul = idle.measured_l, 1e6 * idle.spray_l + sum(service.run.volume_ul for service in services)
        for service in services:
            before = sum(host_ns <= service.host_ns for host_ns, _ in starts)
            _, owner = starts[before - 1 if before and service.run.routine == "flush" else min(before, len(starts) - 1)]
            owner.services = sorted([*owner.services, service], key=lambda service: service.host_ns)
            share_l = measured_l * service.run.volume_ul / idle_ul
            idle.measured_l = max(0.0, idle.measured_l - share_l)
            owner.measured_l += share_l


def _units_by_computer(tally: Tally) -> dict[int, list[int]]:
    units = defaultdict(list)
    for unit in units_of(tally.log.settings):
        units[unit.computer].append(unit.index + 1)
    return units


def _with_field(job: Job, field: NotedField) -> Job:
    noted = {
        "field": field.name,
        "parcel_id": field.parcel_id,
        "field_area_ha": field.area_ha and round(field.area_ha, 4),
    }
    return job.model_copy(update={name: value for name, value in noted.items() if value and not getattr(job, name)})


def find_zone(names: Sequence[str | None]) -> datetime.tzinfo | None:
    for name in filter(None, names):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    return None
