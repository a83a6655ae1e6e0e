import awkward as ak
import numpy as np
import pytest
from helpers import as_sets, flat, reference, run_chain
from lcio_files import VERSIONS, ints, lcio_bytes, record, write_lcio
from root_files import assert_same_particles

import flavtag
from flavtag.io.lcio import records

ILD_BEAMSPOT = (313e-6, 3.14e-6, 0.202)


@pytest.fixture(scope="module")
def sample(events):
    return ak.with_field(events[:6], np.arange(6), "event")


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version(sample, tmp_path, version):
    read = flavtag.read(write_lcio(tmp_path / "a", sample, version=version))
    assert_same_particles(read, sample)
    assert read[["run", "event", "weight"]][5].tolist() == {"run": 7, "event": 5, "weight": 0.5}
    assert (set(flat(read.tracks.chi2)), set(flat(read.tracks.ndf))) == ({12.5}, {10})
    assert set(flat(read.tracks.true_pdg)) == {211}
    assert set(flat(read.tracks.true_origin[:, 0])) == {4}
    assert set(flat(read.tracks.true_origin[:, 1:])) == {1}
    assert read.tracks[["true_x", "true_z"]][0, 1].tolist() == {"true_x": 1, "true_z": 3}


def test_stored_vertices_jets_and_tags(sample, tmp_path):
    read = flavtag.read(write_lcio(tmp_path / "a", sample))
    stored = read.stored
    assert stored.primary.z.tolist() == [0.25, 0] * 3
    assert stored.primary.status.tolist() == [0, flavtag.VertexStatus.TOO_FEW_TRACKS] * 3
    assert stored.vertices.tracks.tolist() == [[[0, 1]], []] * 3
    assert stored.vertices.p4.px[0, 0] == pytest.approx(ak.sum(read.tracks.px[0, :2]), rel=1e-5)
    assert stored.jets.tracks[:, 0].tolist() == ak.local_index(read.tracks, axis=1).tolist()
    assert stored.jets.neutrals[:, 0].tolist() == ak.local_index(read.neutrals).tolist()
    assert stored.jets.true_flavor.tolist() == [[5, 0]] * 6
    for name, value in {"lcfiplus_CTag": 0.125, "true_MCTruth_Flavour": 4}.items():
        assert np.array_equal(flat(stored.jets[name]), [value, np.nan] * 6, equal_nan=True)


def test_a_subset_serves_as_the_particles(sample, tmp_path):
    read = flavtag.read(write_lcio(tmp_path / "a", sample), collections={"particles": "Selected"})
    assert flat(read.tracks.phi) == pytest.approx(flat(sample.tracks.phi[:, 1:]))
    assert read.stored.vertices.tracks[0].tolist() == [[0]]
    assert set(flat(read.tracks.true_origin)) == {1}


def test_any_chunks_and_batches_give_the_same_events(sample, tmp_path, monkeypatch):
    path = write_lcio(tmp_path / "a", sample, compress=False)
    whole = flavtag.read(path)
    monkeypatch.setattr(records, "_BATCH", path.stat().st_size // 3)
    for size in (1, 4, 6):
        chunks = list(flavtag.iterate(path, size))
        assert [len(chunk) for chunk in chunks[:-1]] == [size] * (5 // size)
        assert ak.array_equal(ak.concatenate(chunks), whole, equal_nan=True)
    assert flavtag.read(path, entry_start=4).event.tolist() == [4, 5]
    assert flavtag.read(path, entry_start=5, entry_stop=5).type.content == whole.type.content


def test_no_events_and_events_with_nothing(sample, tmp_path):
    assert len(run_chain(flavtag.read(write_lcio(tmp_path / "a", sample[:0])))) == 0
    bare = ak.Array([{"event": 1, "tracks": [], "neutrals": []}])
    read = flavtag.read(write_lcio(tmp_path / "b", bare))
    assert (ak.num(read.tracks).tolist(), ak.num(read.stored.jets).tolist()) == ([0], [2])


@pytest.mark.parametrize(
    ("without", "cause"),
    [
        (("PandoraPFOs", "Selected", "RefinedJets", "BuildUpVertex_RP"), "run particle flow"),
        (("Tracks", "RefinedJets", "BuildUpVertex", "PrimaryVertex"), "keeps its tracks"),
    ],
)
def test_files_with_nothing_to_give_are_refused(sample, tmp_path, without, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.read(write_lcio(tmp_path / "a", sample, without=without))


def test_each_kind_of_damage_is_named(sample, tmp_path):
    whole, path = lcio_bytes(sample), tmp_path / "a"
    header = record("LCEventHeader", b"")
    bomb = bytearray(record("LCEvent", bytes(20_000_000)))
    huge = bomb.copy()
    bomb[16:20], huge[16:20] = ints(400), ints(records.MAX_RECORD + 4)
    for content, cause in (
        (whole[:-100], "ends inside a record, after 5 events"),
        (whole + header, "ends inside an event, after 6"),
        (whole + header + header, "lost one of its two records"),
        (whole + bytes(64), "no record after 6 events"),
        (whole[:-100] + bytes(20) + whole[-80:], "entry 5"),
        (whole + header + bomb, "entry 6 cannot be decompressed"),
        (whole + header + huge, "past the limit of 512 MB"),
        (lcio_bytes(sample, version=(1, 2)), "LCIO 1.2"),
    ):
        path.write_bytes(content)
        with pytest.raises(flavtag.FlavtagError, match=cause):
            flavtag.read(path)


@pytest.fixture(scope="module")
def ild():
    events = flavtag.read(reference("public/lcio/test_DST.slcio"), beamspot=ILD_BEAMSPOT)
    return run_chain(events)


def test_primary_vertices_are_those_that_lcfiplus_stored(ild):
    assert len(ild) == 5
    assert ak.max((ild.primary - ild.stored.primary).mag) < 1e-4
    assert ak.all(ild.jets.prob_b > 0.5)


def test_secondary_vertices_are_those_that_lcfiplus_stored(ild):
    stored = ild.stored.vertices
    assert ak.sum(ak.num(stored)) == 7
    for ours, theirs in zip(ild.vertices.tracks.tolist(), stored.tracks.tolist(), strict=True):
        assert as_sets(theirs) <= as_sets(ours)


def test_a_real_file_of_version_1():
    path = reference("public/lcio/DST01-06_first10.slcio")
    events = flavtag.read(path, collections={"jets": "Durham_6Jets"})
    prompt = ak.flatten(events.tracks[events.tracks.true_origin == 0])
    assert np.median(abs(flat(prompt.d0 / np.sqrt(prompt.cov[:, 0])))) < 0.9
    jets = events.stored.jets
    assert ak.mean((jets.true_flavor == 5) == (jets.true_MCTruth_TrueJetFlavour == 5)) > 0.9
    assert flat(ak.sum(flavtag.take(events.tracks, jets.tracks).pt > 0, axis=2)).sum() == 623
    assert ak.mean(jets.LCFIFlavourTag_BTag[jets.true_flavor == 5]) > 0.5


def test_a_mini_dst_gives_tags_but_cannot_be_tagged():
    events = flavtag.read(reference("public/lcio/test_miniDST.slcio"))
    jets = events.stored.jets
    assert ak.num(jets).tolist() == [2] * 36
    total = jets.lcfiplus_BTag + jets.lcfiplus_CTag + jets.lcfiplus_OTag
    assert flat(total) == pytest.approx(1, abs=1e-5)
    with pytest.raises(flavtag.FlavtagError, match="no tracks"):
        run_chain(events)
