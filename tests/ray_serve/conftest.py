import pytest

from tests.agent.support import agent_settings
from tests.support import rules
from tests.support.up import SMALL_MODEL, Up


@pytest.fixture(scope="session")
def cluster(running_provider, tmp_path_factory):
    """One server for all these tests, since Ray is slow to start."""
    settings = rules.settings(running_provider)
    settings["models"]["small"] = {"id": SMALL_MODEL}
    settings["agent"] = agent_settings()
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "deployments.py").write_text("raise SystemExit('imported from the user`s folder')")
    with Up(folder, settings) as up:
        rules.load_documents(up.url)
        yield up


@pytest.fixture
def url(cluster):
    return cluster.url
