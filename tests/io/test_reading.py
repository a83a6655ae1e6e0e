import gzip

import awkward as ak
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import uproot
from helpers import PARAMETERS, as_sets, flat, reference, run_chain
from root_files import (
    GENERATIONS,
    assert_same_particles,
    edm4hep_collections,
    write_delphes,
    write_edm4hep,
    write_tree,
)

import flavtag
from flavtag.vertexing import fit_vertex


@pytest.mark.parametrize("generation", GENERATIONS)
def test_edm4hep_of_each_generation(events, tmp_path, generation):
    path = write_edm4hep(tmp_path / "no extension: a colon", events[:30], generation)
    read = flavtag.read(path)
    assert_same_particles(read, events[:30])
    assert set(flat(read.tracks.true_origin)) == {1}
    chosen = read.attrs["flavtag"]["source"]["collections"]
    assert (chosen["particles"], chosen["tracks"]) == ("Flow", "Fitted")
    assert ak.concatenate(list(flavtag.iterate(path, 7))).tolist() == read.tolist()
    assert flavtag.read(path, entry_start=9, entry_stop=9).type.content == read.type.content


def test_edm4hep_finds_the_linked_tracks_and_takes_overrides(events, tmp_path):
    collections = edm4hep_collections(events[:30], "0.99")
    states = collections["_Fitted_trackStates"]
    decoy = {name: values[:, ::-1] for name, values in states.items()}
    others = {"Decoy": collections["Fitted"], "_Decoy_trackStates": decoy}
    refit = {
        "Refit": collections["Fitted"],
        "_Refit_trackStates": states | {"D0": states["D0"] + 1},
    }
    path = write_tree(tmp_path / "a.root", "events", others | collections | refit)
    assert_same_particles(flavtag.read(path), events[:30])
    chosen = flavtag.read(path, collections={"tracks": "Refit"})
    assert flat(chosen.tracks.d0) == pytest.approx(flat(events.tracks.d0[:30]) + 1, abs=1e-4)
    for override, cause in (
        ({"tracks": "Decoy"}, "do not match"),
        ({"tracks": "Nothing"}, "has Decoy, Fitted, Refit"),
        ({"hits": "Fitted"}, "unknown kind"),
    ):
        with pytest.raises(flavtag.FlavtagError, match=cause):
            flavtag.read(path, collections=override)


def test_edm4hep_honours_reference_points(events, tmp_path):
    collections = edm4hep_collections(events[:10], "0.99")
    states = collections["_Fitted_trackStates"]
    states |= {"Z0": states["Z0"] - 5, "referencePoint.z": states["referencePoint.z"] + 5}
    read = flavtag.read(write_tree(tmp_path / "a.root", "events", collections))
    assert flat(read.tracks.z0) == pytest.approx(flat(events.tracks.z0[:10]), abs=1e-4)


def test_delphes_gives_leptons_but_no_hadron_species(events, tmp_path):
    assert_same_particles(
        flavtag.read(write_delphes(tmp_path / "a.root", events[:30])), events[:30]
    )


def test_plain_parquet_with_only_helices(events, tmp_path):
    rows = [{"tracks": tracks} for tracks in events.tracks[[*PARAMETERS, "cov"]][:20].tolist()]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    with pytest.raises(flavtag.FlavtagError, match="b_field"):
        flavtag.read(tmp_path / "a.parquet")
    chunks = list(flavtag.iterate(tmp_path / "a.parquet", 8, b_field=3.5))
    assert [chunk.event[0] for chunk in chunks] == [0, 8, 16]
    assert run_chain(chunks[0]).jets.prob_b[0, 0] > 0


def test_a_newer_format_is_refused(events, tmp_path):
    ak.to_parquet(ak.Array(events[:2], attrs={"flavtag": {"format_version": 99}}), tmp_path / "a")
    with pytest.raises(flavtag.FlavtagError, match="upgrade"):
        flavtag.read(tmp_path / "a")


@pytest.mark.parametrize("name", ["delphes", "edm4hep", "own.parquet", "own.root"])
@pytest.mark.parametrize("damage", ["cut", "zeros"])
def test_a_truncated_or_corrupt_file_is_named(events, tmp_path, name, damage):
    path = tmp_path / name
    if name == "delphes":
        write_delphes(path, events[:50])
    elif name == "edm4hep":
        write_edm4hep(path, events[:50], "RNTuple")
    else:
        flavtag.write(events[:50], path)
    content = path.read_bytes()
    half = len(content) // 2
    rest = bytes(half // 2) + content[half + half // 2 :] if damage == "zeros" else b""
    path.write_bytes(content[:half] + rest)
    with pytest.raises(flavtag.FlavtagError, match=f"{name}: .*damaged"):
        flavtag.read(path)


@pytest.mark.parametrize(
    ("name", "n_tracks", "b_field"),
    [
        ("delphes/idea_zbb.root", 6383, None),
        ("delphes/cms_ttbar.root", 7859, 3.8),
        ("public/edm4hep/test_FCC_Winter2023.root", 2827, None),
        ("public/edm4hep/p8_ee_WW_ecm240_edm4hep.root", 287, None),
    ],
)
def test_real_tracks_pass_through_their_true_origins(name, n_tracks, b_field):
    events = flavtag.read(reference(name), b_field=b_field)
    tracks = ak.flatten(events.tracks)
    assert len(tracks) == pytest.approx(n_tracks, rel=0.1 if b_field else 0)
    assert set(flat(events.b_field)) == {b_field or 2.0}
    tracks = tracks[tracks.cov[:, 0] > 0]
    spots = ak.zip({k: tracks[f"true_{k}"] for k in "xyz"} | {f"sigma_{k}": 1e-6 for k in "xyz"})
    chi2 = flat(fit_vertex(tracks[:, np.newaxis], spots).chi2)
    assert np.median(chi2) == pytest.approx(2 * np.log(2), rel=0.15)


def test_higgs_to_bb_with_two_muons():
    events = flavtag.read(reference("public/edm4hep/test_FCC_Winter2023.root"))
    jets = run_chain(events, flavtag.LCFIPlus(n_jets=2, remove_isolated=True)).jets
    assert 110 < np.median(flat((jets[:, 0] + jets[:, 1]).mass)) < 128
    assert ak.mean(jets.prob_b > 0.5) >= 0.8
    assert ak.mean(jets.true_flavor == 5) > 0.9


def test_full_simulation_picks_the_refitted_tracks():
    events = flavtag.read(reference("public/edm4hep/output_jettags.root"))
    assert events.attrs["flavtag"]["source"]["collections"]["tracks"] == "SiTracks_Refitted"
    tagged, stored = run_chain(events), events.stored
    assert ak.all(tagged.jets.prob_b > 0.8)
    assert ak.all(stored.jets.RefinedJetTag_B > 0.9)
    assert "yth_y23" in stored.jets.fields
    assert as_sets(stored.vertices.tracks[0].tolist()) == as_sets(
        tagged.vertices.tracks[0].tolist()
    )


def test_stored_jets_are_the_sums_of_their_particles():
    events = flavtag.read(reference("public/edm4hep/test_FCC_Winter2023.root"))
    jets = events.stored.jets
    parts = [flavtag.take(events[name], jets[name]).pz for name in ("tracks", "neutrals")]
    assert np.median(abs(flat(sum(ak.sum(pz, axis=2) for pz in parts) - jets.pz))) < 0.1


@pytest.mark.parametrize("generation", ["Winter2023", "0.99"])
def test_edm4hep_stored_vertices(events, tmp_path, generation):
    """Vertices hold their particles from 0.99 on, and before that through a mother."""
    collections = edm4hep_collections(events[:4], generation)
    n_neutrals = ak.num(events.neutrals[:4])
    one, first_two = ak.Array([[1]] * 4), ak.Array([[1, 0]] * 4)
    links = {"index": first_two + n_neutrals, "collectionID": 15 + 0 * first_two}
    span = {"particles_begin": 0 * one, "particles_end": 2 * one}
    vertex = {f"position.{axis}": 2.0 * one for axis in "xyz"}
    vertex |= {"chi2": 1.0 * one, "algorithmType": one}
    vertex["covMatrix"] = ak.unflatten(np.ones((4, 6)), 1)
    if generation == "0.99":
        collections["BuildUpVertices"] = vertex | span | {"type": 0 * one, "ndf": one}
        collections["_BuildUpVertices_particles"] = links
    else:
        collections["BuildUpVertices"] = vertex | {"primary": 0 * one, "probability": 0.5 * one}
        collections["BuildUpVertices#0"] = {"index": 0 * one, "collectionID": one}
        collections["BuildUpVertices_RP"] = span | {"energy": one, "momentum.x": one}
        collections["BuildUpVertices_RP#2"] = links
    stored = flavtag.read(write_tree(tmp_path / "a.root", "events", collections)).stored.vertices
    assert (stored.tracks.tolist(), stored.z.tolist()) == ([[[1, 0]]] * 4, [[2.0]] * 4)


def test_ranges_that_cut_through_baskets(events, tmp_path):
    sample = events[:230]
    with uproot.open(write_delphes(tmp_path / "one.root", sample)) as file:
        names = [name for name in file["Delphes"].keys() if "." in name]  # noqa: SIM118
        branches = file["Delphes"].arrays(names, how=dict)
    with uproot.recreate(tmp_path / "many.root") as file:
        types = {name: values.type.content for name, values in branches.items()}
        tree = file.mktree("Delphes", types, counter_name=lambda name: "n" + name.split(".")[0])
        for start in range(0, 230, 100):
            tree.extend({name: values[start : start + 100] for name, values in branches.items()})
    whole = flavtag.read(tmp_path / "many.root")
    assert_same_particles(whole, sample)
    for size in (70, 100, 210):
        chunks = list(flavtag.iterate(tmp_path / "many.root", size))
        assert ak.array_equal(ak.concatenate(chunks), whole)


def test_a_delphes_skim_keeps_its_neutrals_without_their_et(events, tmp_path):
    with uproot.open(write_delphes(tmp_path / "a.root", events[:30])) as file:
        branches = file["Delphes"].arrays(filter_name=lambda name: ".ET" not in name, how=dict)
    assert_same_particles(flavtag.io.from_branches(branches), events[:30])


def test_delphes_leptons_are_matched_in_any_order(events, tmp_path):
    with uproot.open(write_delphes(tmp_path / "a.root", events[:60])) as file:
        branches = file["Delphes"].arrays(how=dict)
    everything = branches["EFlowTrack.Particle"]
    branches["Muon.Particle"] = everything[:, :0:-1]
    tracks = flavtag.io.from_branches(branches).tracks
    assert tracks.is_muon.tolist() == (ak.local_index(tracks, axis=1) > 0).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (gzip.compress(b"root"), "unpack it"), (b"HepMC::Version", "no tracks")],
)
def test_other_files_are_refused_by_kind(tmp_path, content, cause):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.read(tmp_path / "a")


def test_a_crashed_jobs_root_file_is_called_that(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file["ProcessID0"] = "all that ROOT had written"
    with pytest.raises(flavtag.FlavtagError, match=r"holds no tree.*crashed"):
        flavtag.read(tmp_path / "a.root")
