import warnings

import awkward as ak
import pytest
import uproot
from helpers import reference
from root_files import GENERATIONS, write_delphes, write_edm4hep

import flavtag
from flavtag.io import from_branches, podio


def nano_events(path, tree, schema="BaseSchema", **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # coffea lists each branch that it skips
        module = pytest.importorskip("coffea.nanoevents")
        factory = module.NanoEventsFactory.from_root(
            {str(path): tree}, schemaclass=getattr(module, schema), **options
        )
        return factory.events()


def assert_same(found, expected):
    assert found.type == expected.type
    assert ak.array_equal(found, expected, equal_nan=True)


@pytest.mark.parametrize("generation", [*GENERATIONS, "Delphes"])
def test_uproots_arrays_give_what_read_gives(events, tmp_path, generation):
    path, name = tmp_path / "a.root", "events"
    if generation == "Delphes":
        write_delphes(path, events[:12])
        name = "Delphes"
    else:
        write_edm4hep(path, events[:12], generation)
    with uproot.open(path) as file:
        arrays = file[name].arrays()
    expected = flavtag.read(path, beamspot=(0.1, 0.1, 1))
    assert_same(from_branches(arrays, beamspot=(0.1, 0.1, 1)), expected)
    chosen = from_branches(arrays[[7, 2]], beamspot=(0.1, 0.1, 1))
    assert_same(chosen.tracks, expected.tracks[[7, 2]])


@pytest.mark.parametrize(
    ("name", "tree", "schema", "b_field"),
    [
        ("delphes/idea_zbb.root", "Delphes", "BaseSchema", None),
        ("public/edm4hep/test_FCC_Winter2023.root", "events", "BaseSchema", None),
        ("public/edm4hep/output_jettags.root", "events", "BaseSchema", None),
        ("public/physlite/uproot-issue-951.root", "CollectionTree", "BaseSchema", 2.0),
        ("public/physlite/uproot-issue-951.root", "CollectionTree", "PHYSLITESchema", 2.0),
        ("public/nanoaod/nano_dimuon.root", "Events", "BaseSchema", None),
        ("public/nanoaod/nano_tt_v15.root", "Events", "NanoAODSchema", None),
        ("public/nanoaod/pfnano.root", "Events", "PFNanoAODSchema", 3.8),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lost .* of their links")
def test_nano_events_give_what_read_gives(name, tree, schema, b_field):
    span = {} if "jettags" in name else {"entry_start": 2, "entry_stop": 9}
    loaded = []
    where = {"entrystart": 2, "entrystop": 9}  # as coffea's Runner gives it
    events = nano_events(reference(name), tree, schema, access_log=loaded, metadata=where, **span)
    expected = flavtag.read(reference(name), b_field=b_field, **span)
    assert_same(from_branches(events, b_field=b_field), expected)
    assert len({access.branch for access in loaded}) < 150
    odd = [k % 2 == 0 for k in range(len(events))]
    found = from_branches(events[odd], b_field=b_field)
    assert_same(found[expected.fields[3:]], expected[odd][expected.fields[3:]])


def test_neutrals_keep_their_energy_and_the_schema_that_hides_it_is_refused():
    path = reference("delphes/idea_zbb.root")
    neutrals = flavtag.read(path, entry_stop=20).neutrals
    with uproot.open(path) as file:
        energies = file["Delphes"]["EFlowNeutralHadron.E"].array(entry_stop=20)
    assert neutrals.energy[~neutrals.is_photon].tolist() == energies.tolist()
    with pytest.raises(flavtag.FlavtagError, match="use BaseSchema"):
        from_branches(nano_events(path, "Delphes", "DelphesSchema", entry_stop=20))


def test_coffea_reads_flavtags_own_root_file(tagged, tmp_path):
    flavtag.write(tagged[:20], tmp_path / "a.root")
    events = nano_events(tmp_path / "a.root", "Events", entry_start=5)
    assert events.jets.prob_b.tolist() == tagged.jets.prob_b[5:20].tolist()
    assert_same(from_branches(events), tagged[5:20])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ("a.root", "NanoEvents"),
        ({"x": [1.0]}, "x are of no format"),
        ({"Jet_pt": [[1.0]]}, "no jets with"),
    ],
)
def test_other_input_is_refused(arrays, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        from_branches(arrays)


def test_hashed_ids_are_those_that_podio_stored():
    with uproot.open(reference("public/edm4hep/output_jettags.root")) as file:
        stored = podio.collection_ids(file)
    assert len(stored) > 50
    assert {name: podio.hashed_id(name) for name in stored} == stored
