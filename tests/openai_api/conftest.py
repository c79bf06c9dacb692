from functools import partial

import openai
import pytest

from tests.openai_api.support import serving, user


@pytest.fixture(scope="package")
def shared_client(running_provider, tmp_path_factory):
    with (
        serving(running_provider, tmp_path_factory.mktemp("data")) as server,
        # This makes the SDK check every reply against its types.
        openai.OpenAI(
            base_url=f"{server.url}/v1",
            api_key="any",
            max_retries=0,
            _strict_response_validation=True,
        ) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client, provider):
    return shared_client


@pytest.fixture
def create(client):
    return partial(client.chat.completions.create, model="openai:mock", messages=[user("Hi")])


@pytest.fixture(params=["whole", "streamed"])
def complete(client, create, request):
    """Gives a completion either way; the SDK itself puts a streamed one together."""

    def streamed(**fields):
        fields = create.keywords | {"stream_options": {"include_usage": True}} | fields
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in create(stream=True, **fields):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    return create if request.param == "whole" else streamed
