"""report.html: a sheet for each job, in one file with no script and nothing to fetch."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

import numpy as np
import shapely

from weedctl.record.log_store import MAP_FILE
from weedctl.record.report.ground import DryPlace
from weedctl.record.report.jobs import M2_PER_HA, JobReport
from weedctl.record.report.pages.maps import job_maps
from weedctl.record.report.sheets import ProductRow, product_rows
from weedctl.record.report.strips import REASONS, TREATED, Table
from weedctl.record.report.tally import Tally
from weedctl.record.report.words import amount, area, numbers, why_dry

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
MOST_LISTED = 40  # as many as a second page holds
ROUTINES = {"prime": "priming", "flush": "flushing", "test": "nozzle tests", "jug": "jug tests", "marks": "test marks"}


def document(title: str, parts: Iterable[str]) -> str:
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title><style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style>",
            f"<h1>{title}</h1>",
            *parts,
            "</html>\n",
        ]
    )


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows)
    return f"<table><thead><tr>{''.join(f'<th>{head}' for head in heads)}<tbody>{body}</table>"


def remark(text: str) -> str:
    return f'<p class="remark">{escape(text)}</p>'


def page(jobs: Sequence[JobReport], told: Sequence[str], tallies: Sequence[Tally]) -> str:
    """`told` concerns no one job, such as why a log could not be read."""
    routines = [_routines(job) for job in jobs if job.is_only_routines]
    jobs = [job for job in jobs if not job.is_only_routines]
    dates = sorted({f"{job.start:%Y-%m-%d}" for job in jobs if job.start})
    title = "Spray report" + (f", {' to '.join(dict.fromkeys((dates[0], dates[-1])))}" if dates else "")
    rows = [
        (
            _name(job),
            _time(job.start, "%d %b %H:%M" if len(dates) > 1 else "%H:%M"),
            area(job.ground.treated_m2),
            area(job.ground.dry_m2),
            amount(job.mix_l),
        )
        for job in jobs
    ]
    overview = (
        f'<div class="amounts named">{table(("Field", "Start", "Treated", "Left dry", "Mix"), rows)}</div>'
        if len(jobs) > 1
        else ""
    )
    sheets = list(map(_sheet, jobs)) or [
        "<p>Nothing was treated.</p>",
        _passed_over([tally.strips for tally in tallies]),
    ]
    return document(title, [*map(remark, told), overview, *sheets, *routines])


def _routines(job: JobReport) -> str:
    """Such as priming in the yard, before the rig was switched off for the road."""
    liquids = {"Mix": _liquid(job, False, []), "Clean water": _liquid(job, True, [])}
    used = "".join(f" {name}: {words}." for name, words in liquids.items() if words)
    return f"<h3>Outside any job</h3><p>{escape(_when(job))}.{used}</p>{''.join(map(remark, job.remarks()))}"


def _sheet(job: JobReport) -> str:
    ground, saving, listed = job.ground, job.saving_pct, job.ground.dry_places[:MOST_LISTED]
    tiles = {
        "treated": area(ground.treated_m2),
        "left dry": area(ground.dry_m2),
        "of mix used": amount(job.mix_l),
        "saved": "nothing" if saving is None else f"{saving:g}%",
    }
    told = [*(["Nothing was sprayed in this job."] if not job.spray_l else []), *job.remarks()]
    if blanks := job.blank_fields():
        told.append(f"Blank in this record: {', '.join(blanks)}.")
    return "\n".join(
        [
            f"<section><h2>{escape(_name(job))}</h2>",
            *map(remark, told),
            f'<div class="totals">{"".join(f"<div><b>{value}</b>{name}</div>" for name, value in tiles.items())}</div>',
            f'<div class="sides"><div>{_facts(job)}</div>{job_maps(ground, listed)}</div>',
            _products(job),
            _left_dry(job, listed),
            "</section>",
        ]
    )


def _facts(job: JobReport) -> str:
    details, ground, place, measured_l = job.details, job.ground, job.place, job.measured_l
    strips = ground.strips[ground.is_in_field]
    surveyed_m2 = strips["surveyed_m2"].sum()
    undriven_m2 = (
        (details.field_area_ha or 0) * M2_PER_HA - ground.treated_m2 - ground.partly_treated_m2 - ground.dry_m2
    )
    lines = {
        "When": _when(job),
        "Parcel": details.parcel_id,
        "Where": place and _degrees(*place),
        "Field area": details.field_area_ha and f"{details.field_area_ha:g} ha",
        "Crop": ", ".join(filter(None, (details.crop, details.growth_stage))),
        "Operator": details.operator,
        "Wind": details.wind,
        "Use": "Spot spraying of an area" + ", in fallow: every plant" * job.is_fallow,
        "Wetted": job.dose_l_ha and f"{area(job.sprayed_m2)}, at {job.dose_l_ha:.0f} L/ha of mix",
        "Partly dry": ground.partly_treated_m2 and area(ground.partly_treated_m2),
        "Not driven": undriven_m2 > 0 and area(undriven_m2),
        "Weeds": surveyed_m2 and f"{strips['weeds'].sum() / surveyed_m2:.1f} per m²",
        "Mix": _liquid(job, False, [f"{amount(job.spray_l)} sprayed"]),
        "Clean water": _liquid(job, True, []),
        "Flow meter": measured_l is not None and f"{amount(measured_l)} in all",
        "Refills": job.refills,
        "Job": job.is_job and job.id[:8],
    }
    cells = "".join(f"<tr><th>{name}<td>{escape(str(value))}" for name, value in lines.items() if value)
    return f"<table>{cells}</table>"


def _liquid(job: JobReport, is_water: bool, first: list[str]) -> str:
    litres: dict[str, float] = defaultdict(float)
    for _, service in job.services:
        if service.is_water == is_water:
            litres[service.run.routine] += service.run.volume_ul / 1e6
    return ", ".join([*first, *(f"{amount(used)} for {ROUTINES[routine]}" for routine, used in litres.items())])


def _products(job: JobReport) -> str:
    def cells(row: ProductRow) -> list[str]:
        name = (row.product or "Not named") + (f" ({row.authorisation_number})" if row.authorisation_number else "")
        amounts = row.amount_per_100_l, row.amount_used, row.amount_per_treated_ha, row.amount_per_sprayed_ha
        return [name, *("" if value is None else amount(value, row.unit) for value in amounts)]

    rows = list(map(cells, product_rows(job)))
    heads = "Product", "In 100 L", "Used", "Per treated ha", "Per wetted ha"
    return f'<h3>Products</h3><div class="amounts named">{table(heads, rows)}</div>' if rows else ""


def _left_dry(job: JobReport, listed: Sequence[DryPlace]) -> str:
    places = job.ground.dry_places
    if not (places or job.ground.treated_m2) and len(job.ground.strips):
        return "<h3>Left dry</h3><p>No ground in the field was worked.</p>" + _passed_over([job.ground.strips])
    if not places:
        return "<h3>Left dry</h3><p>None of the ground that was driven.</p>"
    by_reason: dict[str, list[float]] = defaultdict(list)
    for place in places:
        by_reason[place.reason].append(place.area_m2)
    reasons = sorted(by_reason, key=lambda reason: -sum(by_reason[reason]))
    sums = [(why_dry(reason), area(sum(by_reason[reason])), len(by_reason[reason])) for reason in reasons]
    rest = places[len(listed) :]
    more = (
        f'<p class="note">The map also shows {len(rest)} smaller places, {area(sum(p.area_m2 for p in rest))} in all. '
        f"{MAP_FILE} lists them.</p>"
    )
    why = table(("Why", "Area", "Places"), sums)
    items = "".join(f"<li>{escape(_describe(job, place))}" for place in listed)
    return f'<h3>Left dry</h3><div class="amounts">{why}</div><ol>{items}</ol>{more * bool(rest)}'


def _passed_over(tables: Sequence[Table]) -> str:
    """Why, where there is no dry place to say it of."""
    strips = np.concatenate(tables)
    areas_m2 = np.bincount(strips["reason"], strips["area_m2"])
    codes = (code for code in np.argsort(-areas_m2) if areas_m2[code] and code != TREATED)
    rows = [(why_dry(str(REASONS[code])), area(areas_m2[code])) for code in codes]
    return f'<div class="amounts">{table(("Why it was passed over", "Area"), rows)}</div>' if rows else ""


def _describe(job: JobReport, place: DryPlace) -> str:
    strips, where = place.strips, []
    if moment := job.moment(strips["log"][0], strips["host_ns"][0]):
        where.append(f"at {moment:%H:%M}")
    if boom := job.parts[0].tally.log.settings.units:
        units = np.unique(strips["unit"] + 1).tolist()
        where.append("the whole boom" if len(units) == len(boom) else f"unit {numbers(units)}")
    if place.is_placed:
        middle = shapely.get_coordinates(shapely.point_on_surface(place.shape))[0]
        where.append(_degrees(*job.ground.plane.to_degrees(*middle)))
    else:
        _, start_m, _, end_m = shapely.bounds(place.shape)
        where.append(f"from {abs(start_m):.1f} to {end_m:.1f} m")
    return f"{why_dry(place.reason)}: {area(place.area_m2)}, {', '.join(where)}"


def _name(job: JobReport) -> str:
    return job.details.field or ("Field not named" if job.is_job else "Outside any job")


def _when(job: JobReport) -> str:
    if not (job.start and job.end):
        return "Unknown: the rig had no clock"
    end_form = "%H:%M %Z" if job.start.date() == job.end.date() else "%d %b %H:%M %Z"
    doubt = ", by the rig's own clock, which may be wrong" * (job.clock == "computer")
    return f"{_time(job.start, '%d %b %Y, %H:%M')} to {_time(job.end, end_form)}{doubt}"


def _time(moment: datetime.datetime | None, form: str) -> str:
    return moment.strftime(form) if moment else "unknown"


def _degrees(longitude: float, latitude: float) -> str:
    """Latitude first, as a phone's map takes it."""
    return f"{latitude:.5f},\N{NO-BREAK SPACE}{longitude:.5f}"
