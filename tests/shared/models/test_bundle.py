import json
import pickle

import numpy as np
import pytest

from hepafed_shared.arrays import pack
from hepafed_shared.errors import HepafedError
from hepafed_shared.models import bundle as stored
from hepafed_shared.models.bundle import load_bundle
from hepafed_shared.models.state import Fitted
from tests.support.bedside import trained

FILES = ["model.json", "model_card.json", "weights.safetensors"]


@pytest.fixture
def folder(tmp_path):
    trained().save(tmp_path / "model")
    return tmp_path / "model"


def edit(path, change, *, sealed=False):
    document = json.loads(path.read_bytes())
    change(document)
    if sealed:
        checksums = document.pop("checksums")
        document["checksums"] = checksums | {path.name: stored._checksum(document)}
    path.write_text(json.dumps(document))


def test_a_bundle_comes_back_as_it_was_from_any_of_its_paths(folder):
    assert sorted(path.name for path in folder.iterdir()) == FILES
    for path in (folder, folder.parent, folder / "model.json"):
        assert pack(load_bundle(path)) == pack(trained())


def test_line_ends_and_a_byte_order_mark_are_no_damage(folder):
    for path in folder.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert pack(load_bundle(folder)) == pack(trained())


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["cut", "emptied", "removed", "nested"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    path = folder / name
    content = {"cut": path.read_bytes()[:-9], "nested": b"[" * 100_000}.get(damage, b"")
    path.unlink() if damage == "removed" else path.write_bytes(content)
    with pytest.raises(HepafedError, match=name):
        load_bundle(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["model"]["encoding"]["preprocessing"]["variables"]["age"].update(mean=5.0),
        lambda d: d["model"]["fitted"]["ai-avb"]["heads"][0].update(threshold=0.9),
        lambda d: d["study"]["variables"]["ascites"]["levels"].reverse(),
        lambda d: d["study"].update(outcomes=dict(reversed(d["study"]["outcomes"].items()))),
        lambda d: d["study"].update(synthetic=False),
        lambda d: d.pop("checksums"),
    ],
)
def test_an_edit_that_leaves_valid_json_is_refused(folder, change):
    edit(folder / "model.json", change)
    with pytest.raises(HepafedError, match=r"model\.json is damaged"):
        load_bundle(folder)


def test_a_flattered_card_is_refused(folder):
    edit(folder / "model_card.json", lambda card: card["validation"][0].update(auc=0.99))
    with pytest.raises(HepafedError, match=r"model_card\.json is damaged"):
        load_bundle(folder)


def test_a_newer_format_is_refused_before_anything_else_is_read(folder):
    edit(folder / "model.json", lambda document: document.update(format=3))
    (folder / "weights.safetensors").unlink()
    with pytest.raises(HepafedError, match="format 3, from a newer hepafed"):
        load_bundle(folder)


def test_a_later_version_with_an_unknown_network_is_named(folder):
    def change(document):
        document["version"], document["study"]["model"]["kind"] = "9.0.0", "os:system"

    edit(folder / "model.json", change, sealed=True)
    with pytest.raises(HepafedError, match=r"written by hepafed '9\.0\.0'"):
        load_bundle(folder)


@pytest.mark.parametrize("change", [lambda w: w[:-1], lambda w: w * np.nan])
def test_weights_that_do_not_fit_are_refused_despite_their_checksum(tmp_path, change):
    bundle, own = trained(), trained().model.fitted["logistic"]
    fitted = bundle.model.fitted | {
        "logistic": Fitted(weights=change(own.weights), heads=own.heads)
    }
    model = bundle.model.model_copy(update={"fitted": fitted})
    bundle.model_copy(update={"model": model}).save(tmp_path)
    with pytest.raises(HepafedError, match="do not fit together"):
        load_bundle(tmp_path)


def test_a_pickle_in_place_of_the_weights_is_not_run(folder, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    payload = pickle.dumps(Touch())
    (folder / "weights.safetensors").write_bytes(payload)
    checksum = {"weights.safetensors": stored._checksum(payload)}
    edit(folder / "model.json", lambda document: document["checksums"].update(checksum))
    with pytest.raises(HepafedError, match="not a safetensors file"):
        load_bundle(folder)
    assert not (tmp_path / "ran").exists()


def test_the_card_has_population_inputs_validation_privacy_and_limits(folder):
    card = json.loads((folder / "model_card.json").read_bytes())
    assert "Made-up adults" in card["population"] and "18 to 80 years" in card["population"]
    assert card["inputs"][1]["allowed"] == "1 to 1000 umol/L"
    assert card["dropped_inputs"] == ["creatinine"]
    measured = trained().results["metrics"]["ai-avb"]["internal"]["death"]
    assert card["validation"][0]["auc"] == measured["auc"] > 0.5
    slope = trained().results["calibration"]["ai-avb"]["internal"]["death"]["slope"]
    assert card["validation"][0]["calibration_slope"] == slope > 0
    assert card["epsilon"] is None and "without differential privacy" in card["privacy"]
    for words in ("synthetic patients", "research software", "associations", "no validation"):
        assert any(words in limit for limit in card["limits"])


def test_the_card_states_the_epsilon_that_was_spent(tmp_path):
    results = trained().results | {"privacy": {"epsilon": 2.97, "delta": 1e-5}}
    trained().model_copy(update={"results": results}).save(tmp_path)
    card = json.loads((tmp_path / "model_card.json").read_bytes())
    assert card["epsilon"] == 2.97 and "ε = 2.97" in card["privacy"]
