"""From a tap on the page's API to the droplets, the log and a restart, on the simulated rig."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from hil.field.spec import FAT_HEN, POTATO, FieldSpec, WeedPopulation
from hil.score.plants import plant_scores
from hil.simulation import Simulation
from hil.world.scenarios import Scenario, drawn_world
from tests.runtime.test_boom import Boom
from weedctl.cab import controls
from weedctl.cab.pictures.remote import PHOTO
from weedctl.cab.pictures.unit import DryShot
from weedctl.cab.plugin import CabPage
from weedctl.config.loading.load import load_settings
from weedctl.config.schema.daemon import Job
from weedctl.messages import events
from weedctl.messages.commands import Stretch
from weedctl.messages.perception import ClassifiedFrame, Frame, Learned, NewField, Recall, SetTaught, Specimen, Suspect
from weedctl.messages.plugins import TAUGHT, Note, taught_note
from weedctl.messages.reasons import Reason
from weedctl.record import learned
from weedctl.record.format import job_start_note
from weedctl.record.learned import LearningKeeper
from weedctl.record.reading.log import Log
from weedctl.record.replay.replay import Replay
from weedctl.record.writing.disk_recorder import DiskRecorder
from weedctl.vision.classifiers.adaptive.memory import FieldMemory
from weedctl.vision.classifiers.taught import TaughtCrop

# The potatoes in the row stand for a crop that the rig has learned as weed, from their like between the rows.
MIXED = FieldSpec(weeds=(WeedPopulation(POTATO, 4.0, in_row_share=0.5), WeedPopulation(FAT_HEN, 6.0)))
urlopen = build_opener(ProxyHandler({})).open
SPECIMEN = Specimen((0.5,) * 15, 900.0, 4.0)


class Sprayer:
    def __init__(self, folder, *overrides):
        settings = load_settings(None, [f"daemon.state_folder={folder}", "cab.port=0", *overrides])
        self.world = drawn_world(Scenario(field=MIXED), settings, 2.0, 40, 1)
        self.simulation = Simulation(self.world, settings, *plant_scores(self.world))
        self.host, self.told, self.splashes = self.simulation.host, [], []
        self.asked = []
        self.page = CabPage(settings, lambda request: self.host.submit(request) or self.asked.append(request))
        recorder = DiskRecorder(settings, self.host.submit, simulated=True)
        self.host.plugins += [recorder, LearningKeeper(settings, self.host.submit), self.page]
        self.host.observers.append(lambda _, message: isinstance(message, Frame) or self.told.append(message))
        self.simulation.rig.splash_watchers.append(self.splashes.append)
        self.close = self.host.close

    def drive_to(self, metres):
        while self.host.loop.status().odo_mm < 1000 * metres:
            for _ in range(5):
                self.simulation.step()

    def call(self, path, body=None):
        """The rig waits for the phone, and goes on only once it has been asked for something."""

        def send():
            with urlopen(self.page.url.rstrip("/") + path, None if body is None else json.dumps(body).encode()) as got:
                return json.load(got)

        with ThreadPoolExecutor(1) as phone:
            self.asked.clear()
            answer = phone.submit(send)
            while not (answer.done() or self.asked):
                time.sleep(0.01)
            for _ in range(2 * len(self.asked)):
                self.simulation.step()
            while not answer.done():
                self.page.show(self.host.host_ns, self.host.loop.status())
                time.sleep(0.01)
            return answer.result()

    def all(self, kind):
        return [message for message in self.told if isinstance(message, kind)]

    def drops(self):
        """How many have landed on the potatoes in the row, and how many elsewhere, since this was last asked."""
        ground, on_crop = self.world.ground, 0
        for splash in self.splashes:
            (id_,) = ground.plant_ids(splash.x0_mm, (splash.y0_mm + splash.y1_mm) / 2, 1, 1, 1.0).ravel()
            near = ground.plants(splash.y0_mm - 300, splash.y0_mm + 300)
            on_crop += any(
                plant.id == id_ and plant.species == POTATO.name and abs(plant.off_row_mm) < 70 for plant in near
            )
        elsewhere = len(self.splashes) - on_crop
        self.splashes.clear()
        return on_crop, elsewhere


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    for limit in ("SILENT_S", "ANSWER_S"):
        monkeypatch.setattr(controls, limit, 60)


def dry_run(folder, *overrides):
    """Leaves it spraying, with the names of its photos."""
    rig = Sprayer(folder, *overrides)
    rig.page.state.set_job(job_start_note(Job(field="North")))
    rig.drive_to(0.01)
    rig.host.submit(events.SetDryRun(0, True))
    rig.host.submit(events.Arm(0))
    rig.drive_to(7)
    rig.host.submit(events.SetDryRun(0, False))
    rig.host.submit(events.Arm(0))
    return rig, rig.call("/api/view")["photos"]


def test_tapping_the_crop_in_a_wrongly_learned_row_stops_its_shots_within_a_metre_and_through_a_restart(tmp_path):
    rig, photos = dry_run(tmp_path, "record.pictures=full")
    with closing(rig):
        rig.drive_to(16)
        assert rig.drops()[0] > 5
        tapped_m = rig.host.loop.status().odo_mm / 1000
        rig.call("/api/crop", {"photo": photos[0]})
        rig.drive_to(tapped_m + 0.3)
        rig.drops()
        rig.drive_to(24)
        on_crop, on_weeds = rig.drops()
        assert (on_crop, on_weeds > 10) == (0, True)
        assert Reason.TAUGHT in {stretch.untreated for stretch in rig.all(Stretch)}

    with closing(Sprayer(tmp_path, "record.pictures=full")) as again:
        again.drive_to(6)
        assert again.call("/api/view")["taught"] == photos[:1]
        on_crop, on_weeds = again.drops()
        assert (on_crop, on_weeds > 10) == (0, True)
        assert Reason.LEARNING not in {frame.caution for frame in again.all(ClassifiedFrame)}
        (recall,) = again.all(Recall)
        assert np.array_equal(recall.learned.arrays["moments"], rig.all(Learned)[-1].arrays["moments"])

    (tmp_path / learned.FILE).unlink()
    folders = [path.parent for path in tmp_path.rglob("record.mcap")]
    assert len(folders) == 2
    for folder in folders:
        replay = Replay(Log(folder))
        notes = [each for batch in replay.entries() for _, each in batch if isinstance(each, Note)]
        assert (replay.failure(), replay.frames_from_pixels) == (None, replay.frames)
        assert replay.valve_states
        assert TAUGHT in {note.topic for note in notes}


def test_a_new_specimen_is_learned_as_crop_once():
    memory, taught = FieldMemory(), TaughtCrop(500)
    memory.moments[..., 0, 0] = 10
    assert [taught.teach((SPECIMEN,), memory) for _ in range(2)] == [True, False]
    crop, weed = memory.moments[0, :, 0, 0]
    assert crop > 10 > weed


def kept(folder, *messages):
    """What a keeper that is told this asks of the rig."""
    asked = []
    with closing(LearningKeeper(load_settings(None, [f"daemon.state_folder={folder}"]), asked.append)) as keeper:
        for message in messages:
            keeper.observe(0, message)
            keeper.show(0, None)
    return asked


def job(name):
    return Note("job", {"id": name})


def test_nothing_is_carried_into_another_job(tmp_path):
    taught = taught_note({"a": SPECIMEN})
    kept(tmp_path, job("north"), taught, Learned({"moments": np.ones(3)}, unit=1))
    note, recall = kept(tmp_path, job("north"))
    assert (note.topic, recall.unit) == (TAUGHT, 1)
    assert kept(tmp_path) == []
    assert kept(tmp_path, job("north"), job(None), job("south"))[2:] == []
    assert kept(tmp_path, job("south")) == []
    assert kept(tmp_path, job("north")) == []


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data.replace(b"ion\x01", b"ion\x02")])
def test_a_file_that_cannot_be_read_is_told_of(tmp_path, damage):
    kept(tmp_path, job("north"), taught_note({"a": SPECIMEN}))
    path = tmp_path / learned.FILE
    path.write_bytes(damage(path.read_bytes()))
    (problem,) = kept(tmp_path, job("north"))
    assert ("forgotten" in problem.problem, problem.is_alarm) == (True, True)


def test_a_tap_before_the_job_is_started_holds_for_that_job_and_no_later_one(yard, tmp_path):
    yard.page.remote.put(0, PHOTO, b"", DryShot(1, Suspect(0, 0, 1.0, SPECIMEN)))
    photos = yard.view()["photos"]
    yard.post("/api/crop", {"photo": photos[0]})
    yard.post("/api/job/start", {"field": "North"})
    yard.tell(Note("all-done", {}))
    orders = [told for told in yard.told if isinstance(told, NewField | SetTaught)]
    assert (orders[-2:], yard.view()["taught"]) == ([NewField(), SetTaught((SPECIMEN,))], photos)
    kept(tmp_path / "kept", job("north"), taught_note({"a": SPECIMEN}), NewField())
    assert [note.topic for note in kept(tmp_path / "kept", job("north"))] == [TAUGHT]

    yard.loop.perception_stopped()  # as it is while it starts, when it reports no NewField
    yard.post("/api/job/end")
    yard.post("/api/job/start", {"field": "South"})
    yard.wait(lambda: not yard.view()["taught"])


def test_a_tap_reaches_every_unit_of_every_computer_and_one_that_starts_again_until_the_next_field():
    boom = Boom(1, 1, 2)

    def taught_after(action):
        boom.told.clear()
        action()
        boom.run(1)
        return sorted((told.unit, told.specimens) for told in boom.told if isinstance(told, SetTaught))

    boom.run(1)
    assert taught_after(lambda: boom.lead.submit(taught_note({"a": SPECIMEN}))) == [(u, (SPECIMEN,)) for u in range(3)]
    assert taught_after(lambda: boom.lead.loop.perception_started(1)) == [(1, (SPECIMEN,))]
    assert taught_after(boom.hosts[1].kill) == [(2, (SPECIMEN,))]
    taught_after(lambda: boom.lead.submit(NewField()))
    assert taught_after(lambda: boom.lead.loop.perception_started(1)) == []
