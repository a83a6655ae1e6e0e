import awkward as ak
import numpy as np

from flavtag.records import flat
from flavtag.truth import GeneratorRecord, Truth, jet_flavors

# Name, PDG code, parent, and whether the generator left it undecayed.
CHAIN = [
    ("beam", 11, None, False),
    ("quark", 5, "beam", False),
    ("B*", 513, "quark", False),
    ("prompt photon", 22, "B*", True),
    ("B before mixing", 511, "B*", False),
    ("B", -511, "B before mixing", False),
    ("muon", 13, "B", True),
    ("D*", 413, "B", False),
    ("slow pion", 211, "D*", True),
    ("D", 421, "D*", False),
    ("kaon", -321, "D", True),
    ("K_S", 310, "D", False),
    ("V0 pion", 211, "K_S", True),
    ("J/psi", 443, "quark", False),
    ("prompt muon", 13, "J/psi", True),
    ("conversion", 11, "prompt photon", False),
    ("psi(2S)", 100443, "B", False),
    ("gluon", 21, "psi(2S)", False),
    ("showered gluon", 21, "gluon", False),
    ("pion from gluons", 211, "showered gluon", True),
    ("prompt pion", 211, "quark", True),
]
INDEX = {name: k for k, (name, *_) in enumerate(CHAIN)}


def truth():
    _, pdg, parents, final = zip(*CHAIN, strict=True)
    parents = np.array([INDEX.get(name, -1) for name in parents])
    vertex = np.arange(3.0 * len(CHAIN)).reshape(-1, 3)
    offsets, p4 = np.array([0, len(CHAIN)]), np.ones((len(CHAIN), 4))
    return Truth(GeneratorRecord(offsets, np.array(pdg), parents, np.array(final), p4, vertex))


def test_origin_is_the_nearest_ancestor_that_flew():
    names = ["muon", "slow pion", "kaon", "V0 pion", "prompt muon", "conversion"]
    links = np.array([*(INDEX[name] for name in names), -1, 999])
    fields = truth().track_fields(np.array([0, len(links)]), links)
    assert fields["true_origin"].tolist() == [1, 1, 2, 3, 0, 3, -1, -1]
    assert fields["true_parent_pdg"].tolist() == [-511, -511, 421, 310, 0, 22, 0, 0]
    assert fields["true_b_ancestor"].tolist() == [INDEX["B"]] * 4 + [-1] * 4
    assert fields["true_c_ancestor"].tolist() == [-1, -1, INDEX["D"], INDEX["D"], -1, -1, -1, -1]


def test_a_decay_to_partons_does_not_hide_the_b_hadron():
    fields = truth().track_fields(np.array([0, 1]), np.array([INDEX["pion from gluons"]]))
    assert (fields["true_origin"][0], fields["true_parent"][0]) == (1, INDEX["B"])


def test_event_truth():
    (event,) = flat.wrap(flat.records(truth().event_fields()))
    assert event.true_hadrons.pdg.tolist() == [-511, 421]
    assert event.true_pv.x == 3.0 * INDEX["prompt pion"]


def test_each_hadron_labels_its_nearest_jet_and_b_wins():
    def along(x, y, z, **more):
        return {"px": x, "py": y, "pz": z, "energy": 2.0, **more}

    jets = ak.Array([[along(1.0, 0, 0), along(0, 1.0, 0), along(-1.0, 0, 0)]])
    hadrons = [
        along(1.0, 0.1, 0, pdg=5122, b_ancestor=-1),
        along(1.0, 0.2, 0, pdg=411, b_ancestor=-1),
        along(0.1, 1.0, 0, pdg=-421, b_ancestor=-1),
        along(-1.0, 0, 0, pdg=421, b_ancestor=7),  # from a b decay
        along(-0.1, 0, 1.0, pdg=511, b_ancestor=-1),  # near no jet
    ]
    assert jet_flavors(jets, ak.Array([hadrons])).tolist() == [[5, 4, 0]]
