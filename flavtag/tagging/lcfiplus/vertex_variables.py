"""The variables of Table 6. A vertex has two or more tracks; a pseudo-vertex has one."""

import math

from flavtag._jit import Array, Row, helper
from flavtag._maths import (
    AT_REST,
    FourVector,
    angle,
    chi2_probability,
    copy,
    dot,
    flight,
    mass,
    norm,
    plus,
    position,
    shifted,
    spatial,
    summed,
    unit,
    variance_along,
)
from flavtag.records.vertices import OK, span
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit

_AXIS_FREEDOM = 2.0  # sigmas by which the line of flight may turn towards the momentum


@helper
def _decay(vertex: Row, origin: Row, p4: FourVector) -> tuple[float, float, float]:
    """The length of a flight, its significance, and its angle to a momentum."""
    line = flight(vertex, origin)
    variance = variance_along(vertex, unit(line)) + variance_along(origin, unit(line))
    significance = norm(line) / math.sqrt(variance) if variance > 0.0 else 0.0
    return norm(line), significance, angle(line, spatial(p4))


@helper
def _corrected_mass(vertex: Row, primary: Row, p4: FourVector) -> float:
    """The mass with the least missing transverse momentum that the two vertices' errors allow."""
    line, total = flight(vertex, primary), spatial(p4)
    sideways = unit(shifted(total, -dot(total, unit(line)), unit(line)))
    error = math.sqrt(variance_along(vertex, sideways) + variance_along(primary, sideways))
    opening = angle(line, total) - math.atan2(_AXIS_FREEDOM * error, norm(line))
    pt = norm(total) * math.sin(opening) if opening > 0.0 else 0.0
    return math.hypot(mass(p4), pt) + pt


@helper
def fill_vertex_variables(
    tracks: Array,
    primary: Row,
    vertices: Array,
    members: Array,
    listed: Array,
    trial: Row,
    out: Row,
) -> int:
    """`vertices` are one jet's, the nearest first. Return its category, 0 to 3 for A to D."""
    first, second, n_listed = -1, -1, 0
    fitted, everything, improbable = AT_REST, AT_REST, 1.0
    for v in range(len(vertices)):
        own = members[span(vertices[v])]
        copy(own, listed[n_listed:])
        n_listed += len(own)
        for k in range(len(own)):
            everything = plus(everything, tracks[own[k]])
            if len(own) > 1:
                fitted = plus(fitted, tracks[own[k]])
        if len(own) > 1:
            out.vtxmult += len(own)
            improbable *= 1.0 - chi2_probability(vertices[v].chi2, vertices[v].ndf)
            if first < 0:
                first = v
            elif second < 0:
                second = v
    out.vtxmassall = mass(everything)
    if len(vertices) > 1:
        out.vtxlen12all = norm(flight(vertices[1], vertices[0]))
    if first < 0:
        return 0

    near = vertices[first]
    p4 = summed(tracks, members[span(near)])
    out.vtxlen1, out.vtxsig1, out.vtxdirang1 = _decay(near, primary, p4)
    out.vtxmult1, out.vtxmom1, out.vtxmass1 = near.size, norm(spatial(p4)), mass(p4)
    out.vtxmass, out.vtxmom, out.vtxprob = mass(fitted), norm(spatial(fitted)), 1.0 - improbable
    out.vtxmasspc = _corrected_mass(near, primary, fitted)
    if len(vertices) == 1:
        out["1vtxprob"] = out.vtxprob
        return 1
    fit(tracks, listed[:n_listed], position(near), FREE, TOLERANCE, trial)
    out["1vtxprob"] = chi2_probability(trial.chi2, trial.ndf) if trial.status == OK else 0.0
    if second < 0:
        return 2

    far = vertices[second]
    p4 = summed(tracks, members[span(far)])
    out.vtxlen2, out.vtxsig2, out.vtxdirang2 = _decay(far, primary, p4)
    out.vtxlen12, out.vtxsig12, out.vtxdirang12 = _decay(far, near, p4)
    out.vtxmult2, out.vtxmom2, out.vtxmass2 = far.size, norm(spatial(p4)), mass(p4)
    return 3
