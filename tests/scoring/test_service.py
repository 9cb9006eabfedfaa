import re

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy.special import expit

from hepafed.api import Model
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.service import service
from hepafed.web.guard import MOST_BODY
from tests.support.bedside import PATIENT, shaken, trained


@pytest.fixture(scope="module")
def predictor():
    return Predictor(shaken(trained()))


@pytest.fixture(scope="module")
def client(predictor):
    return TestClient(service(Assessor(predictor), ["Ward.test"]), base_url="http://localhost")


def post(client, path="/api/predict", units=None, **changes):
    return client.post(path, json={"values": PATIENT | changes, "units": units or {}})


def test_the_endpoint_the_form_and_python_give_one_risk(client, predictor):
    risk = Model(predictor).predict(pd.DataFrame([PATIENT])).death_risk[0]
    assert post(client).json()["outcomes"]["death"]["risk"] == risk
    page = client.post("/", data={f"values:{name}": value for name, value in PATIENT.items()})
    assert float(re.search(r'"death" data-risk="(.*?)"', page.text)[1]) == risk


def test_reasons_are_in_the_variables_own_units_and_add_up(client):
    answer = post(client, "/api/explain", inr=None).json()
    death = answer["outcomes"]["death"]
    factors = {factor["name"]: factor for factor in death["reasons"]["factors"]}
    total = death["reasons"]["base"] + sum(factor["shap"] for factor in factors.values())
    assert expit(total) == pytest.approx(death["risk"], abs=1e-6)
    assert (factors["bilirubin"]["value"], factors["ascites"]["value"]) == ("68.4 umol/L", "mild")
    assert factors["inr"]["imputed"] and list(answer["imputed"]) == ["inr"]
    assert "synthetic" in answer["notices"][0]


def test_scores_use_what_the_model_dropped_and_impute_nothing(client):
    # MELD: 3.78 ln 4 + 11.2 ln 1.8 + 9.57 ln 1.5 + 6.43 = 22.1. Child-Pugh: 3 + 3 + 2 + 2 + 1.
    scores = post(client).json()["scores"]
    assert (scores["meld"]["value"], scores["child_pugh"]["text"]) == (22, "11, class C")
    assert post(client, creatinine=None).json()["scores"]["meld"]["value"] is None


def test_a_value_may_be_typed_in_any_usual_way(client):
    risk = post(client).json()["outcomes"]["death"]["risk"]
    typed = {"age": " 61 ", "albumin": "2,75", "ascites": "Mild", "inr": "１.８"}
    answer = post(client, units={"albumin": "g/dL"}, **typed).json()
    assert answer["outcomes"]["death"]["risk"] == risk


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"age": 7391}, "range 0 to 110 years"),
        ({"age": "7391 or so"}, "range 0 to 110 years"),
        ({"age": True}, "range 0 to 110 years"),
        ({"age": "inf"}, "range 0 to 110 years"),
        ({"inr": "1,234"}, "thousands"),
        ({"ascites": "7391"}, "none, mild, severe"),
        ({"albumen": 7391}, "Did you mean 'albumin'"),
        ({"units": {"albumin": "mmHg"}}, "unit cannot be converted"),
        ({"age": None, "inr": "", "albumin": "NA"}, "3 of 6 inputs are missing"),
        ({"age": [7391]}, "application/json"),
    ],
)
def test_a_bad_entry_gets_a_reason_without_a_risk_or_its_value(client, changes, words):
    answer = post(client, **changes)
    assert answer.status_code == 422 and words in answer.text
    assert "outcomes" not in answer.json() and "7391" not in answer.text


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[" * 50_000,
        b'{"values": {"age": NaN}}',
        b"\xff",
        b'{"values": {"age": "\\ud800"}}',
        b'{"values": {"\\ud800": "\\ud800"}}',
    ],
)
def test_a_malformed_body_is_the_caller_s_error(client, body):
    answer = client.post("/api/predict", content=body, headers={"content-type": "application/json"})
    assert answer.status_code in (400, 422)


def test_typed_text_and_the_study_s_text_stay_text(client):
    page = client.post("/", data={"values:age": '"><img src=x>', "values:<i>": "1"}).text
    assert not re.search("<(script>|img|i>|b>:)", page) and "&#34;&gt;&lt;img src=x&gt;" in page
    assert "data-risk" not in page


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("127.0.0.1:8000", "[::1]:8000", "localhost", "ward.test:443")),
        *((host, 400) for host in ("rebound.test", "localhost.rebound.test:8000", "")),
    ],
)
def test_only_known_host_names_are_served(client, host, status):
    assert client.get("/", headers={"host": host}).status_code == status


def test_a_long_body_is_refused_whether_or_not_it_says_its_length(client):
    long = b" " * (MOST_BODY + 1)
    assert client.post("/api/predict", content=long).status_code == 413
    assert client.post("/", content=iter([long])).status_code == 413


@pytest.mark.parametrize("path", ["/", "/api/model", "/api/openapi.json", "/docs", "/redoc"])
def test_nothing_is_cached_or_fetched_from_elsewhere(client, path):
    answer = client.get(path)
    assert answer.headers["cache-control"] == "no-store"
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert "https://" not in answer.text and "set-cookie" not in answer.headers


def test_a_crash_is_logged_without_the_patient(client, monkeypatch, caplog):
    def crash(self, values, explain):
        raise ValueError(f"albumin {values.albumin[0]}")

    monkeypatch.setattr(Assessor, "assess", crash)
    answer = post(client, albumin=31.4159)
    assert answer.status_code == 500 and "ValueError" in caplog.text
    assert "31.4159" not in caplog.text + answer.text
