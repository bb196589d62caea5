"""The OpenAPI document, held against the server by schemathesis."""

import shutil
import subprocess
import sys
from pathlib import Path

from serving import serve

from bench.processes import ROOT

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_generated_request_gets_an_answer_that_the_document_rules_out(tmp_path):
    (tmp_path / "models/iris").mkdir(parents=True)
    shutil.copy(ROOT / "examples/iris.onnx", tmp_path / "models/iris")
    with serve(tmp_path / "models") as client:
        command = [
            Path(sys.executable).parent / "schemathesis",
            "run",
            f"{client.url}/openapi.json",
            "--checks",
            CHECKS,
        ]
        command += ["--seed=1", "--max-examples=10", "--phases=examples,fuzzing", "--suppress-health-check=all"]
        # A model that is unloaded or still loading rightly answers 503, so the routes that cause that go last.
        for choice in ("--exclude-path-regex", "--include-path-regex"):
            result = subprocess.run(
                [*command, choice, "/(unload|versions)$"], cwd=tmp_path, capture_output=True, text=True, timeout=900
            )
            assert result.returncode == 0, result.stdout
        served = {
            labels["route"] for labels, _ in client.metrics()["portent_requests_total"] if labels["status"] == "OK"
        }
    assert len(served) > 40, served
