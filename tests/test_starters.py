"""What `make serve` runs after the build, with the requests that it prints."""

import subprocess

from bench.processes import PORTENT, ROOT, Server, free_port


def paste_printed_requests(state):
    variables = {
        "PORTENT_STATE": str(state),
        "PORTENT_PORT": str(free_port()),
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
    }
    with Server([ROOT / "scripts/serve_starters.sh", PORTENT], variables=variables).wait_for_portent() as server:
        printed = server.log.split("another terminal:")[1]
        requests = printed[: printed.rindex("}'\n") + 3]
        return server.log, subprocess.run(["bash", "-ec", requests], capture_output=True, text=True, check=True).stdout


def test_with_no_network_it_says_so_and_serves_the_classifier(tmp_path):
    log, answers = paste_printed_requests(tmp_path)
    assert "Could not get Xenova/all-MiniLM-L6-v2" in log
    assert '"output_label":"setosa"' in answers


def test_every_printed_request_works(tmp_path, minilm, smollm):
    (tmp_path / "models").mkdir()
    for model in (minilm, smollm):
        (tmp_path / "models" / model.name).symlink_to(model)
    _, answers = paste_printed_requests(tmp_path)
    assert (answers.count('"predictions"'), answers.count("event: complete"), "error" in answers) == (2, 1, False)
