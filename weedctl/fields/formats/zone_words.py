"""Which names and attributes mark water, an obstacle or other ground that must stay dry."""

import re

NOUNS = (
    "water|waterbody|waterbodies|watercourse|waterway|pond|pool|lake|lagoon|dam|reservoir|basin|wetland|marsh|swamp"
    "|slough|ditch|dyke|drain|canal|stream|brook|creek|river|well(?! drain)|borehole|dugout|sinkhole"
    "|obstacle|obstruction|hazard|pylon|pole|mast|tower|turbine|building|house|farmhouse|barn|shed|yard|farmyard"
    "|road|tree|wood|woodland|forest|hedge|hedgerow|windbreak|buffer|scrub|quarry|cemetery|residential"
    "|vijver|poel|sloot|sloten|gebouw|obstakel|teich|weiher|graben|gewässer|wasser|gebäude|hindernis"
    "|étang|mare|fossé|eau|bâtiment"
)
NOUN = rf"\b(?:{NOUNS})(?:s|(?<=h)es)?\b"
LANDMARK = r"\b(?:wood|road|house|barn|shed|yard|tower|well|creek|brook|river|lake|slough)s?\b"
FIELD_NOUN = r"(?:field|meadow|paddock|pasture|piece|close|ground|acre|block|plot|farm)s?\b"
FILLER = r"\b(?:[a-z]|[ivx]+|no|nr|and|is|area|zone|strip|feature|body|bodies|course)s?\b"  # as in `Pond A`
NO_SPRAY = (
    r"no spray(?:ing)?|(?:do not|don t|dont|never|non) spray|nospray|unsprayed|spray free|exclu(?:sion|ded?)"
    r"|inner boundary|interior|keep out|\bno go\b"
)


def says_no_spray(text: str) -> bool:
    return bool(re.search(NO_SPRAY, words(text)))


def names_a_zone(text: str) -> bool:
    """`North pond 2` and `Pond by the lane` may, and `Pond field` does not."""
    return says_no_spray(text) or bool(re.search(rf"{NOUN}(?! (?:{NOUN} )?{FIELD_NOUN})", words(text)))


def is_only_a_noun(text: str) -> bool:
    """`Pond 2`, `Pond A` and `Ponds and ditches` are, and `Mill Pond` is not."""
    rest, nouns = re.subn(NOUN, "", words(text))
    return nouns > 0 and not re.sub(FILLER, "", rest).strip()


def is_only_no_spray(text: str) -> bool:
    """`no_spray` and `isExcluded` are, and `no_spray_width` is not."""
    return says_no_spray(text) and not re.sub(f"{NO_SPRAY}|{FILLER}", "", words(text)).strip()


def ends_in_a_noun(text: str) -> bool:
    return bool(re.search(rf"{NOUN}$", words(text)))


def holds_only_zones(name: str) -> bool:
    """A folder or file called `No spray` or `Ponds` does. `Long Ditch` and `Woods 40` may be a field's."""
    may_give_acres = re.search(r"\d\d", name) and re.fullmatch(LANDMARK, words(name))
    return says_no_spray(name) or (is_only_a_noun(name) and not may_give_acres)


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))
