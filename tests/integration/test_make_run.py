import pytest

from tests.support.up import Up, survivors

pytestmark = pytest.mark.integration


def test_the_built_in_model_answers_the_demo_and_a_dead_ray_ends_the_server(tmp_path):
    with Up(tmp_path, {}, "--demo") as up:
        up.wait_for("Still serving")
        assert "closes the connection" in up.stdout.read_text()

        processes = up.descendants()
        next(process for process in processes if process.name() == "raylet").kill()
        assert up.process.wait(30) == 1
    assert "stopped by itself" in up.stderr.read_text()
    assert survivors(processes) == []
