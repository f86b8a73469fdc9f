import json
import random
import re
import zipfile

import pytest
import shapely

from hil.world.ground import ORIGIN
from tests.fields import samples
from tests.fields.samples import AREA_M2, FIELD, OUTLINE, POND, box, collection, feature, geojson, lsg, polygon, zipped
from weedctl.config.schema.devices import Position
from weedctl.errors import InputError
from weedctl.fields.boundary import load_boundary, read_upload
from weedctl.fields.shapes import to_area

POINT, LINE = {"type": "Point", "coordinates": OUTLINE[0]}, {"type": "LineString", "coordinates": box(0, 1)}
BARE = feature(polygon(OUTLINE), name="North")
SOUND = {
    "geojson": geojson(feature(FIELD), feature(None), feature(LINE), feature(POINT)),
    "with heights": geojson(feature(polygon(*([[*corner, 12.5] for corner in ring] for ring in (OUTLINE, POND))))),
    "utf-16": {"field.json": json.dumps(FIELD).encode("utf-16")},
    "no suffix": {"field": json.dumps(FIELD).encode("utf-8-sig")},
    "roles": geojson(BARE, feature(polygon(POND), role="inner-boundary"), feature(polygon(box(0, 1)), role="headland")),
    "a named pond": geojson(feature(polygon(POND), Name="Duck pond 2"), BARE),
    "a pond over the edge": geojson(
        feature(polygon(box(-20, 9))),
        feature(
            polygon(
                box(7, 12, 30),
            ),
            name="No-spray",
        ),
        feature(polygon(POND), type="water"),
    ),
    "a field called pond": geojson(feature(FIELD, name="Mill Pond")),
    "a pond that fills its hole": geojson(feature(FIELD), feature(polygon(POND))),
    "crs": geojson(
        feature(polygon(samples.projected(OUTLINE, 32631), samples.projected(POND, 32631))),
        crs={"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32631"}},
    ),
    "kml": samples.kml(
        box(1.5, 2, 5), box(2, 3, 5), more="<Placemark><Point><coordinates>5.66,51.99</coordinates></Point></Placemark>"
    ),
    "layers": zipped(geojson(BARE) | {"Ponds.geojson": json.dumps(polygon(POND)).encode()}),
    "kmz": zipped(samples.kml(POND), "field.KMZ"),
    **{f"shapefile in {epsg}": samples.esri(epsg) for epsg in (4326, 28992, 25832, 3035, 3857)},
    "zipped shapefile": zipped(samples.esri(32631) | {"._north.shp": b"junk"}, folder="export/"),
    "isoxml": samples.isoxml(),
    "isoxml with water": samples.isoxml(f'<PLN A="3">{lsg(1, POND)}</PLN><PLN A="1">{lsg(1, OUTLINE)}</PLN>'),
    "isoxml in parts": samples.isoxml(is_included=True),
    "zipped isoxml": zipped(samples.isoxml(is_included=True), folder="TASKDATA\\"),
    "agopengps": samples.agopengps() | samples.kml(),
    "agopengps with commas": samples.agopengps(","),
}


def area_of(field):
    return to_area(field.polygons, ORIGIN)


def loaded(folder, files):
    return load_boundary(Position(boundary=samples.written(folder, files)))


@pytest.mark.parametrize("files", SOUND.values(), ids=SOUND)
def test_every_form_gives_the_same_ground_as_a_file_and_as_a_folder(tmp_path, files):
    wanted = shapely.box(-20, -20, 20, 7) - shapely.box(-5, 1.5, 5, 3)
    for field in (loaded(tmp_path, files), load_boundary(Position(boundary=tmp_path))):
        assert (area_of(field) ^ wanted).area < 0.3
        assert field.area_ha == pytest.approx(AREA_M2 / 1e4, rel=1e-3)


@pytest.mark.parametrize(
    ("folder", "is_dry"),
    [("No spray", True), ("Ponds", True), ("Water features", True), ("Farm ponds", True), ("Long Ditch", False)],
)
def test_a_kml_folder_says_what_its_untitled_shapes_are(tmp_path, folder, is_dry):
    def placemark(form, ring):
        corners = " ".join(f"{longitude},{latitude}" for longitude, latitude in ring)
        shape = form.format(f"<coordinates>{corners}</coordinates>")
        return f"<Placemark><name>Untitled</name>{shape}</Placemark>"

    beside = placemark("<Polygon><outerBoundaryIs><LinearRing>{}</LinearRing></outerBoundaryIs></Polygon>", box(7, 12))
    path = placemark("<LineString>{}</LineString>", POND)
    more = f"<Folder><name>{folder}</name>{beside}<Folder><name>East</name>{path}</Folder></Folder>"
    area = area_of(loaded(tmp_path, samples.kml(more=more)))
    assert list(shapely.contains_xy(area, 0, [0, 2, 10])) == [True, not is_dry, not is_dry]


@pytest.mark.parametrize("zones", ["Ponds.json", "no-spray.geojson"])
@pytest.mark.parametrize("files", [samples.isoxml(), samples.agopengps(), samples.kml(POND), SOUND["utf-16"]])
def test_zones_in_another_format_than_their_field_are_kept(files, zones):
    [field] = read_upload(files | {zones: json.dumps(polygon(box(-9, -7, 5))).encode()}, Position())
    assert field.area_ha * 1e4 == pytest.approx(AREA_M2 - 20, abs=0.5)


@pytest.mark.parametrize("kind", ["zipped shapefile", "zipped isoxml"])
def test_an_upload_keeps_the_name_and_the_parcel(kind):
    assert [(field.name, field.parcel_id) for field in read_upload(SOUND[kind], Position())] == [("North", "NL-7")]


def test_a_field_that_is_named_like_a_zone_is_listed_and_a_real_zone_is_not(tmp_path):
    def listed(files):
        return {field.name: round(field.area_ha * 1e4) for field in read_upload(files, Position())}

    shapes = {"Home": box(-20, 7), "Long Ditch": box(10, 60), "Boundary ditch": box(7, 10), "Lake": box(70, 170)}
    shapes |= {"Duck pond": box(20, 22, 5), "Big field": box(200, 300), "Mill pond": box(290, 340)}
    files = geojson(*(feature(polygon(ring), name=name) for name, ring in shapes.items()))
    assert listed(files) == {"Home": 1080, "Long Ditch": 1980, "Big field": 3600}
    layers = {f"{name}.geojson": json.dumps(polygon(ring)).encode() for name, ring in shapes.items()}
    assert sorted(listed(zipped(layers)).values()) == [1080, 1980, 3600]
    with pytest.raises(InputError, match="'Long Ditch', which lies in no field"):
        load_boundary(Position(boundary=samples.written(tmp_path, files)))


ZONE_MARKS = [
    *({"name": name} for name in ("Pond A", "pond_2b", "Lake II", "Water body", "Building 3", "Vijver", "NoSpray")),
    *({key: "water"} for key in ("natural", "LandUse", "fclass", "featureType")),
    *({"no_spray": value} for value in (True, "yes", 1, 1.0, "bees")),
    *({"spray": False}, {"isExcluded": "Y"}, {"obstacle": True}, {"water": "pond"}, {"tags": {"natural": "water"}}),
    *({"type": "building"}, {"type": "WaterBody"}, {"building": "stable"}, {"waterway": "riverbank"}),
    *({"name": name, "type": "track"} for name in ("Pond", "Duck pond", "North pond")),
    *({"name": "Dugout"}, {"natural": "scrub"}, {"landuse": "residential"}, {"no_spray": "1.000"}),
]
DOUBTFUL_MARKS = [{"name": "Pond by the north field"}, {"name": "Old barn"}, {"description": "Pond"}, {"water": 1}]
FIELD_MARKS = [
    *({"name": name} for name in ("Pond Field", "Pond field 2", "Water meadow", "Ponderosa")),
    *({"no_spray": False}, {"no_spray_m": 5}, {"spray": True}, {"building": "no"}, {"buffer": 5}, {"has_pond": True}),
    *({"grower": "Wood"}, {"irrigation": "well"}, {"landuse": "farmland"}),
    *({"class": "well drained"}, {"building": "0.00"}, {"wetland": "N/A"}, {"no_spray": "null"}, {"spray": "n/a"}),
]


def uploaded(files):
    told = []
    return {field.name: round(field.area_ha * 1e4) for field in read_upload(files, Position(), told.append)}, told


@pytest.mark.parametrize("marks", ZONE_MARKS, ids=str)
@pytest.mark.parametrize(("ring", "left_m2"), [(box(10, 60), 1080), (box(5, 60), 1000), (POND, AREA_M2)])
def test_water_and_obstacles_are_dry_beside_the_field_over_its_edge_and_in_it(tmp_path, marks, ring, left_m2):
    files = geojson(BARE, feature(polygon(ring), **marks))
    assert loaded(tmp_path, files).area_ha * 1e4 == pytest.approx(left_m2, abs=0.5)
    fields, [remark] = uploaded(files)
    assert (fields, remark.startswith("Kept dry")) == ({"North": left_m2}, True)


@pytest.mark.parametrize("marks", ZONE_MARKS, ids=str)
def test_a_zone_by_itself_is_no_field(marks):
    with pytest.raises(InputError, match="only no-spray zones"):
        uploaded(geojson(feature(FIELD, **marks)))


@pytest.mark.parametrize("marks", DOUBTFUL_MARKS, ids=str)
def test_a_shape_in_doubt_is_dry_if_small_and_else_waits_for_the_operator(tmp_path, marks):
    assert uploaded(geojson(BARE, feature(polygon(box(10, 15)), **marks)))[0] == {"North": 1080}
    files, cause = geojson(BARE, feature(polygon(box(10, 60)), **marks)), f"going by its '?{next(iter(marks))}"
    assert re.search(cause, uploaded(files)[1][0])
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, files)


@pytest.mark.parametrize("marks", FIELD_MARKS, ids=str)
def test_a_field_that_only_mentions_water_is_sprayed(tmp_path, marks):
    files = geojson(BARE, feature(polygon(box(10, 15)), **marks))
    assert loaded(tmp_path, files).area_ha * 1e4 == pytest.approx(1280, abs=0.5)


@pytest.mark.parametrize(
    "marks",
    [{"name": "Woods 40"}, {"drain": "yes"}, {"barrier": "fence"}, {"wetland": 0.3}, {"type": "Tree nursery"}],
    ids=str,
)
def test_a_field_with_a_landmark_or_a_fitting_is_neither_lost_nor_sprayed_unasked(tmp_path, marks):
    shape = feature(polygon(box(10, 60)), **marks)
    assert loaded(tmp_path, geojson(shape)).area_ha * 1e4 == pytest.approx(2000, abs=0.5)
    assert uploaded(geojson(shape))[1][0].startswith("Pick only if it is a field")
    assert sorted(uploaded(geojson(BARE, shape))[0].values()) == [1080, 2000]
    with pytest.raises(InputError, match="may be a no-spray zone"):
        loaded(tmp_path, geojson(BARE, shape))
    assert uploaded(geojson(BARE, feature(polygon(POND), **marks)))[0] == {"North": AREA_M2}


@pytest.mark.parametrize("other", [box(59, 200), box(50, 70)], ids=["its neighbour", "its unmarked pond"])
def test_a_field_named_like_a_zone_does_not_give_way_to_a_shape_over_its_edge(other):
    with pytest.raises(InputError, match="on top of"):
        uploaded(geojson(feature(polygon(box(10, 60)), name="Mill Pond"), feature(polygon(other))))


def test_a_ditch_all_round_the_field_is_a_zone(tmp_path):
    files = geojson(BARE, feature(polygon(box(-22, 12, 22), OUTLINE), name="Boundary ditch"))
    assert loaded(tmp_path, files).area_ha * 1e4 == pytest.approx(1080, abs=0.5)


def test_a_headland_that_is_called_after_its_field_is_no_zone(tmp_path):
    files = geojson(feature(FIELD, name="Long Ditch"), feature(polygon(box(-9, 0)), name="Long Ditch", role="headland"))
    assert loaded(tmp_path, files).area_ha * 1e4 == pytest.approx(AREA_M2, abs=0.5)


def test_a_file_of_ponds_by_itself_is_no_field():
    with pytest.raises(InputError, match="only no-spray zones"):
        uploaded({"Ponds.geojson": json.dumps(FIELD).encode()})


EACH_FORMAT = [samples.agopengps(), samples.isoxml(is_included=True), samples.esri(4326), samples.kml(POND)]


@pytest.mark.parametrize("name", ["Far.geojson", "Far.json"])
@pytest.mark.parametrize("files", EACH_FORMAT)
def test_fields_in_different_formats_are_all_kept(files, name):
    both = files | {name: json.dumps(polygon(box(10, 60))).encode()}
    assert uploaded(both) == uploaded(zipped(both)) == ({"North": AREA_M2, "Far": 2000}, [])


def test_one_field_in_several_formats_is_listed_once_with_the_holes_of_all():
    files = samples.agopengps() | samples.isoxml() | samples.esri(4326) | samples.kml(box(-9, -7, 5))
    assert uploaded(files) == ({"North": AREA_M2 - 20}, [])


def test_a_file_that_is_left_out_is_named():
    files = samples.agopengps() | {"far.gpx": b"<gpx/>", "notes.json": b"{}"}
    assert uploaded(files) == ({"North": AREA_M2}, ["Not read as a boundary: 'far.gpx', 'notes.json'."])


@pytest.mark.parametrize(("written", "name"), [("Süd 2", "Süd 2"), ("", "AgOpenGPS field")])
def test_loose_agopengps_files_give_the_fields_own_name(written, name):
    files = samples.agopengps() | {"Field.kml": b"never read"}
    files["Field.txt"] = files["Field.txt"].replace(b"North", written.encode())
    assert list(uploaded(files)[0]) == [name]


@pytest.mark.parametrize(
    ("encoding", "cpg"),
    [
        ("cp1252", ""),
        ("cp1252", "ANSI 1252"),
        ("latin-1", "88591"),
        ("cp1252", "System"),
        ("utf-8", ""),
        ("cp850", "850"),
    ],
)
def test_a_shapefiles_names_are_read_in_the_letters_that_they_were_written_in(encoding, cpg):
    files = samples.esri(4326, "Süd", encoding) | ({"north.cpg": cpg.encode()} if cpg else {})
    assert [field.name for field in read_upload(zipped(files), Position())] == ["Süd"]


def test_neighbours_that_overlap_by_a_sliver_are_two_fields_and_an_island_is_part_of_one():
    island = {"type": "MultiPolygon", "coordinates": [[OUTLINE, POND], [POND]]}
    fields = read_upload(geojson(feature(island), feature(polygon(box(6.9, 30)), name="Pond field")), Position())
    assert [(field.name, round(field.area_ha * 1e4)) for field in fields] == [("field 1", 1080), ("Pond field", 924)]


def test_an_isoxml_field_may_lie_in_anothers_hole():
    [(name, data)] = samples.isoxml().items()
    island = f'</PFD><PFD A="PFD2" C="Island" D="15"><PLN A="1">{lsg(1, POND)}</PLN></PFD>'
    fields = read_upload({name: data.replace(b"</PFD>", island.encode())}, Position())
    assert [round(field.area_ha * 1e4) for field in fields] == [AREA_M2, 15]


def test_an_obstacle_that_is_a_point_or_a_line_is_cut_out(tmp_path):
    pole, ditch = '<PNT A="5" C="51.99" D="5.66"/>', lsg(9, box(-9, -5)[:2])
    area = area_of(loaded(tmp_path, samples.isoxml(f'<PLN A="1">{lsg(1, OUTLINE)}</PLN>{ditch}{pole}')))
    assert list(shapely.contains_xy(area, 0, [0, -9, -5])) == [False, False, True]


def test_an_old_datum_widens_the_margin_and_a_modern_one_does_not():
    assert [read_upload(samples.esri(epsg), Position())[0].error_mm > 1000 for epsg in (23031, 25832)] == [True, False]


SHUFFLED = [ORIGIN.to_degrees(*divmod(place, 150)) for place in random.Random(1).sample(range(22_500), 19_000)]
DOUBTFUL = {
    "not JSON at line 1": "",
    "nested too deeply": "[" * 100_000,
    "over the limit of 8 MiB": zipped({"field.kml": b" " * (50 << 20)}),
    "unusual method": zipped(samples.kml(), method=zipfile.ZIP_BZIP2),
    "one zip file inside another": zipped(zipped(samples.kml())),
    "no boundary file": zipped({"a.doc": b"", "b.doc": b""}),
    "not a zip": {"field.zip": b"PK"},
    "not GeoJSON": {"name": "field"},
    "no polygon": collection(LINE),
    "only no-spray": geojson(feature(FIELD, name="no spray")),
    "on top of": collection(polygon(box(-20, 7, 2)), polygon(box(4, 5, 9))),
    "cut it out as a hole": collection(polygon(box(-20, 7)), polygon(box(4, 4.2, 0.1))),
    "larger than its outline": polygon(POND, OUTLINE),
    "within the margin": polygon(box(0, 0.9)),
    "fewer than three": polygon(box(0, 1)[:2]),
    "too tangled": polygon(SHUFFLED),
    "with its .prj": samples.esri(28992) | {"NORTH.PRJ": b""},
    "refers to other files": samples.esri(4326) | {"NORTH.PRJ": b'GEOGCS["x",EXTENSION["PROJ4_GRIDS","a.gsb"]]'},
    "system that is not known": samples.esri(4326) | {"NORTH.PRJ": b"RD New"},
    "is damaged": samples.esri(4326) | {"north.shp": samples.esri(4326)["north.shp"][:-20]},
    "not \\[longitude, latitude\\]": polygon([[float("nan"), 52], *box(0, 1)]),
    "mistyped": polygon([*box(0, 1), [5.66, 5.199]]),
    "XML entities": {"a.kml": b'<!DOCTYPE k [<!ENTITY e SYSTEM "other.txt">]><kml>&e;</kml>'},
    "needs the file": {"TASKDATA.XML": b'<ISO11783_TaskData><XFR A="PFD/../../PFD1"/></ISO11783_TaskData>'},
    "neither an outline nor a hole": samples.isoxml(f'<PLN A="1">{lsg(1, OUTLINE)}{lsg("", POND)}</PLN>'),
    "cut short": samples.agopengps() | {"Boundary.txt": samples.agopengps()["Boundary.txt"].rpartition(b"\n")[0]},
}


@pytest.mark.parametrize(("words", "document"), DOUBTFUL.items(), ids=DOUBTFUL)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, words, document):
    is_files = isinstance(document, dict) and isinstance(next(iter(document.values())), bytes)
    path = samples.written(tmp_path, document) if is_files else samples.saved(tmp_path, document)
    with pytest.raises(InputError, match=words):
        load_boundary(Position(boundary=path))
