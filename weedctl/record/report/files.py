"""Reads the logs of a report, and writes its files."""

import datetime
import gc
import multiprocessing
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from weedctl.errors import InputError
from weedctl.files import replacing
from weedctl.record import log_store
from weedctl.record.reading.log import Log
from weedctl.record.report.as_applied import write_maps
from weedctl.record.report.jobs import job_reports
from weedctl.record.report.pages.growers import page
from weedctl.record.report.pages.technical import technical_page
from weedctl.record.report.sheets import JobRow, ProductRow, job_row, product_rows, sheet
from weedctl.record.report.tally import Tally
from weedctl.record.report.taskdata import write_taskdata

SHARED_OUT_BYTES = 10e6


class Report:
    """Of the jobs in these logs, or of those that `wanted` names. A boom's other computers' logs are found.

    A log that cannot be read is named in `unread`, and hides no other. One that is given twice counts once.
    """

    def __init__(self, paths: Sequence[Path], wanted: Sequence[str] = (), zone: datetime.tzinfo | None = None) -> None:
        self.unread: list[str] = []
        given = self._open([log for path in paths for log in log_store.logs_in(path, wanted)])
        logs = self._open(log_store.follower_logs(*(log.path for log in given.values())), given)
        read = dict(zip(logs, _tallies(list(logs.values())), strict=True))
        self.unread += (why for why in read.values() if isinstance(why, str))
        self.tallies = [tally for tally in read.values() if isinstance(tally, Tally)]
        if not (own := [tally for key in given if isinstance(tally := read[key], Tally)]):
            raise InputError(self.unread[0])
        fields = {work.key: work.job.field for tally in own for work in tally.works.values() if work.is_job}
        keys = log_store.named_jobs(fields, wanted) if wanted else {key for tally in own for key in tally.works}
        self.jobs = job_reports(self.tallies, keys, zone)
        flaws = (f"Log {tally.log.name}: {flaw}" for tally in own for flaw in tally.log.flaws())
        self.told = [] if wanted or self.jobs else list(flaws)
        """What is wrong with the logs, where there is no job to say it of."""

    def write(self, out: Path) -> None:
        """If any file cannot be written, the report that was there is left as it was."""
        jobs, told = self.jobs, [*(f"Left out: {why}" for why in self.unread), *self.told]
        products = [row for job in jobs for row in product_rows(job)]
        with replacing(out) as new:
            (new / log_store.SHEET_FILE).write_bytes(sheet(JobRow._fields, map(job_row, jobs)))
            (new / log_store.PRODUCTS_FILE).write_bytes(sheet(ProductRow._fields, products))
            (new / log_store.PAGE_FILE).write_text(page(jobs, told, self.tallies), encoding="utf-8", errors="replace")
            (new / log_store.TECHNICAL_FILE).write_text(
                technical_page(self.tallies), encoding="utf-8", errors="replace"
            )
            write_maps(jobs, new / log_store.MAP_FILE, new / log_store.SHAPE_FILE)
            write_taskdata(jobs, new / log_store.ISOXML_FILE)

    def _open(self, paths: Sequence[Path], opened: dict[object, Log] | None = None) -> dict[object, Log]:
        logs = dict(opened or {})
        for path in paths:
            try:
                log = Log(path)
            except (InputError, OSError) as error:
                self.unread.append(str(error))
                continue
            key = log.header.log if log.header else log.path
            if log.record_bytes > logs.setdefault(key, log).record_bytes:  # an earlier copy is shorter
                logs[key] = log
        return logs


def _tallies(logs: Sequence[Log]) -> list[Tally | str]:
    """Long logs are read side by side."""
    if len(logs) == 1 or sum(log.record_bytes for log in logs) < SHARED_OUT_BYTES:
        return list(map(_tally, logs))
    with multiprocessing.Pool(min(len(logs), os.cpu_count() or 1), _start_reader) as pool:
        return pool.map(_tally, logs, chunksize=1)


def _start_reader() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command itself answers Ctrl-C
    gc.disable()  # messages hold no cycles, and looking for them takes a sixth of the time


def _tally(log: Log) -> Tally | str:
    """Or why it cannot be read."""
    try:
        return Tally(log)
    except (InputError, OSError) as error:
        return str(error)
