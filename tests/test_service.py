import pytest

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Failed, Text
from serve_app.requests import Caller
from serve_app.service import ending_once
from tests.support.wire import all_of

BUG = Failed("internal", "internal error; the log has request r1")


@pytest.mark.parametrize(
    ("after_text", "ending"),
    [
        ([Done(), Text("late"), Done("length")], Done()),
        ([HeadwaterError("timeout", "slow", True)], Failed("timeout", "slow", True)),
        ([KeyError("a secret")], BUG),
        ([], BUG),
    ],
)
async def test_callers_see_one_ending_whatever_a_service_does(after_text, ending):
    async def service(request, caller):
        for step in [Text("a"), *after_text]:
            if isinstance(step, Exception):
                raise step
            yield step

    assert await all_of(ending_once(service)(None, Caller(request_id="r1"))) == [Text("a"), ending]
