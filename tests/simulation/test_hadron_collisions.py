import awkward as ak
import numpy as np
import pytest
from helpers import flat, quietly

import flavtag
from flavtag.simulation import PROCESSES
from flavtag.simulation.generator import Generator
from flavtag.truth import heaviest_quark

pytest.importorskip("pythia8mc")


def has(events, flavor):
    hadrons = events.true_hadrons
    return flat(
        ak.any(ak.unflatten(heaviest_quark(flat(hadrons.pdg)), ak.num(hadrons)) == flavor, axis=1)
    )


def test_the_hard_vertex_is_chosen_among_twenty():
    events = flavtag.simulate("pp-ttbar", 150, seed=2)
    found = flavtag.vertexing.find_collisions(events.tracks, events.beamspot)
    assert ak.mean(abs(found.primary.z - events.true_pv.z) < 0.3) > 0.96
    assert 12 < ak.mean(ak.num(found.pileup)) < 20
    of_pileup = flavtag.take(events.tracks, found.pileup.tracks).true_origin
    assert ak.mean(of_pileup == 4) > 0.95


def test_the_d0_like_detector(dijets):
    assert np.std(flat(dijets.true_pv.z)) == pytest.approx(250, rel=0.15)
    muons = dijets.tracks[dijets.tracks.is_muon]
    assert {13, 211, 321} <= set(abs(flat(muons.true_pdg)))
    flow = quietly(flavtag.reconstruct, ak.without_field(dijets, "towers"), flavtag.D0()).jets
    calorimeter = quietly(flavtag.reconstruct, dijets, flavtag.D0()).jets
    a, b = ak.unzip(ak.cartesian([calorimeter, flow[(flow.pt > 40) & (flow.pt < 60)]]))
    low, high = np.percentile(flat((a.pt / b.pt)[a.deltaR(b) < 0.1]), [16, 84])
    assert 0.06 < (high - low) / 2 < 0.2


def test_weights_undo_the_boost_of_muon_decays():
    def muons(boost):
        record, weight = Generator(*PROCESSES["zbb"][:2], 1, boost).generate(6000)
        counts = np.add.reduceat(
            (abs(record.pdg) == 13) & record.is_final, record.offsets[:-1], dtype=int
        )
        return counts.mean(), np.average(counts, weights=weight), weight.mean()

    plain, _, _ = muons(1.0)
    raw, weighted, mean_weight = muons(5.0)
    assert raw > 3 * plain
    assert (weighted, mean_weight) == pytest.approx((plain, 1.0), rel=0.08)


def test_weights_undo_the_enrichment_and_data_have_more_heavy_flavour():
    fast = {"pileup": 0, "settings": ["PhaseSpace:bias2Selection = off", "PartonLevel:MPI = off"]}
    plain, data = (flavtag.simulate("ppbar-dijet", 8000, data=d, **fast) for d in (False, True))
    enriched = flavtag.simulate("ppbar-heavy", 8000, **fast)
    rate = has(plain, 5).mean()
    assert has(enriched, 5).mean() > 8 * rate
    assert np.average(has(enriched, 5), weights=flat(enriched.weight)) == pytest.approx(
        rate, rel=0.25
    )
    assert ak.mean(enriched.weight) == pytest.approx(1, abs=0.05)

    def charm_per_light(events):
        return np.sum(has(events, 4) & ~has(events, 5)) / np.sum(~has(events, 4) & ~has(events, 5))

    assert charm_per_light(data) / charm_per_light(plain) == pytest.approx(1.5, abs=0.15)
    assert set(flat(data.weight)) == {1}


def test_pileup_needs_protons():
    with pytest.raises(flavtag.FlavtagError, match="protons"):
        flavtag.simulate("zbb", 1, detector="lhc")
