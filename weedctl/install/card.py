"""The card to print and keep in the cab, with the QR codes that let a phone in."""

from html import escape

import segno
from segno.helpers import make_wifi_data

from weedctl.install.hotspot import Network

PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>weedctl cab card</title>
<style>
  body {{ font: 12pt sans-serif; color: #000; background: #fff; margin: 10mm; }}
  section {{ display: inline-block; width: 80mm; margin-right: 8mm; vertical-align: top; }}
  svg {{ width: 65mm; }}
  code {{ overflow-wrap: anywhere; }}
</style>
<h1>weedctl</h1>
<p>Whoever has this card can arm the sprayer. Keep it as you keep the key.</p>
{steps}
</html>
"""


def card(url: str, network: Network | None) -> str:
    steps = [("Open the page", url, [url])]
    if network:
        joining = make_wifi_data(network.name, network.password, "WPA")
        steps.insert(
            0, ("Join the rig's Wi-Fi", joining, [f"Network: {network.name}", f"Password: {network.password}"])
        )
    sections = (
        f"<section><h2>{number}. {title}</h2>{segno.make_qr(code, error='Q').svg_inline(omitsize=True)}"
        f"<p><code>{'<br>'.join(map(escape, lines))}</code></p></section>"
        for number, (title, code, lines) in enumerate(steps, 1)
    )
    return PAGE.format(steps="\n".join(sections))
