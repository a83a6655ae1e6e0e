"""The `Delphes` tree."""

from collections.abc import Mapping

import numpy as np

from flavtag._jit import Array, kernel
from flavtag._maths import between, order_by
from flavtag.errors import FlavtagError
from flavtag.helix import CURVATURE_PER_TESLA
from flavtag.io.particles import spans
from flavtag.io.root import Entries, RootSource, Tree
from flavtag.io.source import Chooser, first_of
from flavtag.records import flat
from flavtag.records.events import NO_FIELD, field_from_tracks
from flavtag.truth import GeneratorRecord, Truth

_ROLES = ("tracks", "photons", "neutral_hadrons", "muons", "electrons", "mc_particles", "jets")
_PARAMETERS = ("D0", "Phi", "C", "DZ", "CtgTheta")
_TO_OUR_UNITS = (1.0, 1.0, -2.0, 1.0, 1.0)  # C is half the curvature, with the other sign
_ID_MASK = 0xFFFFFF  # the rest of a reference names the process that wrote it


class DelphesSource(RootSource):
    """Tracks from the TrackCovariance or TrackSmearing module, with particle-flow neutrals.

    A track's PID and Mass are truth, so only the Muon and Electron collections identify leptons.
    """

    format = "Delphes"
    tree_names = ("Delphes",)
    signature = r"\.(CtgTheta|PID|BTag)$"

    def __init__(self, tree: Tree, overrides: Mapping[str, str]) -> None:
        super().__init__(tree, overrides)
        chooser = Chooser(overrides, _ROLES)
        tracks = self.having("D0", "DZ", "CtgTheta", "ErrorD0", "ErrorDZ")
        default = first_of(("EFlowTrack", "Track", *tracks), tracks)
        self._tracks = chooser.choose("tracks", tracks, default)
        if self._tracks is None:
            raise FlavtagError(
                "it has no tracks with impact parameters: "
                "write the EFlowTrack branch from a card with TrackCovariance or TrackSmearing"
            )
        # Towers are read from E, which a skim may keep alone and coffea's DelphesSchema hides.
        towers = sorted({*self.having("ET", "Eta", "Phi"), *self.having("E", "Eta", "Phi")})
        linked = self.having("Particle")
        for role, name, candidates in (
            ("photons", "EFlowPhoton", towers),
            ("neutral_hadrons", "EFlowNeutralHadron", towers),
            ("muons", "Muon", linked),
            ("electrons", "Electron", linked),
            ("jets", "Jet", self.having("PT", "Eta", "Phi", "Mass", "BTag")),
            ("mc_particles", "Particle", self.having("PID", "M1", "Status", "fUniqueID")),
        ):
            chooser.choose(role, candidates, first_of([name], candidates))
        self.collections = chooser.chosen
        probe, prefix = self.probe, f"{self._tracks}."
        self._has_covariance = f"{prefix}ErrorC" in probe and (
            probe.values(f"{prefix}ErrorC").any() or not len(probe.values(f"{prefix}ErrorC"))
        )
        self.b_field = None
        if self._has_covariance:
            pt, half, charge = (probe.values(prefix + name) for name in ("PT", "C", "Charge"))
            self.b_field = field_from_tracks(pt, -2.0 * half, charge)

    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]:
        prefix = f"{self._tracks}."
        offsets = entries.offsets(f"{prefix}D0")
        tracks: dict[str, flat.Column] = {
            **self._helices(entries, b_field),
            "charge": entries.values(f"{prefix}Charge", np.int8),
        }
        events: dict[str, flat.Column] = {
            "event": entries.first("Event.Number", entries.numbers(), np.int64),
            "weight": entries.first("Event.Weight", 1.0, np.float64),
        }
        if f"{prefix}Particle" in entries:
            for role, flag in (("muons", "is_muon"), ("electrons", "is_electron")):
                if role in self.collections:
                    leptons = f"{self.collections[role]}.Particle"
                    tracks[flag] = _find(entries, f"{prefix}Particle", leptons) >= 0
            if "mc_particles" in self.collections:
                name = self.collections["mc_particles"]
                links = _find(entries, f"{prefix}Particle", f"{name}.fUniqueID")
                truth = Truth(_generator_record(entries, name), with_masses=True)
                tracks |= truth.track_fields(offsets, links)
                events |= truth.event_fields()
        events["tracks"] = flat.nest(offsets, flat.records(tracks))
        if self.collections.keys() & {"photons", "neutral_hadrons"}:
            events["neutrals"] = self._neutrals(entries)
        if "jets" in self.collections:
            events["stored"] = flat.records({"jets": _jets(entries, self.collections["jets"])})
        return events

    def _helices(self, entries: Entries, b_field: float | None) -> dict[str, Array]:
        def member(name: str) -> Array:
            return entries.values(f"{self._tracks}.{name}")

        d0 = member("D0")
        # Squaring in float32 could tip these nearly singular matrices over.
        cov = np.zeros((15, len(d0)))
        for i, row in enumerate(_PARAMETERS):
            start = i * (i + 1) // 2
            if self._has_covariance or row != "C":
                cov[start + i] = (_TO_OUR_UNITS[i] * member(f"Error{row}").astype(float)) ** 2
            for j, column in enumerate(_PARAMETERS[:i] if self._has_covariance else ()):
                scale = _TO_OUR_UNITS[i] * _TO_OUR_UNITS[j]
                cov[start + j] = scale * member(f"Error{column}{row}")
        if self._has_covariance:
            omega = -2.0 * member("C")
        elif b_field is None:
            raise FlavtagError(NO_FIELD)
        else:
            # TrackSmearing stores no curvature, and gives D0 the opposite sign.
            d0 = -d0
            with np.errstate(all="ignore"):
                omega = (member("Charge") * CURVATURE_PER_TESLA * b_field / member("PT")).astype(
                    "f4"
                )
                cov[5] = (omega * member("ErrorPT") / member("PT")) ** 2
        helix = {"d0": d0, "phi": member("Phi"), "omega": omega, "z0": member("DZ")}
        return helix | {"tan_lambda": member("CtgTheta"), "cov": cov.T}

    def _neutrals(self, entries: Entries) -> flat.Column:
        """Each event's photons, then its neutral hadrons, all massless."""
        roles = [role for role in ("photons", "neutral_hadrons") if role in self.collections]
        names = [self.collections[role] for role in roles]
        offsets = [entries.offsets(f"{name}.Eta") for name in names]
        # Each event takes its run of every collection in turn, from the collections end to end.
        shifts = flat.offsets_from(np.array([own[-1] for own in offsets]))[:-1]
        starts = np.stack(offsets, axis=1) + shifts
        _, order = spans(starts[:-1].reshape(-1), np.diff(starts, axis=0).reshape(-1))
        if lacking := [name for name in names if f"{name}.E" not in entries]:
            raise FlavtagError(
                f"{lacking[0]} has no energies, in its branch E: keep that in a skim, "
                "and under coffea use BaseSchema, since DelphesSchema hides it"
            )
        energy, eta, phi = (
            np.concatenate([entries.values(f"{name}.{member}") for name in names])[order]
            for member in ("E", "Eta", "Phi")
        )
        pt = energy / np.cosh(eta)
        is_photon = np.repeat([role == "photons" for role in roles], [o[-1] for o in offsets])
        fields = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
        fields |= {"energy": energy, "is_photon": is_photon[order]}
        return flat.nest(np.sum(offsets, axis=0), flat.records(fields))


def _jets(entries: Entries, name: str) -> flat.Column:
    members = {"pt": "PT", "eta": "Eta", "phi": "Phi", "mass": "Mass"}
    fields = {ours: entries.values(f"{name}.{theirs}") for ours, theirs in members.items()}
    return flat.nest(entries.offsets(f"{name}.PT"), flat.records(fields, "Jet"))


def _find(entries: Entries, references: str, among: str) -> Array:
    """The index in its event of the value of one branch that each of another's matches, or -1."""
    wanted, identifiers = (entries.values(name, np.uint32) for name in (references, among))
    found = np.full(len(wanted), -1)
    _match(entries.offsets(references), wanted, entries.offsets(among), identifiers, found)
    return found


@kernel
def _match(
    lists: Array, wanted: Array, offsets: Array, all_identifiers: Array, found: Array
) -> None:
    for event in range(len(lists) - 1):
        identifiers, order = all_identifiers[offsets[event] : offsets[event + 1]], lists[:0]
        rising = order
        for k in range(lists[event], lists[event + 1]):
            key = wanted[k] & _ID_MASK
            if key == 0 or len(identifiers) == 0:
                continue
            # Generated particles are numbered in turn, so sorting is seldom needed.
            guess = key - (identifiers[0] & _ID_MASK)
            if not (0 <= guess < len(identifiers) and identifiers[guess] & _ID_MASK == key):
                if len(order) == 0:
                    keys, order = identifiers & _ID_MASK, np.empty(len(identifiers), np.int64)
                    order_by(keys, order)
                    rising = keys[order]
                equal = between(rising, key, key + 1)
                guess = order[equal.start] if equal.stop > equal.start else -1
            found[k] = guess


def _generator_record(entries: Entries, name: str) -> GeneratorRecord:
    return GeneratorRecord(
        entries.offsets(f"{name}.PID"),
        entries.values(f"{name}.PID"),
        entries.values(f"{name}.M1"),
        entries.values(f"{name}.Status") == 1,
        entries.columns(f"{name}.", ("Px", "Py", "Pz", "Mass")),
        entries.columns(f"{name}.", "XYZ"),
    )
