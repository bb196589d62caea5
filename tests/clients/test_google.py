"""google-api-python-client, with only its address changed."""

import graphs
import pytest
from batching import SLOW, Output, write_lines
from google.oauth2.credentials import Credentials
from googleapiclient import discovery, errors
from serving import Keys, eventually, serve


def test_a_model_is_created_deployed_used_and_deleted(tmp_path):
    keys = Keys(tmp_path / "state")
    for factor in (2, 3):
        graphs.save_times(tmp_path / f"root/{factor}", factor)
    with serve("", "--state", keys.state, "--allow-root", tmp_path / "root") as client:
        credentials = Credentials(keys.add("editor", "shop"))
        ml = discovery.build(
            "ml", "v1", credentials=credentials, client_options={"api_endpoint": client.url}
        ).projects()
        models, versions, name = ml.models(), ml.models().versions(), "projects/shop/models/times"

        def finish(request):
            poll = ml.operations().get(name=request.execute()["name"])
            eventually(lambda: poll.execute()["done"])
            return poll.execute()["response"]

        assert (
            models.create(parent="projects/shop", body={"name": "times", "regions": ["eu"]}).execute()["name"] == name
        )
        for factor in (2, 3):
            body = {"name": f"v{factor}", "deploymentUri": str(tmp_path / f"root/{factor}"), "runtimeVersion": "2.11"}
            assert finish(versions.create(parent=name, body=body))["state"] == "READY"

        predict = ml.predict(name=name, body={"instances": [10]})
        assert predict.execute() == {"predictions": [20]}
        assert versions.setDefault(name=f"{name}/versions/v3").execute()["isDefault"]
        assert predict.execute() == {"predictions": [30]}
        assert "instances[0]" in ml.predict(name=name, body={"instances": ["a"]}).execute()["error"]

        listed, request = [], versions.list(parent=name, pageSize=1)
        while request is not None:
            page = request.execute()
            listed += [version["name"] for version in page["versions"]]
            request = versions.list_next(request, page)
        assert listed == [f"{name}/versions/v2", f"{name}/versions/v3"]

        with pytest.raises(errors.HttpError, match="delete those first"):
            models.delete(name=name).execute()
        for version in listed:
            finish(versions.delete(name=version))
        finish(models.delete(name=name))
        with pytest.raises(errors.HttpError, match="there is no model") as missing:
            predict.execute()
        assert missing.value.status_code == 404


def test_jobs_are_created_polled_listed_and_cancelled(tmp_path):
    keys = Keys(tmp_path / "state")
    graphs.save(tmp_path / "models", SLOW)
    write_lines(tmp_path / "root/short-1.jsonl", [1, "two", 3])
    write_lines(tmp_path / "root/endless-1.jsonl", [graphs.FOREVER])
    with serve(tmp_path / "models", "--state", keys.state, "--allow-root", tmp_path / "root") as client:
        options = {"credentials": Credentials(keys.add("editor")), "client_options": {"api_endpoint": client.url}}
        jobs, project = discovery.build("ml", "v1", **options).projects().jobs(), "projects/default"

        def reach(name, state):
            poll = jobs.get(name=f"{project}/jobs/{name}")
            eventually(lambda: poll.execute()["state"] == state)
            return poll.execute()

        for name in ("endless", "short"):
            source = {"modelName": f"{project}/models/{SLOW}", "dataFormat": "JSON", "region": "us-central1"}
            source |= {"inputPaths": [f"{name}-*"], "outputPath": name, "maxWorkerCount": "10"}
            created = jobs.create(parent=project, body={"jobId": name, "predictionInput": source}).execute()
            assert (created["state"], created["predictionInput"]) == ("QUEUED", source)
        reach("endless", "RUNNING")
        assert jobs.cancel(name=f"{project}/jobs/endless", body={}).execute() == {}
        reach("endless", "CANCELLED")
        output = reach("short", "SUCCEEDED")["predictionOutput"]
        assert (output["predictionCount"], output["errorCount"]) == ("2", "1")
        assert Output(tmp_path / "root/short").results[::2] == [1, 3]

        request = jobs.list(parent=project, pageSize=1)
        first = request.execute()
        second = jobs.list_next(request, first).execute()
        assert [job["jobId"] for job in first["jobs"] + second["jobs"]] == ["short", "endless"]
        (found,) = jobs.list(parent=project, filter="jobId:e* AND state:CANCELLED").execute()["jobs"]
        assert found["jobId"] == "endless"
