"""ACTS's test event with 24 vertices, as flavtag's tracks."""

import awkward as ak
import numpy as np

import flavtag

B_FIELD = 2.0
BEAMSPOT = flavtag.BeamSpot(0.01, 0.01, 42.0)


def _tracks(folder):
    """Five parameters for each track, and their covariance with the time's."""
    rows = np.genfromtxt(folder / "vertexing_event_mu20_tracks.csv", delimiter=",", skip_header=1)
    cov, upper = np.zeros((len(rows), 6, 6)), np.triu_indices(6)
    cov[:, *upper] = cov[:, *upper[::-1]] = rows[:, 6:]
    return rows[:, :5], cov


def read_acts_event(folder):
    """The event, with the beam spot's centre as the origin, and the z of ACTS's own vertices."""
    rows, cov = _tracks(folder)
    d0, z0, phi, theta, q_over_p = rows.T
    bend = 0.299792458 * B_FIELD / np.sin(theta)  # q/p is in 1/MeV
    jacobian = np.zeros((len(rows), 5, 6))
    jacobian[:, 0, 0] = jacobian[:, 1, 2] = jacobian[:, 3, 1] = 1.0
    jacobian[:, 2, 3], jacobian[:, 2, 4] = -bend * q_over_p / np.tan(theta), bend
    jacobian[:, 4, 3] = -1.0 / np.sin(theta) ** 2
    cov = (jacobian @ cov @ jacobian.transpose(0, 2, 1))[:, *np.tril_indices(5)]
    helix = {
        "d0": d0,
        "phi": phi,
        "omega": bend * q_over_p,
        "z0": z0,
        "tan_lambda": 1 / np.tan(theta),
    }
    tracks = ak.unflatten(ak.Array(helix | {"cov": cov}), [len(rows)])
    path = folder / "vertexing_event_mu20_vertices_AMVF.csv"
    stored = np.genfromtxt(path, delimiter=",", skip_header=1, usecols=2)
    return flavtag.as_events(
        ak.Array({"tracks": tracks}), b_field=B_FIELD, beamspot=BEAMSPOT
    ), stored


def write_acts_tracks(folder, path):
    """In the layout that ACTS's reader takes, with q/p in 1/GeV."""
    names, scale = ("d0", "z0", "phi", "theta", "qop"), np.array([1, 1, 1, 1, 1e3])
    rows, cov = _tracks(folder)
    cov = cov[:, :5, :5] * np.outer(scale, scale)
    columns = {"trackId": np.arange(len(rows))} | dict(zip(names, (rows * scale).T, strict=True))
    columns |= {f"var_{name}": cov[:, i, i] for i, name in enumerate(names)}
    columns |= {
        f"cov_{a}{b}": cov[:, i, j]
        for i, a in enumerate(names)
        for j, b in enumerate(names)
        if i != j
    }
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.9g", ",", header=",".join(columns), comments="")


def count_matches(found, stored, within=0.5):
    """Pair vertices one to one, the closest first."""
    gaps, matches = abs(np.subtract.outer(found, stored)), 0
    while gaps.min() < within:
        row, column = np.unravel_index(gaps.argmin(), gaps.shape)
        gaps[row, :] = gaps[:, column] = np.inf
        matches += 1
    return matches
