"""The field that a job was in, from the boundary that its logs noted."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
import shapely

from weedctl.messages.events import Polygons
from weedctl.record.report.ground import UNARMED
from weedctl.record.report.strips import PARTLY_TREATED, TREATED, Table, is_placed
from weedctl.record.report.tally import Work


class NotedField(msgspec.Struct):
    name: str | None = None
    parcel_id: str | None = None
    polygons: Polygons = ()
    area_ha: float | None = None
    members: list["NotedField"] = []  # of a boundary that joins several fields


def worked_field(works: Sequence[Work], strips: Table) -> NotedField:
    """Of several fields, those that were treated, or else driven armed, or else driven. With no fix, it is unknown."""
    field = _noted_field(works)
    if not field.members:
        return field
    strips = strips[is_placed(strips)]
    middles_deg, reasons = strips["corners"].mean(axis=1).T, strips["reason"]
    for chosen in (np.isin(reasons, [TREATED, *PARTLY_TREATED]), ~np.isin(reasons, UNARMED), slice(None)):
        places_deg = middles_deg[:, chosen]
        if worked := [each for each in field.members if shapely.contains_xy(_shape(each), *places_deg).any()]:
            return NotedField(
                " + ".join(each.name or "?" for each in worked),
                " + ".join(each.parcel_id or "" for each in worked) if all(each.parcel_id for each in worked) else None,
                tuple(rings for each in worked for rings in each.polygons),
                sum(each.area_ha or 0 for each in worked),
            )
    return NotedField()


def _noted_field(works: Sequence[Work]) -> NotedField:
    for work in reversed(works):
        with suppress(msgspec.ValidationError):
            return msgspec.convert(work.field_note, NotedField)
    return NotedField()


def _shape(field: NotedField) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([(rings[0], rings[1:]) for rings in field.polygons])
