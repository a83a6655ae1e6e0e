"""Every public file that holds events is read, or refused for the reason given here."""

import warnings

import awkward as ak
import pytest
from helpers import reference

import flavtag

# The field to give, and the numbers of events and of tracks, or None where there are only jets.
READ = {
    "delphes/uproot-issue513.root": (3.8, 10, 818),
    "edm4hep/output_jettags.root": (None, 1, 17),
    "edm4hep/p8_ee_WW_ecm240_edm4hep.root": (None, 10, 287),
    "edm4hep/test_FCC_Winter2023.root": (None, 100, 2827),
    "lcio/DST01-06_first10.slcio": (None, 10, 623),
    "lcio/test_DST.slcio": (None, 5, 167),
    "lcio/test_miniDST.slcio": (None, 36, None),
    "nanoaod/nano_dimuon.root": (None, 40, None),
    "nanoaod/nano_tt_v15.root": (None, 200, None),
    "nanoaod/pfnano.root": (3.8, 10, 4758),
    "physlite/uproot-issue-951.root": (2.0, 50, 1323),
}
REFUSED = {
    "acts/vertexing_event_mu20_tracks.csv": "unknown format.*as_events",
    "delphes/gev91ee_zboson_100events.root": "no tracks",
    "edm4hep/edm4hep.root": "dummies",
    "edm4hep/edm4hep_266.root": "no collection of tracks",
    "edm4hep/edm4hep_example_rntuple.root": "dummies",
    "hepmc3/events.eeH.hepmc3.zst": "generated particles but no tracks",
}


@pytest.mark.parametrize("name", READ)
def test_read(name):
    b_field, n_events, n_tracks = READ[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*of their links")
        events = flavtag.read(reference(f"public/{name}"), b_field=b_field)
    found = ak.sum(ak.num(events.tracks)) if "tracks" in events.fields else None
    assert (len(events), found) == (n_events, n_tracks)


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    with pytest.raises(flavtag.FlavtagError, match=REFUSED[name]):
        flavtag.read(reference(f"public/{name}"))
