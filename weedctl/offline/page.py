"""index.html: what `classify` found, for a grower to look at. It has no script, and shows the files of `overlay/`."""

from collections.abc import Sequence
from html import escape
from urllib.parse import quote

from weedctl.offline.drive import WORDS, Drive
from weedctl.offline.photos import Photos
from weedctl.render import palette

STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #1b1f23; max-width: 760px; margin: 0 auto; padding: 16px 20px; }
h2 { margin: 32px 0 8px; border-bottom: 1px solid #ccd2d8; }
.totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); gap: 10px; }
.totals div { background: #f1f4f7; border-radius: 6px; padding: 10px 14px; }
.totals b { display: block; font-size: 1.5em; }
.remark { background: #fdf1e3; border-left: 4px solid #d55e00; padding: 6px 12px; overflow-wrap: anywhere; }
td { vertical-align: top; padding: 3px 16px 3px 0; }
td:first-child, .key { white-space: nowrap; }
.key { margin-right: 12px; display: inline-block; }
.key i { display: inline-block; width: 12px; height: 12px; margin-right: 5px; border: 1px solid #1b1f23; }
figure { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 1fr); gap: 12px; margin: 0; }
img { display: block; width: 100%; height: auto; }
figcaption { align-self: end; color: #4a535c; font-size: .9em; overflow-wrap: anywhere; }
"""
KEY = {"crop": palette.CROP, "may be crop": palette.DOUBT, "weed": palette.WEED, "shot (outline)": palette.SPRAY}


def page(title: str, photos: Photos, drive: Drive, remarks: Sequence[str]) -> str:
    """Once the drive is over."""
    figures = drive.figures()
    saved_pct = figures["herbicide_saved_pct"]
    tiles = {
        "of row": f"{photos.row_mm / 1000:.1f} m",
        "weeds found": figures["weeds_found"],
        "shots": figures["shots"],
        "of the herbicide saved": "none" if saved_pct is None else f"{saved_pct:.0f}%",
    }
    key = (f'<span class="key"><i style="background: {colour.css}"></i>{name}</span>' for name, colour in KEY.items())
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{STYLE}</style>",
            f"<h1>What weedctl would spray</h1><p>{escape(title)}, by the {figures['method']} method.</p>",
            *(f'<p class="remark">{escape(remark)}</p>' for remark in remarks),
            '<div class="totals">',
            *(f"<div><b>{value}</b>{name}</div>" for name, value in tiles.items()),
            "</div><p>The saving is against spraying all the ground under the nozzle bar at the same dose. ",
            "Ground that had to stay dry, wholly or in the row, is not counted as saved.</p>",
            f"<h2>What stayed dry, and why</h2>{_dry_ground(photos, drive)}",
            f"<h2>The row</h2><p>It starts at the foot of the page.</p><p>{''.join(key)}</p>",
            *(_figure(photos, index, note) for index, note in reversed(list(enumerate(drive.notes)))),
            "</html>\n",
        ]
    )


def _dry_ground(photos: Photos, drive: Drive) -> str:
    piece_m = photos.row_mm / len(photos) / 1000
    lines = [
        f"<tr><td>{count * piece_m:.1f} m, {extent}<td>{escape(WORDS.get(reason, reason.words))}"
        for extent, reasons in (("wholly", drive.left_dry), ("in the row", drive.held_back))
        for reason, count in reasons.most_common()
    ]
    spared = (
        "" if drive.is_fallow else "<p>The crop and a margin round it stay dry, even where a weed stands close.</p>"
    )
    return spared + (f"<table>{''.join(lines)}</table>" if lines else "<p>No stretch of the row was left out.</p>")


def _figure(photos: Photos, index: int, note: str) -> str:
    name, (rows, columns) = photos.names[index], photos.shape
    start_m = index * photos.spec.advance_mm / 1000  # written at the picture's foot, which is where it starts
    address = f"overlay/{quote(name, errors='surrogateescape')}.jpg"
    return (
        f'<figure><img src="{address}" alt="{escape(name)}" width="{columns}" height="{rows}" loading="lazy">'
        f"<figcaption>{escape(note)}<br><b>{start_m:.1f} m</b></figcaption></figure>"
    )
