import time
from email.utils import formatdate

import pytest

from serve_app.llm.refusals import failure, refusal
from tests.providers.wires import as_json

FINAL, PASSING = ("provider", False), ("provider", True)
BUSY, BAD_REQUEST = ("rate-limited", True), ("invalid-request", False)


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "36s"}]
    words = "You exceeded your current quota, please check your plan and billing details."
    return [{"error": {"code": 429, "message": words, "details": details}}]


@pytest.mark.parametrize(
    ("status", "body", "verdict"),
    [
        (429, {"error": {"type": "insufficient_quota"}}, FINAL),
        (429, {"error": {"code": "project_spend_limit_exceeded"}}, FINAL),
        (429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, FINAL),
        (429, {"message": "Too many tokens per day, please wait before trying again."}, FINAL),
        (429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), FINAL),
        (429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), BUSY),
        (400, {"error": {"message": "Your credit balance is too low"}}, FINAL),
        (400, [{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}], FINAL),
        (400, {"message": "The provided model identifier is invalid."}, FINAL),
        (400, {"error": {"code": "context_length_exceeded"}}, BAD_REQUEST),
        (402, {}, FINAL),
        (302, "", FINAL),
        (424, {"message": "the model failed"}, PASSING),
        (502, "<html>", PASSING),
    ],
)
def test_a_status_alone_does_not_decide(status, body, verdict):
    error = refusal(status, as_json(body))
    assert (error.code, error.retryable) == verdict


@pytest.mark.parametrize(
    ("detail", "verdict"),
    [
        ({"type": "overloaded_error"}, PASSING),
        ({"type": "rate_limit_error"}, BUSY),
        ({"type": "billing_error"}, FINAL),
        ({"type": "insufficient_quota"}, FINAL),
        ({"type": "invalid_request_error", "code": "invalid_api_key"}, FINAL),
        ({"type": "invalid_request_error"}, BAD_REQUEST),
        ({"message": "Model is overloaded", "http_status_code": 422}, PASSING),
        ({"message": "Input validation error: too long", "http_status_code": 422}, BAD_REQUEST),
        ("the runner has stopped", PASSING),
    ],
)
def test_errors_inside_a_stream_are_classified(detail, verdict):
    error = failure(detail)
    assert (error.code, error.retryable) == verdict


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "1200"}, 1.2),
        ({"retry-after": "-1"}, None),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_the_wait_is_read_from_headers(headers, seconds):
    assert refusal(429, b"", headers).retry_after == seconds


def test_the_wait_may_be_a_date_or_in_the_body():
    date = formatdate(time.time() + 600, usegmt=True)
    assert 500 < refusal(503, b"", {"retry-after": date}).retry_after <= 600
    assert refusal(429, as_json(gemini_quota("PerMinute"))).retry_after == 36


def test_a_refused_field_is_named_without_its_value():
    problem = {"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": "secret"}
    error = refusal(422, as_json({"object": "error", "message": {"detail": [problem]}}))
    assert error.message == "status 422: body.seed: Extra inputs are not permitted"
