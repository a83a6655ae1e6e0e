import pytest
from helpers import quietly

import flavtag


@pytest.fixture(scope="session")
def events():
    """Z to b, c and light quarks in turn."""
    return flavtag.example("zqq")


@pytest.fixture(scope="session")
def reco(events):
    return quietly(flavtag.reconstruct, events, flavtag.LCFIPlus(n_jets=2))


@pytest.fixture(scope="session")
def tagged(reco):
    return flavtag.tag(reco, "lcfiplus")


@pytest.fixture(scope="session")
def network_tagged(reco):
    return flavtag.tag(reco)


@pytest.fixture(scope="session")
def dijets():
    """Proton-antiproton dijets, enriched in heavy flavour."""
    return flavtag.example("dijets")


@pytest.fixture(scope="session")
def d0_tagged(dijets):
    return flavtag.tag(quietly(flavtag.reconstruct, dijets, flavtag.D0()), "mva-bl")
