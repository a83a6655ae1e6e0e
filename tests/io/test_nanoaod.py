import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import flat, reference, run_chain
from root_files import write_flat

import flavtag
from flavtag.tagging.inputs import jet_inputs, jets_of
from flavtag.vertexing import fit_vertex


def nano_branches():
    """Two jets, the first with three muons and two vertices; then an event with no jet."""
    lists = {
        **{"Jet_pt": [50.0, 30.0], "Jet_eta": [0.0, 1.0], "Jet_phi": [0.0, 2.0]},
        **{"Jet_mass": [5.0, 3.0], "Jet_hadronFlavour": [5, 0], "Jet_jetId": [6, 2]},
        **{"Jet_btagDeepFlavB": [0.9, 0.1], "Jet_area": [0.5, 0.5]},
        **{"Muon_pt": [20.0, 6.0, 10.0], "Muon_eta": [0.0] * 3, "Muon_phi": [0.3, 0.2, 0.1]},
        **{"Muon_mass": [0.1] * 3, "Muon_mediumId": [False, True, True]},
        **{"SV_pt": [9.0] * 3, "SV_eta": [0.0] * 3, "SV_phi": [0.1, -0.1, -2.0]},
        **{"SV_mass": [1.0, 2.5, 4.0], "SV_dlenSig": [4.0, 30.0, 99.0]},
    }
    branches = {name: ak.Array([values, []]) for name, values in lists.items()}
    numbers = {"run": [7, 7], "event": np.array([2**40, 3], "u8"), "genWeight": [-2.0, 1.5]}
    return branches | {name: ak.Array(values) for name, values in numbers.items()}


@pytest.mark.parametrize("rntuple", [False, True])
def test_jets_have_their_muon_vertex_and_scores(tmp_path, rntuple):
    events = flavtag.read(write_flat(tmp_path / "a.root", "Events", nano_branches(), rntuple))
    assert (events.event.tolist(), events.weight.tolist()) == ([2**40, 3], [-2.0, 1.5])
    jets = events.stored.jets
    assert ak.num(jets).tolist() == [2, 0]
    expected = {
        **{"pt": [50, 30], "mass": [5, 3], "true_flavor": [5, 0], "jetId": [6, 2]},
        **{"muon_pt": [10, 0], "muon_ptrel": [10 * np.sin(0.1), 0], "vertex_mass": [2.5, 0]},
        "btagDeepFlavB": [0.9, 0.1],
    }
    for name, values in expected.items():
        assert flat(getattr(jets, name)) == pytest.approx(values), name
    for suffix in ("root", "parquet"):
        flavtag.write(events, tmp_path / f"b.{suffix}")
        assert flavtag.read(tmp_path / f"b.{suffix}").tolist() == events.tolist()


def test_what_a_skim_dropped_is_absent_not_zero(tmp_path):
    kept = {k: v for k, v in nano_branches().items() if not k.startswith(("SV", "Muon", "gen"))}
    events = flavtag.read(write_flat(tmp_path / "a.root", "Events", kept))
    assert not {"muon_pt", "vertex_mass"} & set(events.stored.jets.fields)
    assert events.weight.tolist() == [1, 1]


def test_real_jets_agree_with_the_files_own_links():
    path = reference("public/nanoaod/nano_tt_v15.root")
    jets = flavtag.read(path).stored.jets
    assert [ak.sum(jets.true_flavor == flavor) for flavor in (5, 4, 0)] == [348, 194, 1094]
    with uproot.open(path) as file:
        raw = file["Events"].arrays(
            ["Muon_pt", "Muon_jetIdx", "Muon_mediumId", "Jet_nSVs", "Muon_jetPtRelv2"]
        )
    linked = raw.Muon_jetIdx[:, np.newaxis] == ak.local_index(jets, axis=1)
    hardest = ak.max(linked * (raw.Muon_pt * raw.Muon_mediumId)[:, np.newaxis], axis=2)
    assert np.isclose(flat(jets.muon_pt), flat(ak.fill_none(hardest, 0))).mean() > 0.995
    # The file's own count is looser: it gives some vertices to two jets.
    assert ak.mean(raw.Jet_nSVs[jets.vertex_mass > 0] > 0) > 0.99
    assert ak.mean(jets.vertex_mass[jets.true_flavor == 5] > 0) > 0.7
    # CMS measures pTrel from the jet without its muon, which scales it by the muon's share.
    theirs = ak.max(
        (raw.Muon_pt[:, np.newaxis] == jets.muon_pt) * raw.Muon_jetPtRelv2[:, np.newaxis], axis=2
    )
    share = jets.muon_pt / jets.pt
    ratio = (theirs * (1 - share))[(share > 0) & (share < 0.5)] / jets.muon_ptrel[
        (share > 0) & (share < 0.5)
    ]
    assert np.median(flat(ratio)) == pytest.approx(1, abs=0.05)


def test_collision_data_has_no_truth():
    events = flavtag.read(reference("public/nanoaod/nano_dimuon.root"))
    assert (set(flat(events.run)), ak.sum(ak.num(events.stored.jets))) == ({315267}, 264)
    assert "true_flavor" not in events.stored.jets.fields


def pfnano_branches(old_layout=False):
    """Two events, each with a jet along x and a vertex far off the axis. Only the first is a b."""
    in_jet = {
        **{"pt": [5.0, 4.0, 3.0, 0.4, 2.0], "eta": [0.1, 0.0, -0.1, 0.0, 0.0]},
        **{"phi": [-0.1, 0.1, -0.05, 0.0, 0.0], "mass": [0.14, 0.14, 0.11, 0.14, 0.0]},
        **{"charge": [1, -1, 1, 1, 0], "pdgId": [211, -211, -13, 211, 22]},
        **{"d0Err": [2e-3] * 3 + [-1.0] * 2, "dz": [1e-3] * 5, "dzErr": [3e-3] * 3 + [-1.0] * 2},
    }
    name = "JetPFCands" if old_layout else "PFCands"
    branches = {f"{name}_{member}": [values] * 2 for member, values in in_jet.items()}
    branches[f"{name}_d0"] = [[0.02, -0.02, 0.03, -1, -1], [1e-3, 1e-3, -1e-3, -1, -1]]
    branches["JetPFCands_jetIdx"] = [[0] * 5] * 2
    if not old_layout:
        branches["JetPFCands_pFCandsIdx"] = [[4, 3, 2, 1, 0]] * 2
    branches |= {f"Jet_{k}": [[v]] * 2 for k, v in {"pt": 30.0, "eta": 0.0, "phi": 0.0}.items()}
    branches |= {"Jet_mass": [[4.0]] * 2, "PV_x": [0.1] * 2, "PV_y": [-0.05] * 2, "PV_z": [3.0] * 2}
    return {key: ak.Array(values) for key, values in branches.items()}


@pytest.mark.parametrize(("old_layout", "rntuple"), [(False, False), (False, True), (True, False)])
def test_pfnano_gets_the_impact_parameter_taggers(tmp_path, old_layout, rntuple):
    path = write_flat(tmp_path / "a.root", "Events", pfnano_branches(old_layout), rntuple)
    events = flavtag.read(path, b_field=3.8)
    assert events.tracks.is_muon.tolist() == [[False, False, True]] * 2
    assert events.neutrals.is_photon.tolist() == [[False, True]] * 2
    tagged = run_chain(events, flavtag.D0(stored_jets=True))
    scores = tagged.jets.scores[:, 0]
    assert scores.csip.tolist() == [18, 0]  # three tracks at 10 sigma or more, and none
    assert tagged.jets.negative.jlip[0, 0] == 1
    assert scores.jlip[0] < 1e-3 < 0.1 < scores.jlip[1]
    assert tagged.jets.prob_b[0, 0] > 0.8 > 0.4 > tagged.jets.prob_b[1, 0]
    assert "svt1" not in scores.fields
    assert tagged.attrs["flavtag"]["tagger"]["operating_points"] == {}
    assert run_chain(events[:0], flavtag.D0(stored_jets=True)).type.content == tagged.type.content


def test_pfnano_refuses_what_it_cannot_feed(tmp_path):
    branches = pfnano_branches()
    path = write_flat(tmp_path / "a.root", "Events", branches)
    events = flavtag.read(path, b_field=3.8)
    labelled = ak.with_field(run_chain(events, flavtag.D0()), 5, ("jets", "true_flavor"))
    no_jets = {k: v[:, :0] if k.startswith("Jet_") else v for k, v in branches.items()}
    for step, cause in (
        (lambda: flavtag.read(path), "b_field"),
        (lambda: run_chain(events), "no covariance"),
        (lambda: fit_vertex(events.tracks), "no covariance"),
        (lambda: flavtag.train(labelled), "no covariance"),
        (lambda: flavtag.io.from_branches(no_jets, b_field=3.8), "select jets after"),
    ):
        with pytest.raises(flavtag.FlavtagError, match=cause):
            step()


def test_plain_nanoaod_cannot_be_tagged():
    with pytest.raises(flavtag.FlavtagError, match="hold no tracks"):
        run_chain(flavtag.io.from_branches(nano_branches()), flavtag.D0())


def test_real_impact_parameters_are_cmss_own():
    path = reference("public/nanoaod/pfnano.root")
    events = flavtag.read(path, b_field=3.8)
    reco = flavtag.reconstruct(events, flavtag.D0(stored_jets=True))
    ours = jet_inputs(reco, jets_of(reco)).impacts
    with uproot.open(path) as file:
        raw = file["Events"].arrays(filter_name=["PFCands_d0*", "JetPFCands_*"])
    chosen = ak.flatten(flavtag.take(reco.tracks, reco.jets.tracks).particle, axis=2)
    assert abs(ours["d0"]) == pytest.approx(10 * abs(flat(raw.PFCands_d0[chosen])), abs=1e-6)
    assert ours["d0_error"] == pytest.approx(10 * flat(raw.PFCands_d0Err[chosen]), rel=1e-4)
    is_own = raw.JetPFCands_pFCandsIdx[:, np.newaxis] == chosen
    theirs = flat(ak.sum(is_own * raw.JetPFCands_btagSip3dVal[:, np.newaxis], axis=2))
    # CMS takes the sign in three dimensions, which agrees where the track misses mostly in d0.
    clear = (abs(ours["d0"]) > 2 * abs(ours["z0"])) & (theirs != 0)
    assert np.mean(ours["d0_significance"][clear] * theirs[clear] > 0) > 0.9
