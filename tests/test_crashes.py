"""kill -9 at random moments: nothing acknowledged is lost, and nothing half-written is served."""

import os
import random
import shutil
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import requests
from batching import Output
from crash_world import FACTORS, World
from handmade import times, write


class Round:
    """Callers who keep changing things, until everything is killed under them."""

    def __init__(self, world, seed):
        self.world, self.seed = world, seed
        self.killing, self.over, self.pull = threading.Lock(), False, None

    def change_versions(self, seeded, model, from_hub):
        world = self.world
        if not world.ledger["model", model]:
            assert world.create_model(model)
        name, response = world.create_version(model, seeded.choice(FACTORS), from_hub)
        assert "response" in world.api.wait(response.json())
        assert world.set_default(model, name)
        assert world.api.predict(model) == world.ledger["version", model, name]
        for old in world.versions(model):
            assert old == name or world.delete_version(model, old)
        if seeded.random() < 0.3:
            assert world.delete_version(model, name)
            assert world.delete_model(model)

    def run_job(self, _):
        name, response = self.world.submit_job()
        assert response.ok, response.text
        self.world.client.project().wait_for_job(name)

    def run_pull(self, seeded):
        def attempt():
            with self.killing:
                if self.over:
                    return False
                self.pull = self.world.start_pull(factor)
            complaint = self.pull.communicate()[1]
            if self.pull.returncode == -9:
                raise requests.ConnectionError
            assert self.pull.returncode == 0, complaint
            return True

        factor = seeded.choice([factor for factor in FACTORS if factor != self.world.ledger["pull",]])
        self.world.ledger.change({("pull",): factor}, attempt)

    def repeat(self, action, *arguments):
        seeded = random.Random(f"{self.seed} {action.__name__} {arguments}")
        try:
            while not self.over:
                action(seeded, *arguments)
        except requests.RequestException:
            assert self.over

    def play(self, server, seconds):
        actions = [(self.change_versions, "copied", False), (self.change_versions, "fetched", True)]
        with ThreadPoolExecutor(4) as pool:
            callers = [pool.submit(self.repeat, *action) for action in [*actions, (self.run_job,), (self.run_pull,)]]
            time.sleep(seconds)
            with self.killing:
                self.over = True
                for process in filter(None, [server.process, self.pull]):
                    process.kill()
        assert server.process.wait() == -9, server.log
        for caller in callers:
            caller.result()


def cut_off(world):
    """What a kill interrupted, by what it left on the disk. A copy is read, so the server has to recover by itself."""
    with tempfile.TemporaryDirectory() as copy:
        for file in world.state.glob("catalog.db*"):
            shutil.copy(file, copy)
        seen = {"a transaction": len(os.listdir(copy)) > 1, "a pull": (world.served / ".pulled.pull/scratch").exists()}
        with closing(sqlite3.connect(f"{copy}/catalog.db")) as database:
            seen["a version"] = database.execute("SELECT 1 FROM versions WHERE state = 'CREATING'").fetchone()
            seen["a job"] = database.execute("SELECT 1 FROM jobs WHERE state IN ('PREPARING', 'RUNNING')").fetchone()
    return [what for what, found in (seen | {"anything": any(seen.values())}).items() if found]


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_kill_9_at_random_moments_loses_nothing_acknowledged_and_leaves_nothing_half_written(tmp_path, hub, kills):
    world, seeded, landed = World(tmp_path, hub, weights=250_000, records=50_000), random.Random(0), Counter()

    def check():
        world.check()
        if factor := world.ledger["pull",]:
            assert world.client.project().predict("pulled") == factor
        assert set(os.listdir(world.served)) <= {"double", "pulled", ".pulled.pull"}
        assert sum(file.is_file() for file in world.served.glob(".pulled.pull/**/weights")) <= 2

    for kill in range(kills):
        with world.serve() as server:
            check()
            Round(world, kill).play(server, seeded.uniform(0.02, 0.8))
        landed.update(cut_off(world))
        for job in {folder.name for folder in world.root.glob("j*")} - world.checked_jobs:
            assert not Output(world.root / job).text() or world.has_all_results(job)
        if kill % 4 == 0:  # Once more, as it recovers.
            with world.launch() as server:
                time.sleep(seeded.uniform(0, 0.2))
                server.process.kill()

    with world.serve() as server:
        check()
        assert server.stop() == 0, server.log
    assert world.start_pull(world.ledger["pull",] or 2).communicate()[0]
    assert sorted(os.listdir(world.served)) == ["double", "pulled"]
    print(f"\n{kills} kills cut off {dict(landed)}; acknowledged changes: {dict(world.ledger.acknowledged)}")
    if kills >= 100:
        assert all(landed[what] >= 10 for what in ("a version", "a pull", "a job"))


def test_versions_created_at_once_all_succeed(tmp_path, hub):
    """The child that tries one must not make another's files look as if they were still open."""
    world = World(tmp_path, hub, weights=250_000, records=1)
    with world.serve():
        for model in map("m{}".format, range(16)):
            assert world.create_model(model)
            _, response = world.create_version(model, 2, from_hub=model[-1] in "02468")
            assert response.ok, response.text
        world.check()


def test_a_pull_that_is_up_to_date_clears_what_a_killed_one_left(tmp_path, hub):
    hub.publish("org/m", times(2))
    hub.pull("org/m", tmp_path)
    write(tmp_path / ".m.pull/scratch/model", times(3))  # As a kill leaves it just after the folders were swapped.
    assert "up to date" in hub.pull("org/m", tmp_path).stderr
    assert os.listdir(tmp_path) == ["m"]
