"""A disk that is full, or fills in mid-change: the change is refused, and what was stored stays whole."""

import os
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from crash_world import World
from serving import eventually

from bench.processes import PORTENT


class Disk:
    """A small file system, which only commands that start with `within` see at `path`."""

    PAGE = 4096

    def __init__(self, path, holder):
        self.path, self.holder = path, holder
        self.within = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]

    def view(self, path):
        return Path(f"/proc/{self.holder}/root{path}")

    @contextmanager
    def full(self, but_for_pages=0):
        filler, room = self.view(self.path) / ".filler", os.statvfs(self.view(self.path))
        filler.write_bytes(bytes(room.f_bavail * room.f_frsize - but_for_pages * self.PAGE))
        yield
        filler.unlink()


@pytest.fixture
def disk(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("a small disk needs a mount namespace")
    (tmp_path / "disk").mkdir()
    command = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && echo && exec cat']
    with subprocess.Popen([*command, tmp_path / "disk"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Disk(tmp_path / "disk", holder.pid)


@pytest.fixture
def cramped(tmp_path, hub, disk):
    """A world with its state on the small disk, and two versions of a model."""
    world = World(tmp_path, hub, weights=8000, records=10, disk=disk)
    with world.serve():
        world.create_model("m")
        for factor in (2, 3):
            world.api.wait(world.create_version("m", factor, from_hub=False)[1].json())
    return world


def says_it_is_full(text):
    return "disk is full" in text or "No space left" in text


def test_on_a_full_disk_each_change_is_refused_and_the_server_starts_and_serves(cramped, disk):
    world = cramped
    with disk.full(), world.serve():
        refusals = [world.create_model("n"), world.set_default("m", "v1"), world.delete_version("m", "v1")]
        refusals += [world.create_version("m", 5, from_hub=False)[1], world.submit_job()[1]]
        refusals.append(world.client.post("/v2/repository/models/double/unload"))
        assert [(response.status_code >= 500, says_it_is_full(response.text)) for response in refusals] == [
            (True, True)
        ] * len(refusals)
        world.check()
        assert world.client.project().predict("double") == 2
    with world.serve():
        world.check()


def test_a_disk_that_fills_at_any_point_of_a_change_leaves_the_state_whole(cramped, disk):
    world, outcomes = cramped, Counter()
    with world.serve() as server:
        for pages in range(0, 14, 2):
            with disk.full(pages):
                other = "v1" if world.ledger["default", "m"] == "v0" else "v0"
                responses = [world.create_model(f"n{pages}"), world.set_default("m", other), world.submit_job()[1]]
                outcomes.update(response.ok for response in responses)
            world.check()
        assert server.stop() == 0, server.log
    with world.serve():
        world.check()
    assert outcomes[True] and outcomes[False]


@pytest.mark.parametrize("from_hub", [False, True])
def test_a_version_that_does_not_fit_fails_and_leaves_nothing(cramped, disk, from_hub):
    world, outcomes = cramped, Counter()
    with world.serve() as server:
        for pages in range(2, 32, 3):
            with disk.full(pages):
                name, response = world.create_version("m", 5, from_hub)
                done = world.api.wait(response.json()) if response else response.json()
            outcomes[response.ok, "error" not in done] += 1
            if "error" in done:
                assert says_it_is_full(done["error"]["message"])
                world.ledger.allowed["version", "m", name] = {"FAILED" if response else None}
            world.check()
        assert server.stop() == 0, server.log
    with world.serve():
        world.check()
    assert set(outcomes) == {(False, False), (True, False), (True, True)}


def test_an_operation_whose_end_could_not_be_stored_ends_once_there_is_room(cramped, disk, hub):
    world, hub.faults["model.onnx"] = cramped, ["stall"]
    with world.serve() as server:
        name, _ = world.create_version("m", 5, from_hub=True)
        eventually(hub.downloads)
        with disk.full():
            hub.release.set()
            eventually(lambda: "disk is full" in server.log)
        world.ledger.allowed["version", "m", name] = {"FAILED", 5}
        world.check()


def test_a_pull_that_does_not_fit_leaves_the_old_model_and_the_next_succeeds(tmp_path, hub, disk):
    world, outcomes = World(tmp_path, hub, weights=8000, records=1, disk=disk), []

    def pull(factor):
        def attempt():
            with world.start_pull(factor) as process:
                complaint = process.communicate()[1]
            assert process.returncode == 0 or (process.returncode, says_it_is_full(complaint)) == (1, True), complaint
            return process.returncode == 0

        outcomes.append(world.ledger.change({("pull",): factor}, attempt))
        world.ledger.settle(world.found_pull())
        return outcomes[-1]

    for pages in range(12):
        with disk.full(pages):
            pull(2)
        assert pull(2 + pages % 2) and pull(4)
        assert os.listdir(disk.view(disk.path)) == ["pulled"]
    assert outcomes.count(False) > 8


def test_a_key_that_could_not_be_stored_is_not_given_out_and_the_rest_stay_as_they_were(tmp_path, hub, disk):
    world = World(tmp_path, hub, weights=1, records=1, disk=disk)

    def keys(*arguments):
        command = [*disk.within, PORTENT, "keys", *arguments, "--state", world.state]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if result.returncode != 0:
            assert (result.returncode, result.stdout, says_it_is_full(result.stderr)) == (1, "", True), result.stderr
        return result.stdout if result.returncode == 0 else None

    def status(key):
        return world.client.with_key(key and key.strip()).cloud("double", {"instances": [1]}).status_code

    with world.serve():
        with disk.full():
            assert keys("add", "--role=viewer") is None
            assert status(None) == 200
        statuses = {keys("add", "--role=viewer"): 200}
        for pages in range(6):
            spare = keys("add", "--role=viewer")
            with disk.full(pages):
                statuses[spare] = 200 if keys("revoke", spare.strip()) is None else 401
                added = keys("add", "--role=viewer")
                statuses[added] = 200 if added else 401
                assert {key: status(key) for key in statuses} == statuses
        assert Counter(statuses.values())[401] > 1
    assert keys("list").count("viewer") == len(statuses.keys() - {None})
