import shlex

import pytest

import flavtag
from flavtag.cli import main


@pytest.fixture(autouse=True)
def folder(events, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flavtag.write(events, "in.parquet")


@pytest.fixture
def run():
    def run(command):
        try:
            return main(shlex.split(command))
        except SystemExit as stop:
            return stop.code

    return run


@pytest.fixture(scope="session")
def tagged(network_tagged):
    """What the commands give by default."""
    return network_tagged
