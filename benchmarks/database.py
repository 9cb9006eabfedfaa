"""Loads a cohort of 30,000 from an OMOP instance of a million people, in a PostgreSQL of its own.

    python -m benchmarks.database [PEOPLE]

The study is the decompensation preset with one laboratory value. The cohort is found by its
diagnosis, so the whole table of conditions is searched.
"""

import os
import resource
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
import sqlalchemy as sql

from hepafed_shared.data.loading import load_site
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.decompensation.writing import preset_text
from tests.support import postgresql

# Three in a hundred have cirrhosis, and five times as many records as the rest.
EACH = "FROM person, generate_series(1, CASE WHEN person_id % 100 < 3 THEN 5 ELSE 1 END * {}) n"
DAY = "date '2012-01-01' + (random() * 2500)::int"
CODE = "(ARRAY['E11.9', 'I10', 'B18.2', 'R18', 'J06.9', 'M54.' || n % 10])[1 + (random() * 5)::int]"
DRUG = "(ARRAY['furosemide', 'metformin', 'drug ' || person_id % 5000])[1 + (random() * 2)::int]"
TABLES = {
    "person": "SELECT n person_id, 8507 + 25 * (n % 2) gender_concept_id, "
    "1930 + n % 60 year_of_birth FROM generate_series(1, {people}) n",
    "observation_period": "SELECT person_id, date '2005-01-01' observation_period_start_date, "
    "date '2020-01-01' observation_period_end_date FROM person",
    "death": "SELECT person_id, date '2020-01-01' death_date FROM person WHERE person_id % 7 = 0",
    "condition_occurrence": f"SELECT person_id, {DAY} condition_start_date, {CODE} "
    f"condition_source_value {EACH.format(8)} UNION ALL "
    "SELECT person_id, date '2015-01-01', 'K74.6' FROM person WHERE person_id % 100 < 3",
    "drug_exposure": f"SELECT person_id, {DAY} drug_exposure_start_date, 30 days_supply, {DRUG} "
    f"drug_source_value {EACH.format(4)}",
    "measurement": f"SELECT person_id, {DAY} measurement_date, 3024128 + n % 4 "
    "measurement_concept_id, round(0.2 + 9 * random()::numeric, 1) value_as_number, "
    f"8840 unit_concept_id {EACH.format(8)}",
}


def load(folder: Path) -> str:
    document = tomllib.loads(preset_text())
    document["variables"]["bilirubin"] = {"type": "number", "range": [1, 900], "unit": "umol/L"}
    document["records"]["measurements"] = {"bilirubin": {"concepts": [3024128], "window": 365}}
    began, used = time.monotonic(), time.process_time()
    patients = load_site(Study.model_validate(document), folder)
    return (
        f"{len(patients):,} patients, {patients.values.bilirubin.count():,} with a bilirubin: "
        f"{time.monotonic() - began:.1f} s, {time.process_time() - used:.1f} s of CPU, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB at most"
    )


if __name__ == "__main__":
    people = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    os.environ["HEPAFED_DATABASE_PASSWORD"] = postgresql.PASSWORD
    with postgresql.server() as url, tempfile.TemporaryDirectory() as folder:
        own = sql.make_url(url).set("postgresql+psycopg", password=postgresql.PASSWORD)
        with sql.create_engine(own, poolclass=sql.NullPool).begin() as connection:
            for name, query in TABLES.items():
                create = f"CREATE UNLOGGED TABLE {name} AS {query.format(people=people)}"
                print(f"{name}: {connection.execute(sql.text(create)).rowcount:,} rows")
                connection.execute(sql.text(f"CREATE INDEX ON {name} (person_id); ANALYZE {name}"))
        pid = Path(str(own.query["host"]), "data", "postmaster.pid").read_text().split()[0]
        Path(folder, "mapping.toml").write_text(f'database.url = "{url}"')
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fresh.submit(int).result()
            before = sum(psutil.Process(int(pid)).cpu_times()[2:4])
            print(fresh.submit(load, Path(folder)).result())
        print(f"The server: {sum(psutil.Process(int(pid)).cpu_times()[2:4]) - before:.1f} s of CPU")
