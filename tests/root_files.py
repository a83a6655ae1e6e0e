"""Writing events in the layouts of EDM4hep and Delphes, to be read back."""

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import PARAMETERS, flat, full_matrix

GENERATIONS = ("Spring2021", "Winter2023", "0.99", "RNTuple")


def assert_same_particles(read, events):
    for name in (*PARAMETERS, "cov", "pt", "mass", "charge", "is_muon", "is_electron"):
        assert np.allclose(
            flat(read.tracks[name]),
            flat(events.tracks[name]),
            rtol=1e-5,
            atol=1e-6 * (name == "z0"),
        ), name
    for name in ("px", "energy", "is_photon"):
        sums = [flat(ak.sum(e.neutrals[name], axis=1)) for e in (read, events)]
        assert sums[0] == pytest.approx(sums[1], abs=1e-4), name
    assert set(flat(read.b_field)) == {3.5}


def like(lists, value):
    return ak.full_like(ak.local_index(lists, axis=1), value)


def edm4hep_collections(events, generation):
    """Neutrals come first and tracks are stored backwards, so that links must be followed."""
    old = generation in GENERATIONS[:2]
    tracks, neutrals, stored = events.tracks, events.neutrals, events.tracks[:, ::-1]
    index, n_tracks, n_neutrals = ak.local_index(tracks, axis=1), ak.num(tracks), ak.num(neutrals)

    def joined(of_neutrals, of_tracks):
        return ak.concatenate([of_neutrals, of_tracks], axis=1)

    def links(indices, identifier):
        return {"index": indices, "collectionID": like(indices, identifier)}

    width = 15 if generation == "Spring2021" else 21
    cov = np.pad(ak.to_numpy(ak.flatten(stored.cov)), ((0, 0), (0, width - 15)))
    member = {"0.99": "covMatrix.values", "RNTuple": "covMatrix.values"}.get(
        generation, "covMatrix"
    )
    states = {"D0": stored.d0, "phi": stored.phi, "omega": stored.omega, "Z0": stored.z0}
    states |= {"tanLambda": stored.tan_lambda, "location": like(stored, 0)}
    states |= {member: ak.unflatten(cov, n_tracks)}
    states |= {f"referencePoint.{axis}": 0.0 * stored.d0 for axis in "xyz"}
    particles = {
        f"momentum.{k}": joined(getattr(neutrals, f"p{k}"), getattr(tracks, f"p{k}")) for k in "xyz"
    }
    particles |= {
        "energy": joined(neutrals.energy, tracks.energy),
        "charge": joined(like(neutrals, 0), tracks.charge),
        "type" if old else "PDG": joined(22 * neutrals.is_photon, like(tracks, 0)),
        "tracks_begin": joined(like(neutrals, 0), index),
        "tracks_end": joined(like(neutrals, 0), index + 1),
    }
    # A generator record of one B meson, which is the parent of every track.
    is_track = joined(ak.Array([[0]] * len(events)), like(tracks, 1))
    generated = {
        "PDG": 511 - 300 * is_track,
        "generatorStatus": 2 - is_track,
        "mass": 0.0 * is_track,
    }
    generated |= {
        f"{name}.{axis}": 1.0 + is_track for name in ("momentum", "vertex") for axis in "xyz"
    }
    generated |= {"parents_begin": 0 * is_track, "parents_end": is_track}
    subset = "{}#0" if old else "{}_objIdx"
    return {
        "Flow": particles,
        "Fitted": {"trackStates_begin": index, "trackStates_end": index + 1},
        "Fitted_1" if old else "_Fitted_trackStates": states,
        "Flow#1" if old else "_Flow_tracks": links(n_tracks - 1 - index, 6),
        subset.format("Muon"): links((index + n_neutrals)[tracks.is_muon], 15),
        subset.format("Electron"): links((index + n_neutrals)[tracks.is_electron], 15),
        "Particle": generated,
        "Particle#0" if old else "_Particle_parents": links(ak.Array([[0]] * len(events)), 8),
        "MCRecoAssociations": {"weight": 0.0 * index},
        "MCRecoAssociations#0" if old else "_MCRecoAssociations_from": links(
            index + n_neutrals, 15
        ),
        "MCRecoAssociations#1" if old else "_MCRecoAssociations_to": links(index + 1, 8),
    }


def nested(members):
    groups = {}
    for name, values in members.items():
        head, dot, tail = name.partition(".")
        groups[head] = groups.get(head, {}) | {tail: values} if dot else values
    return ak.zip(
        {k: nested(v) if isinstance(v, dict) else v for k, v in groups.items()}, depth_limit=2
    )


def write_tree(path, name, collections, **plain):
    branches = {
        f"{c}.{m}": v for c, members in collections.items() for m, v in members.items()
    } | plain
    branches = {key: ak.to_packed(ak.without_parameters(v)) for key, v in branches.items()}
    with uproot.recreate(path) as file:
        types = {key: values.type.content for key, values in branches.items()}
        counters = {key: f"n{number}" for number, key in enumerate(branches)}
        file.mktree(name, types, counter_name=counters.get).extend(branches)
    return path


def write_edm4hep(path, events, generation):
    collections = edm4hep_collections(events, generation)
    field = {} if generation == "Spring2021" else {"magFieldBz": ak.singletons(events.b_field)}
    if generation != "RNTuple":
        return write_tree(path, "events", collections, **field)
    with uproot.recreate(path) as file:
        file["events"] = ak.Array(
            {name: nested(members) for name, members in collections.items()} | field
        )
    return path


def write_delphes(path, events):
    tracks, names = events.tracks, ("D0", "Phi", "C", "DZ", "CtgTheta")
    scale = np.array([1, 1, -0.5, 1, 1])
    cov = full_matrix(ak.to_numpy(ak.flatten(tracks.cov))) * np.outer(scale, scale)
    values = (tracks.d0, tracks.phi, -tracks.omega / 2, tracks.z0, tracks.tan_lambda)
    members = dict(zip(names, values, strict=True))
    for i, row in enumerate(names):
        members[f"Error{row}"] = ak.unflatten(np.sqrt(cov[:, i, i]), ak.num(tracks))
        for j, column in enumerate(names[:i]):
            members[f"Error{column}{row}"] = ak.unflatten(cov[:, i, j], ak.num(tracks))
    reference = ak.local_index(tracks, axis=1) + 1
    members |= {"PT": tracks.pt, "Charge": tracks.charge, "Particle": reference + (3 << 24)}
    members |= {"PID": tracks.true_pdg, "Mass": 0.9 + 0 * tracks.pt}
    collections = {"EFlowTrack": members}
    for name, flag in (("Muon", tracks.is_muon), ("Electron", tracks.is_electron)):
        collections[name] = {"Particle": reference[flag]}
    for name, wanted in (("EFlowPhoton", True), ("EFlowNeutralHadron", False)):
        towers = events.neutrals[events.neutrals.is_photon == wanted]
        collections[name] = {
            "E": towers.energy,
            "ET": towers.pt,
            "Eta": towers.eta,
            "Phi": towers.phi,
        }
    return write_tree(path, "Delphes", collections)


def write_flat(path, name, branches, rntuple=False):
    """Branches under exactly these names, as a TTree or an RNTuple."""
    if not rntuple:
        return write_tree(path, name, {}, **branches)
    with uproot.recreate(path) as file:
        file[name] = ak.Array({k: ak.without_parameters(v) for k, v in branches.items()})
    return path


def physlite_branches(events, covariance="correlations", lose_links=False):
    """ATLAS's perigees about a beam line through the origin, and one jet with every track."""
    tracks, n_tracks = events.tracks, ak.num(events.tracks)
    dip, omega = flat(tracks.tan_lambda).astype(float), flat(tracks.omega).astype(float)
    per_omega = 1 / (0.299792458 * events.b_field[0] * np.hypot(1, dip))
    jacobian = np.zeros((len(dip), 5, 5))
    jacobian[:, 0, 0] = jacobian[:, 1, 3] = jacobian[:, 2, 1] = 1
    jacobian[:, 3, 4], jacobian[:, 4, 2] = -1 / (1 + dip**2), per_omega
    jacobian[:, 4, 4] = -omega * per_omega * dip / (1 + dip**2)
    cov = jacobian @ full_matrix(ak.to_numpy(ak.flatten(tracks.cov))) @ jacobian.transpose(0, 2, 1)
    variances = np.einsum("nii->ni", cov)
    correlations = cov / np.sqrt(variances[:, np.newaxis] * variances[:, :, np.newaxis])
    matrices = {
        "whole": {"": cov[:, *np.tril_indices(5)]},
        "correlations": {"Diag": variances, "OffDiag": correlations[:, *np.tril_indices(5, -1)]},
        "six": {
            "Diag": variances,
            "OffDiag": correlations[:, [0, 1, 0, 1, 2, 3], [2, 3, 4, 4, 4, 4]],
        },
    }[covariance]
    members = {"theta": np.arctan2(1, dip), "qOverP": omega * per_omega}
    members |= {f"definingParametersCovMatrix{k}": ak.from_regular(v) for k, v in matrices.items()}
    members = {name: ak.unflatten(values, n_tracks) for name, values in members.items()}
    members |= {"d0": tracks.d0, "z0": tracks.z0 + 2, "vz": 0 * tracks.d0 - 2, "phi": tracks.phi}

    def links(index, kept):
        return ak.zip({"m_persKey": kept * 490246363, "m_persIndex": index})

    index, one = ak.local_index(tracks, axis=1), ak.Array([[1]] * len(events))
    muons = tracks[tracks.is_muon]
    collections = {
        "InDetTrackParticles": members,
        "AnalysisJets": {
            **{"pt": 5e4 * one, "eta": 0.0 * one, "phi": 0.0 * one, "m": 5e3 * one},
            "GhostTrack": links(index, index >= 0 if not lose_links else index == 0)[:, np.newaxis],
            "HadronConeExclTruthLabelID": 15 * one,
            "btaggingLink": links(one, one),
        },
        "BTagging_AntiKt4EMPFlow": {"GN2v01_pb": ak.Array([[0.25, 0.75]] * len(events))},
        "AnalysisMuons": {
            **{"pt": 1e3 * muons.pt, "eta": muons.eta, "phi": muons.phi},
            "inDetTrackParticleLink": links(index[tracks.is_muon], muons.is_muon),
        },
        "EventInfo": {f"beamPos{axis}": ak.Array(np.zeros(len(events))) for axis in "XYZ"},
    }
    return {f"{c}AuxDyn:{m}": v for c, members in collections.items() for m, v in members.items()}
