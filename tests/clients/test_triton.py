"""tritonclient, over HTTP and gRPC."""

import queue

import graphs
import numpy as np
import pytest
import tritonclient.grpc as over_grpc
import tritonclient.http as over_http
from serving import Keys, certificate, serve
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def connect(module, client):
    port = client.server.port if module is over_http else client.server.grpc_port
    return module.InferenceServerClient(f"127.0.0.1:{port}")


@pytest.fixture(params=[over_http, over_grpc], ids=["http", "grpc"])
def module(request):
    return request.param


@pytest.fixture
def triton(module, zoo):
    with connect(module, zoo) as triton:
        yield triton


def inputs(module, **arrays):
    return [
        module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def as_json(module, call, *arguments):
    return call(*arguments) if module is over_http else call(*arguments, as_json=True)


@pytest.mark.parametrize("name", graphs.TYPES.values())
def test_every_type_comes_back_bit_for_bit(module, triton, name):
    values = np.random.default_rng(0).integers(0, 2 if name == "bool" else 256, (3, 80), np.uint8).view(name)
    result = triton.infer(name, inputs(module, x=values)).as_numpy("y")
    assert (result.dtype, result.shape, result.tobytes()) == (values.dtype, values.shape, values.tobytes())


def test_bytes_several_inputs_and_chosen_outputs(module, triton):
    strings = np.array([b"", b"\xff\x00", "é".encode()], object)
    given = inputs(module, b=np.zeros((3, 2), np.float32), image=strings, tag=strings[::-1])
    wanted = [module.InferRequestedOutput(name) for name in ("scores", "copy")]
    result = triton.infer("tagged", given, model_version="1", outputs=wanted, request_id="r1")
    assert result.as_numpy("copy").tolist() == strings.tolist()
    assert result.as_numpy("scores").tolist() == [[0.5, 0.5]] * 3
    assert result.as_numpy("label") is None


def test_json_and_binary_tensors_mix_in_one_request(zoo):
    one = over_http.InferInput("one", [2], "FP32").set_data_from_numpy(np.float32([1, 2]), binary_data=False)
    wanted = [over_http.InferRequestedOutput("first"), over_http.InferRequestedOutput("second", binary_data=False)]
    result = connect(over_http, zoo).infer("pair", [one, *inputs(over_http, two=np.float32([3, 4, 5]))], outputs=wanted)
    assert (result.as_numpy("first").tolist(), result.get_output("second")["data"]) == ([-1, -2], [-3, -4, -5])


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_a_large_tensor_is_compressed_both_ways(module, triton, coding):
    values = np.arange(2_000_000, dtype=np.float32)
    names = ["request_", "response_"] if module is over_http else [""]
    result = triton.infer("negate", inputs(module, x=values), **{f"{n}compression_algorithm": coding for n in names})
    np.testing.assert_array_equal(result.as_numpy("y"), -values)


def test_health_metadata_and_configuration(module, triton):
    assert (triton.is_server_live(), triton.is_server_ready(), triton.is_model_ready("image")) == (True,) * 3
    assert (triton.is_model_ready("absent"), triton.is_model_ready("image", "2")) == (False, False)
    assert "binary_tensor_data" in as_json(module, triton.get_server_metadata)["extensions"]
    metadata = as_json(module, triton.get_model_metadata, "image")
    assert (metadata["versions"], metadata["inputs"][0]["datatype"]) == (["1"], "UINT8")
    config = as_json(module, triton.get_model_config, "image")
    for side, kind in (("input", "TYPE_UINT8"), ("output", "TYPE_FP32")):
        (tensor,) = config.get("config", config)[side]
        assert (tensor["data_type"], list(map(int, tensor["dims"]))) == (kind, [-1, 2, 2, 3])


def test_faults_carry_their_messages(module, triton):
    for model, words in (("absent", "there is no model"), ("triple", r"float32\[\?, 3\]")):
        with pytest.raises(InferenceServerException, match=words):
            triton.infer(model, inputs(module, x=np.float32([1])))


def test_the_repository_lists_unloads_and_loads(module, tmp_path):
    graphs.save(tmp_path, "negate")
    with serve(tmp_path) as client, connect(module, client) as triton:

        def states():
            index = as_json(module, triton.get_model_repository_index)
            return {model["name"]: model["state"] for model in (index if module is over_http else index["models"])}

        triton.infer("negate", inputs(module, x=np.float32([1, 2])))
        (statistics,) = as_json(module, triton.get_inference_statistics, "negate")["model_stats"]
        assert (int(statistics["inference_count"]), int(statistics["inference_stats"]["success"]["count"])) == (2, 1)

        triton.unload_model("negate")
        assert (states(), triton.is_model_ready("negate")) == ({"negate": "UNAVAILABLE"}, False)
        with pytest.raises(InferenceServerException, match="was unloaded"):
            triton.infer("negate", inputs(module, x=np.float32([1])))
        graphs.save(tmp_path, "triple")
        for name in ("negate", "triple"):
            triton.load_model(name)
        assert states() == {"negate": "READY", "triple": "READY"}
        for name, config, words in (("absent", None, "there is no model"), ("negate", "{}", "takes no config")):
            with pytest.raises(InferenceServerException, match=words):
                triton.load_model(name, config=config)


def test_a_stream_answers_in_order_and_goes_on_after_a_fault(zoo):
    answers = queue.Queue()
    with connect(over_grpc, zoo) as triton:
        triton.start_stream(lambda result, error: answers.put(str(error) if error else result.as_numpy("y")[0]))
        for i in range(50):
            triton.async_stream_infer("absent" if i == 7 else "negate", inputs(over_grpc, x=np.float32([i])))
        received = [answers.get(timeout=60) for _ in range(50)]
    assert "there is no model" in received.pop(7)
    assert received == [-i for i in range(50) if i != 7]


def test_grpc_with_tls_and_a_key(tmp_path):
    keys, (flags, authority) = Keys(tmp_path / ".state"), certificate(tmp_path)
    headers, given = {"authorization": f"Bearer {keys.add('viewer')}"}, inputs(over_grpc, x=np.float32([1]))
    with serve(graphs.save(tmp_path, "negate"), "--state", keys.state, *flags) as client:
        address = f"localhost:{client.server.grpc_port}"
        with over_grpc.InferenceServerClient(address, ssl=True, root_certificates=authority) as triton:
            assert triton.infer("negate", given, headers=headers).as_numpy("y") == [-1]
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                triton.infer("negate", given)
        with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            over_grpc.InferenceServerClient(address).infer("negate", given, headers=headers)
