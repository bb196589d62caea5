"""KServe's clients."""

import asyncio

import numpy as np
import pytest
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

ROWS = np.float32([[1, -2, 3], [0.1, 5, -6]])


def request(binary):
    tensor = InferInput("x", list(ROWS.shape), "FP32")
    tensor.set_data_from_numpy(ROWS, binary_data=binary)
    return InferRequest("triple", [tensor], request_id="r1")


def test_the_default_protocol(zoo):
    async def use():
        async with InferenceRESTClient() as client:
            assert await client.is_server_live(zoo.url)
            assert await client.is_model_ready(zoo.url, "triple")
            return await client.infer(zoo.url, {"instances": ROWS.tolist()}, "triple")

    np.testing.assert_array_equal(np.float32(asyncio.run(use())["predictions"]), ROWS.clip(0))


@pytest.mark.parametrize("binary", [False, True])
def test_version_2_over_http(zoo, binary):
    async def use():
        async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
            assert await client.is_server_live(zoo.url)
            assert await client.is_server_ready(zoo.url)
            assert [await client.is_model_ready(zoo.url, name) for name in ("triple", "absent")] == [True, False]
            return await client.infer(zoo.url, request(binary), "triple")

    response = asyncio.run(use())
    np.testing.assert_array_equal(response.outputs[0].as_numpy(), ROWS.clip(0))
    assert response.id == "r1"


@pytest.mark.parametrize("binary", [False, True])
def test_version_2_over_grpc(zoo, binary):
    async def use():
        async with InferenceGRPCClient(f"127.0.0.1:{zoo.server.grpc_port}") as client:
            assert await client.is_server_ready()
            assert await client.is_model_ready("triple")
            return await client.infer(request(binary))

    np.testing.assert_array_equal(asyncio.run(use()).outputs[0].as_numpy(), ROWS.clip(0))
