import copy
import re
import tomllib

import pytest

from hepafed_shared.data.parsing.mapping import SiteMapping
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study, study_from, validated
from tests.support.tables import STUDY_TEXT, saved

SPLINE = 'regressions.a={outcome="death",covariates=["age"],splines={age=%s}}'
PYDANTICS = re.compile(
    r"(Input|String|Tuple|List|Dictionary) should|Field required|validation,|valid (int|num|str)"
)


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("privacy.epsilon=100", "privacy.epsilon: should be from 0.05 to 50, not 100"),
        ("privacy.epsilon=yes", 'privacy.epsilon: should be a number, not "yes"'),
        ("privacy.noise=local", 'privacy.noise: should be "shared" or "per-site", not "local"'),
        ("validation.internal_share=20", "share: should be at least 0 and below 1, not 20"),
        ("training.rounds=1.5", "training.rounds: should be a whole number, not 1.5"),
        ("validation.held_out=Leeds", 'should be a list, in square brackets, not "Leeds"'),
        ("variables.age.range=[18]", "range: should be a list of at least 2 values, not [18]"),
        ("variables.age.range=[]", "range: this is empty. List the values that belong here"),
        ('variables.age.range=[18,"old"]', 'range: each value should be a number, not "old"'),
        ("variables.age.type=numeric", 'or type = "category", not "numeric"'),
        ("variables.age.log=maybe", 'variables.age.log: should be true or false, not "maybe"'),
        ("outcomes.death.time=[3]", "time: each value should be text in quotation marks, not 3"),
        (SPLINE % "[1,2]", "a whole number, or a list of at least 3 values, not [1, 2]"),
        ('records.drugs.a.atc=["statin"]', 'its start, such as "C10AA", not "statin"'),
        ("model.dropout=2", "dropout: should be at least 0 and below 1, not 2"),
        (f"privacy.noise={'x' * 999}", f'not "{"x" * 59}…'),
        ('privacy.noise="\\u001b\\u202e"', r'not "\u001b\u202e"'),
    ],
    ids=lambda value: value[:24],
)
def test_one_line_names_the_key_the_value_and_what_is_allowed(tmp_path, setting, line):
    with pytest.raises(HepafedError) as caught:
        load_study(saved(tmp_path, STUDY_TEXT, name="study.toml"), [setting])
    _, found = str(caught.value).splitlines()
    assert found.endswith(line)


def test_a_value_that_may_hold_a_password_is_not_repeated():
    with pytest.raises(HepafedError, match="database: should be a section") as caught:
        validated(SiteMapping, {"database": "postgresql://reader:hunter2@db/omop"}, "mapping.toml")
    assert "hunter2" not in str(caught.value)


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node[:1]):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.parametrize("example", ["pbc3.toml", "nafld/study.toml"])
def test_no_wrong_value_of_any_key_gets_pydantics_words(pytestconfig, example):
    document = tomllib.loads((pytestconfig.rootpath / "examples" / example).read_text("utf-8"))
    messages = []
    for node, key in places(document):
        right = node[key]
        for node[key] in (-1, 1e300, float("nan"), "", "x" * 300, True, [], [[]], [1] * 9, {}):
            try:
                study_from(copy.deepcopy(document), "study.toml")
            except HepafedError as error:
                messages.append(str(error))
        node[key] = right
    assert len(messages) > 300
    assert not [message for message in messages if PYDANTICS.search(message)]
    assert all(message.splitlines()[-1].strip() for message in messages)
