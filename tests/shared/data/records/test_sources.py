"""One cohort from every source, and what only a database needs."""

import shutil
import sqlite3

import numpy as np
import pytest
import sqlalchemy as sql
import tomli_w

from hepafed.drafting.draft import draft_study
from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import load_site
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.database import Database
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from hepafed_simulation.simulate import simulate
from tests.support import postgresql
from tests.support.live import Live
from tests.support.processes import hepafed
from tests.support.sources import (
    DOCUMENT,
    STUDY,
    cohort,
    fhir_resources,
    omop_tables,
    plain_tables,
    write_database,
    write_fhir,
    write_tables,
)
from tests.support.tables import CLEAN, assert_clean, saved
from tests.support.tables import STUDY as FLAT

PEOPLE = cohort()
VARIABLE = "HEPAFED_DATABASE_PASSWORD"


@pytest.fixture(scope="module")
def url():
    if not postgresql.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgresql.server() as own:
        engine = sql.create_engine(
            sql.make_url(own).set("postgresql+psycopg", password=postgresql.PASSWORD)
        )
        for schema, tables in (("cdm", omop_tables(PEOPLE)), ("plain", plain_tables(PEOPLE))):
            with engine.begin() as connection:
                connection.execute(sql.schema.CreateSchema(schema))
            write_database(engine, tables, schema)
        yield own


def connected(folder, url, schema="cdm"):
    text = tomli_w.dumps({"database": {"url": url, "schemas": [schema]}})
    return saved(folder, text, name="mapping.toml").parent


def in_sqlite(path, tables):
    write_database(sql.create_engine(f"sqlite:///{path}"), tables)
    return path


SOURCES = {
    "plain": lambda path, people: write_tables(path, plain_tables(people)),
    "omop": lambda path, people: write_tables(path, omop_tables(people)),
    "fhir": lambda path, people: write_fhir(path, fhir_resources(people)),
    "plain sqlite": lambda path, people: in_sqlite(path.with_suffix(".db"), plain_tables(people)),
    "omop sqlite": lambda path, people: in_sqlite(path.with_suffix(".sqlite"), omop_tables(people)),
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return load_site(STUDY, SOURCES["plain"](tmp_path_factory.mktemp("plain"), PEOPLE))


def test_the_reference_has_each_patients_latest_bilirubin(reference):
    assert len(reference) == 45
    for at, person in enumerate(one for one in PEOPLE if one["id"] in reference.ids):
        index = np.datetime64(person["index"])
        recent = [one for one in person["tests"] if index - 90 <= np.datetime64(one[0]) <= index]
        _, value, sign = max(recent, default=("", np.nan, ""))
        expected = value * 17.104 / (2 if sign else 1)
        assert reference.values.bilirubin[at] == pytest.approx(expected, rel=1e-4, nan_ok=True)
    assert reference.values[["diabetes", "diuretic"]].sum().min() > 10


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_patients(tmp_path, reference, source):
    path = SOURCES[source](tmp_path / "site", PEOPLE)
    assert load_site(STUDY, path).fingerprint() == reference.fingerprint()
    if path.is_dir():
        packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "site")
        assert load_site(STUDY, tmp_path / packed).fingerprint() == reference.fingerprint()


def test_a_database_is_also_searched_by_icd_codes(tmp_path, reference):
    tables = omop_tables(PEOPLE)
    codes = plain_tables(PEOPLE)["diagnoses"].code.str.replace("K74.6", "Z00.0; k7460 G")
    tables["condition_occurrence"] = tables["condition_occurrence"].assign(
        condition_concept_id=0, condition_source_value=codes
    )
    assert (
        load_site(STUDY, in_sqlite(tmp_path / "a.db", tables)).fingerprint()
        == reference.fingerprint()
    )


def test_a_fhir_export_without_encounters_is_warned_of(tmp_path):
    write_fhir(tmp_path, (one for one in fhir_resources(PEOPLE) if one[0] != "Encounter"))
    assert any("no Encounter file" in warning for warning in check(STUDY, tmp_path).warnings)


@pytest.mark.slow
def test_every_source_gives_the_same_model(tmp_path):
    study, models = saved(tmp_path, tomli_w.dumps(DOCUMENT), name="study.toml"), []
    for run, sources in enumerate((["plain"] * 5, SOURCES)):
        (folder := tmp_path / f"sites{run}").mkdir()
        for seed, source in enumerate(sources):
            SOURCES[source](folder / f"site{seed}", cohort(80, seed))
        models.append(simulate(study, folder).bundle.model.fitted["logistic"].weights)
    assert np.abs(models[0]).max() > 0
    np.testing.assert_array_equal(*models)


@pytest.mark.slow
@pytest.mark.parametrize("schema", ["cdm", "plain"])
def test_postgresql_gives_the_same_patients(tmp_path, monkeypatch, reference, url, schema):
    monkeypatch.setenv(VARIABLE, postgresql.PASSWORD)
    patients = load_site(STUDY, connected(tmp_path, url, schema))
    assert patients.fingerprint() == reference.fingerprint()


@pytest.mark.slow
def test_a_steward_approves_a_database_and_its_password_is_kept_nowhere(tmp_path, monkeypatch, url):
    monkeypatch.setenv(VARIABLE, postgresql.PASSWORD)
    exports = {name: connected(tmp_path / "data" / name, url) for name in "abc"}
    with Live(tmp_path, exports) as folders:
        study = saved(tmp_path, tomli_w.dumps(DOCUMENT), name="study.toml")
        proposal = folders.propose(study, approvers=())
        screen = hepafed("site", "approve", folders.sites["a"].path, proposal, "--yes")
    assert "45 patients at 1 site: 0 problems" in " ".join(screen.split())
    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"s3cret" in content for content in [screen.encode(), *stored])


@pytest.mark.slow
@pytest.mark.parametrize("password", [None, "wrong-one"])
def test_a_refused_login_is_explained_without_the_password(
    tmp_path, monkeypatch, caplog, url, password
):
    monkeypatch.delenv(VARIABLE, raising=False)
    if password:
        monkeypatch.setenv(VARIABLE, password)
    caplog.set_level("DEBUG")
    text = "\n".join(check(STUDY, connected(tmp_path, url)).lines())
    assert ("authentication failed" if password else VARIABLE) in text
    assert "wrong-one" not in text + caplog.text


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_the_connection_cannot_write(tmp_path, monkeypatch, request, kind):
    monkeypatch.setenv(VARIABLE, postgresql.PASSWORD)
    path = in_sqlite(tmp_path / "site.db", plain_tables(PEOPLE))
    own = request.getfixturevalue("url") if kind == "postgresql" else f"sqlite:///{path}"
    with (
        pytest.raises(HepafedError, match=r"read-?only"),
        Database(own, tmp_path, VARIABLE)._connection() as connection,
    ):
        connection.execute(sql.text("CREATE TABLE scratch (x integer)"))


@pytest.mark.parametrize(
    "line",
    [
        'url = "postgresql://reader:hunter2@/omop"',
        'url = "postgresql:///omop?password=hunter2"',
        "url = postgresql://reader:hunter2@/omop",
        'url = "sqlite:///a.db"\npassword = "hunter2"',
    ],
)
def test_a_password_in_the_mapping_file_is_refused_and_not_repeated(tmp_path, line):
    with pytest.raises(HepafedError, match=r"mapping\.toml") as caught:
        load_site(STUDY, saved(tmp_path, f"[database]\n{line}", name="mapping.toml").parent)
    assert "hunter2" not in str(caught.value)


def test_only_the_cohorts_rows_leave_the_database(tmp_path, monkeypatch):
    tables, fetched, read = omop_tables(PEOPLE), set(), Database._read
    tables["measurement"].loc[::2, "measurement_concept_id"] = 3013682

    def watched(*arguments):
        table = read(*arguments)
        if not arguments[-1].distinct:
            for column in ("person_id", "measurement_concept_id"):
                fetched.update(*(table.columns[at].texts.to_pylist() for at in table.find(column)))
        return table

    monkeypatch.setattr(Database, "_read", watched)
    patients = load_site(STUDY, in_sqlite(tmp_path / "site.db", tables))
    assert fetched == {*patients.ids, "3024128"}


def test_a_flat_table_or_view_in_a_database(tmp_path):
    rows = [line.split(",") for line in CLEAN.replace("008", "0'8 %s").splitlines()]
    with sqlite3.connect(tmp_path / "site.db") as connection:
        connection.execute(f'CREATE TABLE "liver unit" ({", ".join(rows[0])})')
        connection.executemany('INSERT INTO "liver unit" VALUES (?, ?, ?, ?, ?, ?)', rows[1:])
    assert list(load_site(FLAT, tmp_path / "site.db").ids) == ["007", "0'8 %s", "010"]
    with connection:
        connection.execute("UPDATE \"liver unit\" SET id = '008' WHERE age = '45'")
        connection.execute('CREATE VIEW cohort AS SELECT * FROM "liver unit"')
    connection.close()
    mapping = 'name = "cohort"\n[database]\nurl = "sqlite:///../site.db"'
    assert_clean(load_site(FLAT, saved(tmp_path, mapping, name="site/mapping.toml").parent))


def test_ids_stay_text_in_a_query_and_another_spelling_is_reported(tmp_path, reference):
    tables = plain_tables(PEOPLE)
    for table in tables.values():
        table["id"] = "O'Neill %s :x \\ " + table["id"]
    patients = load_site(STUDY, in_sqlite(tmp_path / "a.db", tables))
    assert patients.values.equals(reference.values)
    tables["diagnoses"].loc[0, "id"] = tables["diagnoses"]["id"][0].upper()
    with pytest.raises(HepafedError, match="spells this id differently"):
        load_site(STUDY, in_sqlite(tmp_path / "b.db", tables))


def test_a_missing_database_is_not_created(tmp_path):
    folder = saved(tmp_path, 'database.url = "sqlite:///gone.db"', name="mapping.toml").parent
    with pytest.raises(HepafedError, match="unable to open"):
        Site.at(folder, STUDY.data).patients(())
    assert not (folder / "gone.db").exists()


@pytest.mark.parametrize(
    ("source", "index", "outcome"),
    [
        ("omop", "4064161", "200528"),
        ("omop sqlite", "4064161", None),
        ("fhir", "19943007", "389026000"),
    ],
)
def test_the_draft_for_an_export_passes_the_check(tmp_path, reference, source, index, outcome):
    people = [one | {"tests": [(*own[:2], "") for own in one["tests"]]} for one in PEOPLE]
    path = SOURCES[source](tmp_path / "site", people)
    study = load_study(saved(tmp_path, draft_study(path, outcome, index=index), name="study.toml"))
    found = check(study, path)
    assert not found.problems
    (patients,) = found.sites.values()
    assert list(patients.ids) == list(reference.ids)
    assert any(
        patients.values[name].equals(reference.values.diabetes) for name in study.records.conditions
    )
    assert [study.variables[name].unit for name in study.records.measurements] == ["mg/dL"]
