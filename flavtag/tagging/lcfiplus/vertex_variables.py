"""The variables of Table 6. A vertex has two or more tracks; a pseudo-vertex has one."""

from flavtag._jit import Array, Row, helper
from flavtag._maths import (
    AT_REST,
    chi2_probability,
    copy,
    flight,
    mass,
    norm,
    plus,
    position,
    spatial,
    summed,
)
from flavtag.records.vertices import OK, span
from flavtag.tagging.decays import corrected_mass, decay_of
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit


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
    out.vtxlen1, out.vtxsig1, out.vtxdirang1 = decay_of(near, primary, p4)
    out.vtxmult1, out.vtxmom1, out.vtxmass1 = near.size, norm(spatial(p4)), mass(p4)
    out.vtxmass, out.vtxmom, out.vtxprob = mass(fitted), norm(spatial(fitted)), 1.0 - improbable
    out.vtxmasspc = corrected_mass(near, primary, fitted)
    if len(vertices) == 1:
        out["1vtxprob"] = out.vtxprob
        return 1
    fit(tracks, listed[:n_listed], position(near), FREE, TOLERANCE, trial)
    out["1vtxprob"] = chi2_probability(trial.chi2, trial.ndf) if trial.status == OK else 0.0
    if second < 0:
        return 2

    far = vertices[second]
    p4 = summed(tracks, members[span(far)])
    out.vtxlen2, out.vtxsig2, out.vtxdirang2 = decay_of(far, primary, p4)
    out.vtxlen12, out.vtxsig12, out.vtxdirang12 = decay_of(far, near, p4)
    out.vtxmult2, out.vtxmom2, out.vtxmass2 = far.size, norm(spatial(p4)), mass(p4)
    return 3
