import json
import zipfile

import awkward as ak
import numpy as np
import pytest
from helpers import DATA

import flavtag

pytestmark = pytest.mark.parametrize("name", ["lcfiplus", "mva_bl", "network"])


def stored(name):
    return DATA / f"{name}_tagger_v1.zip"


def test_a_file_cut_short_or_replaced_is_refused(name, tmp_path):
    whole, path = stored(name).read_bytes(), tmp_path / "tagger.zip"
    cuts = [whole[:size] for size in (0, 3, 100, len(whole) // 2, len(whole) - 1)]
    for content in (*cuts, whole[100:], b"<html>404</html>", whole.replace(b"\n", b"\r\n")):
        path.write_bytes(content)
        with pytest.raises(flavtag.FlavtagError, match=r"tagger.zip is not a flavtag tagger"):
            flavtag.load_tagger(path)


def test_a_flipped_byte_is_refused_or_changes_nothing(name, tmp_path):
    whole, path = stored(name).read_bytes(), tmp_path / "tagger.zip"
    expected, n_refused = flavtag.load_tagger(stored(name)).to_parts(), 0
    anywhere = np.random.default_rng(0).integers(len(whole), size=20)
    for place in (*anywhere, *range(len(whole) - 80, len(whole))):  # the index is at the end
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert flavtag.load_tagger(path).to_parts() == expected
        except flavtag.FlavtagError:
            n_refused += 1
    assert n_refused > 20


def first_inputs(manifest):
    return next(iter(manifest["values"]["inputs"].values()))


def swap_models(manifest, files):
    first, second, *_ = files
    files[first], files[second] = files[second], files[first]


def cut_a_model_short(manifest, files):
    first = next(iter(files))
    files[first] = files[first][:-200]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, files: first_inputs(manifest).append("extra"), "its variables"),
        (lambda manifest, files: first_inputs(manifest).pop(), "its variables"),
        (lambda manifest, files: first_inputs(manifest).reverse(), "its variables"),
        (lambda manifest, files: manifest["info"].pop("ranges"), "damaged"),
        (lambda manifest, files: manifest.update(kind="new"), "upgrade"),
        (lambda manifest, files: files.popitem(), "damaged"),
        (swap_models, "damaged"),
        (cut_a_model_short, "damaged"),
    ],
)
def test_a_sound_archive_with_wrong_contents_is_refused(name, tmp_path, change, cause):
    with zipfile.ZipFile(stored(name)) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    manifest = json.loads(files.pop("tagger.json"))
    change(manifest, files)
    with zipfile.ZipFile(tmp_path / "tagger.zip", "w") as archive:
        for member, content in {"tagger.json": json.dumps(manifest), **files}.items():
            archive.writestr(member, content)
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.load_tagger(tmp_path / "tagger.zip")


def test_jets_that_lack_an_input_are_refused_by_its_name(name, reco, d0_tagged):
    events, field = (reco, "vertices") if name != "mva_bl" else (d0_tagged, "svt3")
    for missing in ("tracks", field):
        with pytest.raises(flavtag.FlavtagError, match=f"no field '{missing}'"):
            flavtag.tag(ak.without_field(events[:3], ("jets", missing)), stored(name))
