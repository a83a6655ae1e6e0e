import pytest
from mock_jets import SETTINGS, mock_jets

from flavtag.calibration import calibrate


@pytest.fixture(scope="session")
def mock_tables():
    return mock_jets(600_000, True), mock_jets(600_000, False)


@pytest.fixture(scope="session")
def calibration(mock_tables):
    return calibrate(*mock_tables, SETTINGS)


@pytest.fixture(scope="session")
def exported(calibration, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "mock.json.gz"
    calibration.write(path)
    return path
