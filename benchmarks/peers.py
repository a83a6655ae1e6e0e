"""Other programs' jobs, to time beside flavtag's."""

import contextlib
import sys
from unittest import mock

import awkward as ak
import fastjet
import numpy as np
from acts_event import B_FIELD, write_acts_tracks

DURHAM = fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)
ANTI_KT = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.5)
MIN_PT = 15  # GeV, of anti-kt jets
_PREDICTORS = (
    ("xgboost", "xgboost", "Booster", "inplace_predict"),
    ("ONNX Runtime", "onnxruntime", "InferenceSession", "run"),
)


def fastjet_particles(events):
    """The tracks and neutrals, packed in float64."""
    parts = [
        ak.zip({"px": p.px, "py": p.py, "pz": p.pz, "E": p.energy})
        for p in (events.tracks, events.neutrals)
    ]
    return ak.to_packed(ak.values_astype(ak.concatenate(parts, axis=1), np.float64))


def fastjet_exclusive(particles, n_jets, definition=DURHAM):
    """FastJet's clustering, jets and constituent indices."""
    particles = ak.to_packed(particles[ak.num(particles) >= n_jets])

    def job():
        sequence = fastjet.ClusterSequence(particles, definition)
        sequence.exclusive_jets(n_jets=n_jets)
        sequence.exclusive_jets_constituent_index(njets=n_jets)

    return job


def fastjet_anti_kt(particles):
    """The same for anti-kt. The job returns the jets."""

    def job():
        sequence = fastjet.ClusterSequence(particles, ANTI_KT)
        sequence.constituent_index(min_pt=MIN_PT)
        return sequence.inclusive_jets(min_pt=MIN_PT)

    return job


def library_calls(job):
    """The machine-learning library that a job uses, and a job that repeats only its calls.

    flavtag must have imported it already: imported any other way, ONNX Runtime sends telemetry.
    """
    calls = []

    def noting(library, function):
        def noted(*arguments, **options):
            calls.append((library, function, arguments, options))
            return function(*arguments, **options)

        return noted

    with contextlib.ExitStack() as stack:
        for library, module, kind, name in _PREDICTORS:
            if module in sys.modules:
                owner = getattr(sys.modules[module], kind)
                noted = noting(library, getattr(owner, name))
                stack.enter_context(mock.patch.object(owner, name, noted))
        job()
    if not calls:
        return None
    return f"{calls[0][0]} alone", lambda: [call(*a, **options) for _, call, a, options in calls]


def acts_jobs(folder, scratch, n_events):
    """ACTS's multi-vertex finder on copies of its event, and the same job without the finder."""
    import acts
    import acts.examples as examples

    for event in range(n_events):
        write_acts_tracks(folder, scratch / f"event{event:09d}-tracks.csv")
    quiet = acts.logging.FATAL

    def job(find):
        sequencer = examples.Sequencer(
            events=n_events, numThreads=1, logLevel=quiet, trackFpes=False, outputDir=str(scratch)
        )
        sequencer.addReader(
            examples.CsvTrackParameterReader(
                level=quiet,
                inputDir=str(scratch),
                inputStem="tracks",
                outputTrackParameters="tracks",
                beamspot=[0.0, 0.0, 0.0],
            )
        )
        if find:
            sequencer.addAlgorithm(
                examples.AdaptiveMultiVertexFinderAlgorithm(
                    level=quiet,
                    inputTrackParameters="tracks",
                    outputProtoVertices="proto",
                    outputVertices="vertices",
                    bField=acts.ConstantBField(acts.Vector3(0, 0, B_FIELD * acts.UnitConstants.T)),
                    seedFinder=examples.VertexSeedFinder.GaussianSeeder,
                )
            )
        sequencer.run()

    return {"ACTS": lambda: job(True), "ACTS, reading only": lambda: job(False)}
