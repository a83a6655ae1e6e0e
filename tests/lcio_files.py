"""Writing events as LCIO, word by word, to be read back."""

import struct
import zlib

import numpy as np

VERSIONS = ((1, 5), (1, 11), (2, 0), (2, 15), (2, 17), (2, 22))
BIT_31, SUBSET = 1 << 31, 1 << 18
TRACKS, PARTICLES, GENERATED, OTHERS = 0x1000, 0x2000, 0x3000, 0x4000  # the first tag of each


def ints(*values):
    return struct.pack(f">{len(values)}I", *(int(v) % 2**32 for v in values))


def floats(*values, code="f"):
    return struct.pack(f">{len(values)}{code}", *values)


def listed(values, encode=ints):
    return ints(len(values)) + encode(*values)


def strings(*texts):
    return b"".join(ints(len(t)) + t.encode() + bytes(-len(t) % 4) for t in texts)


def parameters(version, values):
    def doubles(*numbers):
        return floats(*numbers, code="d")

    def entries(kind, encode):
        chosen = {k: v for k, v in values.items() if isinstance(v[0], kind)}
        return ints(len(chosen)) + b"".join(
            strings(k) + listed(v, encode) for k, v in chosen.items()
        )

    wide = ints(1) + strings("wide") + listed([1.0, 2.0], doubles) if version > (2, 16) else b""
    return entries(int, ints) + entries(float, floats) + wide + entries(str, strings)


def block(name, version, content):
    body = ints(0xDEADBEEF, version[0] << 16 | version[1]) + strings(name) + content
    return ints(4 + len(body)) + body


def record(name, payload, compress=True):
    stored = zlib.compress(payload) if compress else payload
    head = ints(0xABADCAFE, compress, len(stored), len(payload)) + strings(name)
    return ints(4 + len(head)) + head + stored + bytes(-len(stored) % 4)


def track(version, values, tag):
    d0, phi, z0 = values["d0"], values["phi"], values["z0"]
    helix = [d0, phi, values["omega"], z0, values["tan_lambda"], *values["cov"]]
    if version < (2, 0):
        states = floats(*helix, -d0 * np.sin(phi), d0 * np.cos(phi), z0)
    else:  # a state at the calorimeter, then the one that counts, about a point on the z axis
        helix[3] -= 2
        states = ints(2, 4) + floats(*[7.0] * 23) + ints(1) + floats(*helix, 0, 0, 2)
    holes, hole_counts = (ints(1), listed([0, 1])) if version > (2, 21) else (b"", b"")
    quality = floats(12.5) + ints(10) + floats(0, 0) + holes + floats(16)
    lists = listed([3, 0, 200]) + hole_counts + listed([]) + listed([0, 0])
    return ints(0) + states + quality + lists + ints(tag)


def particle(version, p4, tag, species=0, charge=0, tracks=(), daughters=(), pids=()):
    ids = b"".join(
        floats(0) + ints(0, 0, algorithm) + listed(values, floats) + ints(-1)
        for algorithm, values in pids
    )
    head = ints(species) + floats(*p4, *[0] * 11, charge, 0, 0, 0) + ints(len(pids)) + ids
    links = ints(0) + floats(0) + listed(daughters) + listed(tracks) + listed([0])
    return head + links + (ints(0) if version > (1, 7) else b"") + ints(tag)


def vertex(is_primary, position, mother):
    fit = floats(3.0, 0.5, *position, 1, 0, 1, 0, 0, 1)
    return ints(is_primary, 0) + fit + listed([1.0], floats) + ints(mother, -1)


def generated(version, tag, pdg, parents, status, simulator_status=0):
    head = ints(tag) + listed(parents) + ints(pdg, status, simulator_status)
    body = floats(status, 2, 3, code="d") + floats(0, 1, 2, 3, 0.5, 0)
    if simulator_status & BIT_31:
        body += floats(0, 0, 0, code="d") + (floats(0, 0, 0) if version > (2, 6) else b"")
    return head + body + (bytes(20) if version > (1, 51) else b"")


def collections_of(event, version):
    """(type, flags, parameters, objects) by name. Tracks are stored backwards.

    The first track is from an overlaid collision, and the rest from a B meson. One jet holds every
    particle, and one vertex the first two tracks, if the event's number is even.
    """
    tracks, neutrals, n = event["tracks"], event["neutrals"], len(event["tracks"])
    flow = []
    for k, t in enumerate(tracks):
        p = t["pt"] * np.array([np.cos(t["phi"]), np.sin(t["phi"]), t["tan_lambda"]])
        species = 13 if t["is_muon"] else 11 if t["is_electron"] else 211
        p4 = [*p, np.linalg.norm(p)]
        flow.append(particle(version, p4, PARTICLES + k, species, t["charge"], [TRACKS + k, 0]))
    for k, values in enumerate(neutrals, n):
        p4 = [values[name] for name in ("px", "py", "pz", "energy")]
        flow.append(particle(version, p4, PARTICLES + k, 22 if values["is_photon"] else 2112))
    everything = [PARTICLES + k for k in range(len(flow))]
    # Algorithms are numbered by each event, and a merged file's events need not agree.
    number = event["event"] % 3
    tags = {
        "PIDAlgorithmTypeID": [5, number],
        "PIDAlgorithmTypeName": ["MCTruth", "lcfiplus"],
        "ParameterNames_MCTruth": ["Flavour"],
        "ParameterNames_lcfiplus": ["BTag", "CTag"],
    }
    pids = [(5, [4]), (number, [0.75, 0.125])]
    jets = [
        particle(version, [1, 2, 3, 9], -1, daughters=everything, pids=pids),
        particle(version, [-1, -2, -3, 9], -1),
    ]
    truth = [generated(version, GENERATED - 1, 511, [], 2, BIT_31)]
    truth += [
        generated(version, GENERATED + k, 211, [GENERATED - 1], 1, (k == 0) << 23) for k in range(n)
    ]
    # The link with the larger weight has only a share in the cluster.
    links = [ints(PARTICLES + k, GENERATED + k) + floats(900) for k in range(n)]
    links += [ints(PARTICLES + k, GENERATED - 1) + floats(10_000_000) for k in range(n)]
    fitted = [track(version, t, TRACKS + k) for k, t in enumerate(tracks)]
    subset = list(map(ints, everything[1:]))
    result = {
        "Tracks": ("Track", BIT_31, {}, fitted[::-1]),
        "Hits": ("TrackerHit", 0, {}, [ints(1, 2, 3)]),
        "PandoraPFOs": ("ReconstructedParticle", 0, {}, flow),
        "Selected": ("ReconstructedParticle_References", SUBSET, {}, subset),
        "RefinedJets": ("ReconstructedParticle", 0, tags, jets),
        "MCParticle": ("MCParticle", 0, {}, truth),
        "RecoMCTruthLink": ("LCRelation", BIT_31, {"FromType": ["ReconstructedParticle"]}, links),
    }
    if event["event"] % 2 == 0:
        mother = particle(version, [0, 0, 0, 1], OTHERS, daughters=everything[:2])
        vertices = [vertex(1, [0, 0, 0], 0), vertex(0, [1, 2, 3], OTHERS)]
        result |= {
            "PrimaryVertex": ("Vertex", 0, {}, [vertex(1, [0, 0, 0.25], 0)]),
            "BuildUpVertex": ("Vertex", 0, {}, vertices),
            "BuildUpVertex_RP": ("ReconstructedParticle", 0, {}, [mother]),
        }
    return result


def lcio_bytes(events, version=(2, 15), compress=True, without=()):
    parts = [record("LCRunHeader", block("RunHeader", version, ints(7)), compress)]
    for event in events.tolist():
        found = {k: v for k, v in collections_of(event, version).items() if k not in without}
        listing = b"".join(strings(name, kind) for name, (kind, *_) in found.items())
        header = ints(7, event["event"], 0, 0) + strings("detector") + ints(len(found)) + listing
        header += parameters(version, {"Energy": [91.0], "_weight": [0.5], "Process": ["Z"]})
        blocks = [
            block(
                name, version, ints(flags) + parameters(version, named) + listed(objects, _joined)
            )
            for name, (_, flags, named, objects) in found.items()
        ]
        parts.append(record("LCEventHeader", block("EventHeader", version, header), compress))
        parts.append(record("LCEvent", b"".join(blocks), compress))
    return b"".join(parts)


def _joined(*objects):
    return b"".join(objects)


def write_lcio(path, events, **options):
    path.write_bytes(lcio_bytes(events, **options))
    return path
