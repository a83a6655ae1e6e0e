"""Truth labels from a generator record, the same for every file format and for the simulation."""

from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, helper, kernel
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.particles import (
    CARTESIAN,
    Momenta,
    momentum_rows,
    nearest_in_angle,
    nearest_in_delta_r,
)

BOTTOM, CHARM, LIGHT = 5, 4, 0
FLAVORS = {"b": BOTTOM, "c": CHARM, "light": LIGHT}
# A track's `true_origin`: the kind of its nearest ancestor that flew.
NO_LINK, FROM_PRIMARY, FROM_BOTTOM, FROM_CHARM, FROM_OTHER, FROM_PILEUP = -1, 0, 1, 2, 3, 4
GLUON, TAU = 21, 15  # among the values of a jet's `true_parton`
PILEUP = -2  # the `parent` of a particle from another collision

_LONG_LIVED = (15, 130, 211, 310, 321, 3112, 3122, 3222, 3312, 3322, 3334)
_TOP, _Z, _HIGGS = 6, 23, 25  # the W's code lies between the last two
_DOUBLY_HEAVY = (541, 4412, 4422, 4432)  # these decay weakly, yet keep a heavy quark
_IN_DECAY = 5  # the kind of a parton that a heavy hadron decayed to; no track has it as its origin
_MAX_GENERATIONS = 64  # also ends a loop in a damaged record
# A hadron further than 1 rad from every jet, as one that left along the beam, labels none.
_MIN_COS_TO_JET = 0.54


class GeneratorRecord(NamedTuple):
    """The true particles of many events, flat."""

    offsets: Array
    pdg: Array
    parent: Array  # the first one's index in the event, or -1
    is_final: Array  # the generator left it undecayed
    # Both are (n, k) arrays, or lists of k columns, which spares a reader from stacking them.
    p4: Any  # px, py, pz, energy
    vertex: Any  # where it was made


def _rows(table: Array | list[Array], index: Array) -> Array:
    """Zeros where the index is -1."""
    if isinstance(table, list):
        return np.stack([flat.pick(column, index, 0) for column in table], axis=1)
    return flat.pick(table, index, 0)


def to_flat(local: Array, lists: Array, offsets: Array) -> Array:
    """Each event's indices into a collection as flat ones, or -1 where they lead nowhere."""
    starts, sizes = (np.repeat(v, np.diff(lists)) for v in (offsets[:-1], np.diff(offsets)))
    return np.where((local >= 0) & (local < sizes), starts + local, -1)


class Truth:
    """Labels for reconstructed particles, from their links into a generator record.

    `with_masses` says that the record's `p4` has masses in place of energies, as files do.
    """

    def __init__(self, record: GeneratorRecord, *, with_masses: bool = False) -> None:
        self._with_masses = with_masses
        px = record.p4[0] if isinstance(record.p4, list) else record.p4[:, 0]
        if {len(px), *map(len, record[1:4])} != {record.offsets[-1]}:
            raise FlavtagError("the columns of the generated particles differ in length")
        self._record = record = record._replace(
            pdg=flat.buffer(record.pdg, np.int32), parent=flat.buffer(record.parent, np.int32)
        )
        self._kind = np.zeros(len(record.pdg), np.int8)  # of each particle, as a parent
        self._prompt = np.full(len(record.offsets) - 1, -1)
        self._is_hard_parton = np.zeros(len(record.pdg), bool)
        px = flat.buffer(px, np.float32)
        _trace(*record[:4], px, self._kind, self._is_hard_parton, self._prompt)

    def _ancestors(self, offsets: Array, index: Array) -> Array:
        """The parent, b and c ancestor that flew, for lists of flat indices or -1."""
        record, ancestors = self._record, np.full((len(index), 3), -1, np.int32)
        _find_ancestors(*record[:3], self._kind, flat.buffer(offsets, np.int64), index, ancestors)
        return ancestors

    def _flat_index(self, offsets: Array, links: Array) -> tuple[Array, Array]:
        """Each link's place in the flat record or -1, and where its event starts there."""
        own = self._record.offsets
        return to_flat(links, offsets, own), np.repeat(own[:-1], np.diff(offsets))

    def neutral_fields(self, offsets: Array, links: Array) -> dict[str, flat.Column]:
        index, _ = self._flat_index(offsets, links)
        return {"true_pdg": flat.pick(self._record.pdg, index, 0).astype(np.int32)}

    def track_fields(self, offsets: Array, links: Array) -> dict[str, flat.Column]:
        """`links` holds each track's index in its event's record, or -1."""
        index, starts = self._flat_index(offsets, links)
        parent, b_ancestor, c_ancestor = self._ancestors(offsets, index).T
        flat_parent = np.where(parent >= 0, starts + parent, -1)
        origin = flat.pick(self._kind, flat_parent, FROM_PRIMARY)
        origin[parent == PILEUP] = FROM_PILEUP
        origin[index < 0] = NO_LINK
        x, y, z = _rows(self._record.vertex, index).astype(np.float32).T
        return {
            "true_pdg": flat.pick(self._record.pdg, index, 0).astype(np.int32),
            "true_origin": origin,
            "true_parent": parent.clip(min=-1),
            "true_parent_pdg": flat.pick(self._record.pdg, flat_parent, 0).astype(np.int32),
            "true_b_ancestor": b_ancestor,
            "true_c_ancestor": c_ancestor,
            **{"true_x": x, "true_y": y, "true_z": z},
        }

    def event_fields(self) -> dict[str, flat.Column]:
        """The true collision point, the weakly decaying b and c hadrons, and the hard partons."""
        record = self._record
        heavy = np.flatnonzero((self._kind == FROM_BOTTOM) | (self._kind == FROM_CHARM))
        offsets = np.searchsorted(heavy, record.offsets)
        partons = np.flatnonzero(self._is_hard_parton)
        hadrons = {
            **self._particle_fields(heavy),
            "id": (heavy - record.offsets[flat.parents(offsets)]).astype(np.int32),
            "b_ancestor": self._ancestors(offsets, heavy)[:, 1],
        }
        point = _rows(record.vertex, self._prompt).astype(np.float64)
        return {
            "true_pv": flat.records(dict(zip("xyz", point.T, strict=True)), "Vector3D"),
            "true_hadrons": flat.nest(offsets, flat.records(hadrons, "Momentum4D")),
            "true_partons": flat.nest(
                np.searchsorted(partons, record.offsets),
                flat.records(self._particle_fields(partons), "Momentum4D"),
            ),
        }

    def _particle_fields(self, index: Array) -> dict[str, Array]:
        p4 = _rows(self._record.p4, index)
        if self._with_masses:
            p4[:, 3] = np.linalg.norm(p4, axis=1)
        momenta = dict(zip(CARTESIAN, p4.astype(np.float32).T, strict=True))
        return momenta | {"pdg": self._record.pdg[index].astype(np.int32)}


def heaviest_quark(pdg: Array) -> Array:
    """The flavour of each hadron's heaviest quark, and 0 for other particles."""
    code = abs(pdg)
    return np.where(code // 10 % 10 > 0, np.maximum(code // 100 % 10, code // 1000 % 10), 0)


def jet_flavors(jets: ak.Array, hadrons: ak.Array, cone: float | None = None) -> ak.Array:
    """5 for a jet that is the nearest to a b hadron, else 4 for a c hadron, else 0.

    With a `cone`, as at a hadron collider, a hadron labels every jet within that delta R.
    """
    source = flat.Collection(jets, "jets")
    axes = Momenta(source.offsets, momentum_rows(source))
    return flat.wrap(flat.nest(source.offsets, flavors_of(axes, hadrons, cone)))


def flavors_of(jets: Momenta, hadrons: ak.Array | Content, cone: float | None = None) -> Array:
    source = flat.Collection(hadrons, "true hadrons")
    flat.check_same_events(jets=jets.offsets, hadrons=source.offsets)
    heaviest = heaviest_quark(flat.numbers(source["pdg"], np.int64, 0))
    # The charm from a b decay would otherwise label a neighbouring jet.
    from_bottom = source.optional("b_ancestor", np.int64, -1) >= 0
    flavors = np.full(len(jets.rows), LIGHT, np.int8)
    rows = momentum_rows(source)
    for flavor, labels in (
        (CHARM, (heaviest == CHARM) & ~from_bottom),
        (BOTTOM, heaviest == BOTTOM),
    ):
        chosen = Momenta(flat.selected_offsets(source.offsets, labels), rows[labels])
        if cone is None:
            nearest = nearest_in_angle(chosen.offsets, chosen.rows, jets, _MIN_COS_TO_JET)
            flavors[nearest[nearest >= 0]] = flavor
        else:
            flavors[nearest_in_delta_r(jets.offsets, jets.rows, chosen, cone) >= 0] = flavor
    return flavors


def partons_of(jets: Momenta, partons: ak.Array | Content) -> Array:
    """The unsigned PDG code of the hard parton nearest to each jet, or 0 if none is near."""
    source = flat.Collection(partons, "true partons")
    flat.check_same_events(jets=jets.offsets, partons=source.offsets)
    axes = Momenta(source.offsets, momentum_rows(source))
    nearest = nearest_in_angle(jets.offsets, jets.rows, axes, _MIN_COS_TO_JET)
    return abs(flat.pick(flat.numbers(source["pdg"], np.int64, 0), nearest, 0)).astype(np.int8)


@helper
def _is_hadron(code: int) -> bool:
    # Diquarks have no third digit for a quark; strings and clusters are below 100.
    return code > 100 and code // 10 % 10 != 0


@helper
def _is_parton(code: int) -> bool:
    return code <= _TOP or code == GLUON


@helper
def _has_heavy_quark(code: int) -> bool:
    return _is_hadron(code) and max(code // 1000 % 10, code // 100 % 10) >= CHARM


@helper
def _is_hard(code: int, parent: int) -> bool:
    """Whether this is a quark, gluon or tau from the decay of a Z, W, Higgs boson or top quark."""
    if _Z <= parent <= _HIGGS:
        return 0 < code < _TOP or code in (GLUON, TAU)
    return parent == _TOP and 0 < code < _TOP


@helper
def _open_flavor(code: int) -> int:
    """5 or 4 for a hadron with open bottom or charm, else 0."""
    first, second, third = code // 1000 % 10, code // 100 % 10, code // 10 % 10
    if not _is_hadron(code) or code >= 1_000_000 or (first == 0 and second == third):
        return 0
    heaviest = max(first, second)
    return heaviest if heaviest in (BOTTOM, CHARM) else 0


@kernel
def _trace(
    offsets: Array,
    all_pdg: Array,
    all_parents: Array,
    all_final: Array,
    all_px: Array,
    all_kinds: Array,
    is_hard_parton: Array,
    prompt: Array,
) -> None:
    ancestors = np.empty(3, np.int32)
    for event in range(len(offsets) - 1):
        rows = slice(offsets[event], offsets[event + 1])
        pdg, parents, is_final = all_pdg[rows], all_parents[rows], all_final[rows]
        kinds, px = all_kinds[rows], all_px[rows]
        _classify(pdg, parents, is_final, kinds)
        best_score = -1.0
        for i in range(len(pdg)):
            if 0 <= parents[i] < len(pdg):
                is_hard_parton[offsets[event] + i] = _is_hard(abs(pdg[i]), abs(pdg[parents[i]]))
            # Some files leave beams, partons and decayed hadrons at the origin, so the collision
            # point is that of a final particle: a hard hadron, if there is one.
            if is_final[i]:
                score = abs(px[i]) + (1e6 if _is_hadron(abs(pdg[i])) else 0.0)
                if score > best_score:
                    ancestors[:] = -1
                    _climb(i, pdg, parents, kinds, ancestors)
                    if ancestors[0] == -1:
                        prompt[event], best_score = offsets[event] + i, score


@kernel
def _find_ancestors(
    offsets: Array,
    pdg: Array,
    parents: Array,
    kinds: Array,
    lists: Array,
    index: Array,
    ancestors: Array,
) -> None:
    for event in range(len(offsets) - 1):
        rows = slice(offsets[event], offsets[event + 1])
        own = pdg[rows], parents[rows], kinds[rows]
        for k in range(lists[event], lists[event + 1]):
            if index[k] >= 0:
                _climb(index[k] - offsets[event], own[0], own[1], own[2], ancestors[k])


@helper
def _classify(pdg: Array, parents: Array, is_final: Array, kinds: Array) -> None:
    """Set the origin that each particle gives its descendants, if it flies."""
    for i in range(len(pdg)):
        code = abs(pdg[i])
        flavor = _open_flavor(code)
        if flavor:
            kinds[i] = FROM_BOTTOM if flavor == BOTTOM else FROM_CHARM
        elif is_final[i] or code in _LONG_LIVED:
            # Whatever comes from a final particle was made in the detector.
            kinds[i] = FROM_OTHER
    # An excited heavy hadron, or a copy before mixing or radiation, has not flown yet.
    for i in range(len(pdg)):
        parent = parents[i]
        if 0 <= parent < len(pdg) and kinds[parent] != FROM_PRIMARY and not is_final[parent]:
            code, own = abs(pdg[parent]), abs(pdg[i])
            same_flavor = _open_flavor(code) != 0 and _open_flavor(code) == _open_flavor(own)
            if code == own or (same_flavor and code not in _DOUBLY_HEAVY):
                kinds[parent] = FROM_PRIMARY
    # Partons end the search for ancestors, but for those of a decay such as psi(2S) to gluons.
    for i in range(len(pdg)):
        parent = parents[i]
        if _is_parton(abs(pdg[i])) and 0 <= parent < i:
            is_decay = kinds[parent] == _IN_DECAY or _has_heavy_quark(abs(pdg[parent]))
            kinds[i] = _IN_DECAY if is_decay else kinds[i]


@helper
def _climb(i: int, pdg: Array, parents: Array, kinds: Array, ancestors: Array) -> None:
    for _ in range(_MAX_GENERATIONS):
        i = parents[i]
        if i == PILEUP:
            ancestors[0] = PILEUP
        if not 0 <= i < len(pdg):
            return
        if kinds[i] == _IN_DECAY:
            continue
        if _is_parton(abs(pdg[i])):
            return
        if kinds[i] != FROM_PRIMARY and ancestors[0] < 0:
            ancestors[0] = i
        if kinds[i] == FROM_BOTTOM:
            ancestors[1] = i
        if kinds[i] == FROM_CHARM and ancestors[2] < 0:
            ancestors[2] = i
