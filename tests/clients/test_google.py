"""google-api-python-client, with only its address changed."""

import graphs
import pytest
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
