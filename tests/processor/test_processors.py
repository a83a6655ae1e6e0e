import os
import pickle
import uuid
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from clusters import local_cluster
from helpers import DATA, TWO_JETS, flat, reference, run_chain
from root_files import write_delphes

import flavtag
from flavtag.processor import CountProcessor, SharedTagger, TagProcessor

with warnings.catch_warnings(action="ignore"):
    coffea = pytest.importorskip("coffea.processor")
    schemas = pytest.importorskip("coffea.nanoevents")

pytestmark = pytest.mark.filterwarnings("ignore::flavtag.errors.DataQualityWarning")
OWN_TAGGER = DATA / "lcfiplus_tagger_v1.zip"


@pytest.fixture(scope="module")
def delphes(events, tmp_path_factory):
    path = tmp_path_factory.mktemp("delphes") / "z.root"
    write_delphes(path, events[:120])
    return path


@pytest.fixture(scope="module")
def expected(delphes):
    return run_chain(flavtag.read(delphes), tagger="network")


@pytest.fixture(scope="module", params=["iterative", "futures", "dask"])
def executor(request, expected):
    """`expected` compiles the kernels, so that no worker has to."""
    if request.param == "iterative":
        yield coffea.IterativeExecutor(status=False)
    elif request.param == "futures":
        import loky

        with loky.ProcessPoolExecutor(2) as pool:
            yield coffea.FuturesExecutor(pool=pool, status=False)
    else:
        with local_cluster() as cluster, cluster.get_client() as client:
            yield coffea.DaskExecutor(client=client, status=False)


def run(processor, files, executor=None, chunksize=30, schema="BaseSchema", dataset="z"):
    runner = coffea.Runner(
        executor or coffea.IterativeExecutor(status=False),
        schema=getattr(schemas, schema),
        chunksize=chunksize,
    )
    fileset = {dataset: {"files": {str(path): tree for path, tree in files.items()}}}
    return runner(fileset, processor_instance=processor)


def read_back(files):
    in_order = sorted(map(Path, files), key=lambda path: int(path.stem.partition("-")[0]))
    return ak.concatenate([flavtag.read(path) for path in in_order])


def test_every_executor_gives_what_python_gives(executor, delphes, expected, tmp_path):
    result = run(TagProcessor(TWO_JETS, output=tmp_path), {delphes: "Delphes"}, executor)["z"]
    assert (result["n_read"], result["n_events"], len(result["files"])) == (120, 120, 4)
    assert ak.array_equal(read_back(result["files"]), expected)
    counts, _ = np.histogram(flat(expected.jets.prob_b).astype(float), 100, (0, 1))
    assert result["prob_b"]["unknown", :].values().tolist() == counts.tolist()


def test_scores_are_weighted_and_split_by_true_flavor(events, tagged):
    weights = np.linspace(-1, 2, len(events))
    result = TagProcessor(TWO_JETS, "lcfiplus")(ak.with_field(events, weights, "weight"))["events"]
    assert result["weight_read"] == pytest.approx(weights.sum())
    assert result["flags"] == {"PRIMARY_IS_BEAMSPOT": np.count_nonzero(tagged.status)}
    for name, code in flavtag.truth.FLAVORS.items():
        chosen = flat(tagged.jets.true_flavor) == code
        scores = flat(tagged.jets.prob_light)[chosen].astype(float)
        counts, _ = np.histogram(scores, 100, (0, 1), weights=weights.repeat(2)[chosen])
        np.testing.assert_allclose(result["prob_light"][name, :].values(), counts, atol=1e-9)


def test_a_users_own_processor_loads_its_model_once_a_worker(executor, delphes, tmp_path):
    class Analysis(coffea.ProcessorABC):
        def __init__(self, path):
            self.tagger, self.chain = SharedTagger(path), TWO_JETS

        def process(self, events):
            tagger = self.tagger.load()
            ours = flavtag.io.from_branches(events)
            ours = ours[ak.num(ours.tracks) > 15]
            tagged = flavtag.tag(flavtag.reconstruct(ours, self.chain), tagger)
            loaded = os.getpid(), vars(tagger).setdefault("mark", uuid.uuid4())
            return {"loaded": {loaded}, "jets": {int(ours.event[0]): [tagged.jets]}}

        def postprocess(self, accumulator):
            pass

    (path := tmp_path / "own.zip").write_bytes(OWN_TAGGER.read_bytes())
    processor = Analysis(path)
    path.unlink()  # workers need not see the file
    result = run(processor, {delphes: "Delphes"}, executor, chunksize=20)
    assert len(result["loaded"]) == len({pid for pid, _ in result["loaded"]}) <= 2
    jets = ak.concatenate([chunk for _, (chunk,) in sorted(result["jets"].items())])
    events = flavtag.read(delphes)
    reco = flavtag.reconstruct(events[ak.num(events.tracks) > 15], TWO_JETS)
    with warnings.catch_warnings(action="ignore"):
        assert ak.array_equal(jets, flavtag.tag(reco, OWN_TAGGER).jets)
    assert ak.all(jets.mass >= 0)


def assert_same_counts(found, expected):
    assert found.keys() == expected.keys()
    assert sum(histogram.values().sum() for histogram in expected.values()) > 0
    for name, histogram in expected.items():
        assert found[name].axes == histogram.axes
        np.testing.assert_allclose(found[name].values(), histogram.values(), rtol=1e-12)


def test_every_executor_counts_what_python_counts(executor, d0_tagged, tmp_path):
    from flavtag.calibration import CalibrationSettings, count_jets, jet_table

    settings = CalibrationSettings(operating_points={"L": 0.1, "T": 0.7})
    flavtag.write(d0_tagged, path := tmp_path / "tagged.root")
    result = run(CountProcessor(settings), {path: "Events"}, executor, chunksize=250)["z"]
    assert_same_counts(result["counts"], count_jets(jet_table(d0_tagged), settings))


def test_counting_can_tag_first_at_the_taggers_points(dijets, d0_tagged, tmp_path):
    from flavtag.calibration import CalibrationSettings, count_jets, jet_table

    flavtag.write(dijets, path := tmp_path / "dijets.root")
    processor = CountProcessor(CalibrationSettings(), flavtag.D0())
    assert processor.settings.operating_points == flavtag.load_tagger("mva-bl").operating_points
    counts = run(processor, {path: "Events"}, chunksize=250)["z"]["counts"]
    assert_same_counts(counts, count_jets(jet_table(d0_tagged), processor.settings))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # coffea lists the links that a file lacks
def test_counting_another_taggers_scores_in_nanoaod():
    from flavtag.calibration import CalibrationSettings, count_jets, jet_table

    path = reference("public/nanoaod/nano_tt_v15.root")
    columns = {"score": "btagDeepFlavB"}
    settings = CalibrationSettings(operating_points={"M": 0.3}, columns=columns)
    result = run(CountProcessor(settings), {path: "Events"}, None, 1000, "NanoAODSchema")["z"]
    assert_same_counts(result["counts"], count_jets(jet_table(flavtag.read(path)), settings))


def test_a_selection_may_empty_a_chunk(delphes, expected, tmp_path):
    def select(events):
        return (ak.num(events["EFlowTrack.PT"]) > 15) & (events.metadata["entrystart"] > 0)

    processor = TagProcessor(TWO_JETS, select=select, output=tmp_path, format="root")
    result = run(processor, {delphes: "Delphes"}, chunksize=60)["z"]
    chosen = expected[(ak.num(expected.tracks) > 15) & (expected.event >= 60)]
    assert (result["n_read"], result["weight_read"], result["n_events"]) == (120, 120, len(chosen))
    assert ak.array_equal(read_back(result["files"]), chosen)


def test_files_stay_apart_and_a_rerun_leaves_no_event_twice(delphes, tmp_path):
    (twin := tmp_path / delphes.name).write_bytes(delphes.read_bytes())
    processor = TagProcessor(TWO_JETS, output=tmp_path / "out")
    for size in (60, 120):
        files = {delphes: "Delphes", twin: "Delphes"}
        (result,) = run(processor, files, chunksize=size, dataset="/../Z/AOD").values()
    assert set(map(str, (tmp_path / "out").glob("*/*/*"))) == result["files"]
    assert [len(flavtag.read(path)) for path in result["files"]] == [120, 120]


def test_a_tagger_object_travels_as_its_file():
    tagger = flavtag.load_tagger(OWN_TAGGER)
    sent = pickle.dumps(SharedTagger(tagger))
    assert pickle.loads(sent).load() is pickle.loads(sent).load()
    assert pickle.loads(sent).load().info == tagger.info


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: TagProcessor(flavtag.LCFIPlus()), "must make jets"),
        (lambda: TagProcessor(None), "needs a chain"),
        (lambda: TagProcessor(TWO_JETS, "mva-bl"), "for the d0 chain"),
        (lambda: TagProcessor(TWO_JETS, __file__), "not a flavtag tagger"),
        (lambda: TagProcessor(TWO_JETS, format="csv"), "parquet or root"),
        (lambda: TagProcessor(TWO_JETS, output="memory://out"), "workers share"),
        (lambda: TagProcessor(TWO_JETS, select=lambda e: e.event)(flavtag.example()), "or false"),
        (lambda: TagProcessor(TWO_JETS, output="out")(flavtag.example()[:2]), "use a Runner"),
        (lambda: CountProcessor({}), "CalibrationSettings"),
        (lambda: CountProcessor(flavtag.calibration.CalibrationSettings()), "operating_points"),
        (lambda: CountProcessor(None, tagger="mva-bl"), "needs a chain"),
    ],
)
def test_mistakes_are_named(make, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        make()
