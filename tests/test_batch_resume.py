"""Shards, interruptions, and whose an output folder is."""

import gzip
import json
import os
import pty
import random
import resource
import shutil
import subprocess

import graphs
import numpy as np
import pytest
from batching import SLOW, Job, slow_records, tf_record, write_lines
from serving import eventually
from test_rows import ABC

from bench.texts import mixed_texts

KINDS = ["results", "errors_stats", "sources"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = graphs.save_all(tmp_path_factory.mktemp("resume") / "models")
    graphs.save_model(folder / "abc", ABC)
    return folder


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Files of every kind, with records over several lines and some that are bad."""
    folder, seeded = tmp_path_factory.mktemp("mixed"), random.Random(0)
    cells = ["x", '"one\n2,1,two"', '"say ""hi"""', "too,many", "x\n"]
    rows = "".join(f"{row},1,{seeded.choices(cells, [50, 40, 9, 1, 1])[0]}\r\n" for row in range(60_000))
    (folder / "a.csv").write_text("a,b,c\n" + rows, newline="")
    (folder / "b.csv").write_text("")
    (folder / "c.csv.gz").write_bytes(gzip.compress(f"a,b,c\n{rows}".encode())[:-500])
    (folder / "d.csv").write_text("no,such,columns\n")
    records = [json.dumps({"a": row, "b": True, "c": "x"}).encode() for row in range(9000)]
    (folder / "e.jsonl").write_bytes(b"\n".join(records))
    (folder / "f.tfrecord").write_bytes(b"".join(map(tf_record, records[:5000])))
    (folder / "g.json").write_bytes(b'{"instances": [' + b",".join(records) + b"]}")
    return folder


@pytest.fixture(scope="module")
def undisturbed(models, mixed):
    return Job(models / "abc", mixed).run("--threads", "1", status=3)


def run_shards(job, count):
    for shard in random.Random(0).sample(range(count), count):
        result = subprocess.run([*job.command, "--shard", f"{shard}/{count}"], capture_output=True, timeout=600)
        assert result.returncode in (0, 3), result.stderr
    return job


@pytest.mark.parametrize("count", [2, 7, 23])
def test_shards_add_up_to_the_single_run(models, mixed, undisturbed, count):
    job = run_shards(Job(models / "abc", mixed, flags=["--threads", "3"]), count)
    assert (job.text(), job.text("errors_stats")) == (undisturbed.text(), undisturbed.text("errors_stats"))
    assert job.places == undisturbed.places
    assert len(job.places) == len(job.results) > 130_000


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.jsonl.gz"])
def test_one_large_file_is_shared_evenly(models, tmp_path, name):
    text = "".join(f"{row}\n" for row in range(100_000, 300_000)).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    job = run_shards(Job(models / "negate.onnx", tmp_path / name), 4)
    assert [checkpoint["predictions"] for checkpoint in job.lines("progress")] == pytest.approx([50_000] * 4, rel=0.1)


def test_shards_round_as_the_single_run_does_although_texts_are_padded(minilm, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(mixed_texts(300)))
    single = Job(minilm, tmp_path / "texts.txt", output=tmp_path / "single").run()
    assert run_shards(Job(minilm, tmp_path / "texts.txt", output=tmp_path / "shards"), 3).text() == single.text()


@pytest.mark.parametrize("shard", ["2/2", "1", "0/0", "-1/2", "1/2x", "0/100000"])
def test_a_shard_that_cannot_be_is_a_mistake_in_the_flags(models, mixed, shard):
    assert "must be I/N" in Job(models / "abc", mixed).run(f"--shard={shard}", status=2).stderr


def interrupt(job, size):
    """Runs it on a disk that takes files only up to this size."""
    job.run(status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert ("cannot write" in job.stderr, job.text()) == (True, b"")
    return job


def test_after_a_disk_fills_again_and_again_every_record_appears_once(models, mixed, undisturbed):
    job, saved = Job(models / "abc", mixed), []
    for size in sorted(random.Random(0).sample(range(1000, len(undisturbed.text())), 12)):
        saved.append(interrupt(job, size).saved)
    assert (saved == sorted(saved), len(set(saved)) > 6) == (True, True)
    assert "resuming after" in job.run(status=3).stderr
    assert [job.text(kind) for kind in KINDS] == [undisturbed.text(kind) for kind in KINDS]


def test_after_kill_9_the_job_goes_on_from_its_checkpoint(models, tmp_path):
    records = slow_records(1200)
    job = Job(models / f"{SLOW}.onnx", write_lines(tmp_path / "in.jsonl", records), flags=["--batch-size=3"])
    for _ in range(2):
        before, process = job.saved, job.start("--threads=1")
        eventually(lambda before=before: job.saved > before)
        process.kill()
        process.communicate()
        assert job.text() == b""
    saved = job.saved
    assert f"resuming after {saved} records" in job.run().stderr
    assert job.results == records


def test_two_processes_on_one_job_take_turns(models, tmp_path):
    records = slow_records(100)
    job = Job(models / f"{SLOW}.onnx", write_lines(tmp_path / "in.jsonl", records))
    processes = [job.start(), job.start()]
    assert sum("had already finished" in process.communicate()[1] for process in processes) == 1
    assert ([process.returncode for process in processes], job.results) == ([0, 0], records)


@pytest.fixture
def site(tmp_path):
    graphs.save_times(tmp_path / "models/times/1", 2)
    write_lines(tmp_path / "in/a.jsonl", range(50_000))
    return tmp_path


def times(site):
    return Job(site / "models/times", site / "in", output=site / "out")


def doubled(job):
    return np.array_equal(job.results, 2 * np.arange(50_000))


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda site: graphs.save_times(site / "models/times/1", 3), [], "its model was"),
        (lambda site: write_lines(site / "in/a.jsonl", range(50_000, 0, -1)), [], 'a.jsonl" has changed'),
        (lambda site: None, ["--shard=0/2"], "its number of shards is 1"),
        (lambda site: None, ["--top-k=1"], "its top_k was null"),
        (lambda site: write_lines(site / "b.jsonl", [1]), ["--input", "b.jsonl"], 'it did not read "b.jsonl"'),
        (lambda site: (site / "out/prediction.job").unlink(), [], 'it has "prediction.'),
    ],
)
def test_another_jobs_folder_is_left_as_it_is(site, finished, change, flags, words):
    job = times(site).run() if finished else interrupt(times(site), 200_000)
    change(site)
    before = job.everything()
    assert "holds the results of another job" in job.run(*flags, status=1, cwd=site).stderr
    assert (words in job.stderr, job.everything()) == (True, before)


def test_an_unfinished_job_keeps_its_version_and_its_files_but_a_finished_one_is_over(site):
    job = interrupt(times(site), 200_000)
    graphs.save_times(site / "models/times/2", 3)
    write_lines(site / "in/0.jsonl", [1])
    assert doubled(job.run())
    assert ("which this job began with" in job.stderr, "1 of the files came after" in job.stderr) == (True, True)
    assert "another job" in job.run(status=1).stderr


def test_a_finished_job_only_reports_unless_its_results_are_gone(site):
    job = times(site).run()
    results = job.folder / "prediction.results-00000-of-00001"
    written = results.stat().st_mtime_ns
    assert "50,000 predictions and 0 errors\n" in job.run().stderr
    assert results.stat().st_mtime_ns == written
    results.rename(job.folder / f".{results.name}.partial")  # As a crash between two renames leaves it.
    assert (doubled(job.run()), results.stat().st_mtime_ns) == (True, written)
    results.unlink()
    assert doubled(job.run())
    (job.folder / "prediction.progress-00000-of-00001").unlink()
    assert ("is there already" in job.run(status=1).stderr, doubled(job)) == (True, True)


def test_work_that_was_taken_away_is_done_again(site):
    job = interrupt(times(site), 200_000)
    os.truncate(job.folder / ".prediction.results-00000-of-00001.partial", 10)
    assert doubled(job.run())


@pytest.mark.parametrize("name", ["prediction.job", "prediction.progress-00000-of-00001"])
def test_a_folder_from_a_later_release_is_left_as_it_is(site, name):
    job = interrupt(times(site), 200_000)
    (job.folder / name).write_text((job.folder / name).read_text().replace('"format":1', '"format":99'))
    before = job.everything()
    assert ("has format 99" in job.run(status=1).stderr, job.everything()) == (True, before)


def test_an_input_that_changes_under_a_job_stops_it(models, tmp_path):
    job = Job(models / f"{SLOW}.onnx", write_lines(tmp_path / "in.jsonl", slow_records(5000)), flags=["--batch-size=1"])
    process = job.start()
    eventually(lambda: (job.folder / "prediction.job").exists())
    shutil.copy(write_lines(tmp_path / "other.jsonl", [1]), tmp_path / "in.jsonl")
    assert ("changed while the job ran" in process.communicate()[1], job.text()) == (True, b"")


def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(models, tmp_path):
    job = Job(models / f"{SLOW}.onnx", write_lines(tmp_path / "in.jsonl", slow_records(200)), flags=["--batch-size=1"])
    ours, theirs = pty.openpty()
    subprocess.run(job.command, stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=600)
    shown = os.read(ours, 4096).decode()
    assert all(part in shown for part in ("\r[", "%", " records, ", "/s, 00:00:", " left")), shown
    shutil.rmtree(job.folder)
    assert "%" not in job.run().stderr
