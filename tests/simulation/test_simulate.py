import stat
from pathlib import Path

import pytest

import hepafed
from hepafed import HepafedError
from hepafed_server import output
from hepafed_simulation.run_folder import UNFINISHED, claimed
from tests.support.simulation import QUICK, published, run_python, saved, table, weights


@pytest.fixture
def files(tmp_path):
    return saved(tmp_path)


@pytest.fixture
def no_drawing(monkeypatch):
    """Most of a small run's time goes to the figures."""
    monkeypatch.setattr(output, "write_report", lambda *given: (given[-1] / "report.html").touch())


def interrupt(files, out, at=5, **options):
    def stop(progress):
        if progress.exchanges == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hepafed.simulate(*files, out, on_progress=stop, **options)


@pytest.mark.slow
def test_a_killed_private_run_resumes_to_the_same_bits(files, tmp_path, monkeypatch, no_drawing):
    from hepafed_client.site.site import Site

    out, settings = tmp_path / "run", ["privacy.epsilon=8"]
    code = """if True:
        import os, sys, hepafed
        kill = lambda at: at.exchanges == 5 and os.kill(os.getpid(), 9)
        hepafed.simulate(*sys.argv[1:4], settings=sys.argv[4:], on_progress=kill)"""
    assert run_python(code, *files, out, *settings).returncode == -9
    (journal,) = (out / UNFINISHED).glob("*.journal")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (journal.parent, journal)] == [0o700, 0o600]

    asked, reply = [], Site.reply
    monkeypatch.setattr(Site, "reply", lambda *given: asked.append(1) or reply(*given))
    hepafed.simulate(*files, out, settings=settings)
    resumed = len(asked)
    hepafed.simulate(*files, tmp_path / "whole", settings=settings)
    assert published(out) == published(tmp_path / "whole")
    assert len(asked) - 2 * resumed >= 5 * 3
    assert not list(out.glob(".*"))


def test_a_journal_serves_only_its_own_study_and_data(files, tmp_path, no_drawing):
    out = tmp_path / "run"
    interrupt(files, out, settings=QUICK)
    with pytest.raises(HepafedError, match="interrupted run of another study"):
        hepafed.simulate(*files, out, settings=[*QUICK, "seed=2"])
    other = table(seed=1)
    with pytest.raises(HepafedError, match="interrupted run of another study"):
        hepafed.simulate(files[0], other, out, settings=QUICK)
    replaced = hepafed.simulate(files[0], other, out, settings=QUICK, overwrite=True)
    assert weights(replaced) == weights(hepafed.simulate(files[0], other, settings=QUICK))


def test_results_are_replaced_only_when_asked_and_only_by_a_finished_run(
    files, tmp_path, no_drawing
):
    out, changed = tmp_path / "run", [*QUICK, "seed=2"]
    hepafed.simulate(*files, out, settings=QUICK)
    first = published(out)
    interrupt(files, out, settings=changed, overwrite=True)
    with pytest.raises(HepafedError, match="--overwrite"):
        hepafed.simulate(*files, out, settings=changed)
    assert published(out) == first
    hepafed.simulate(*files, out, settings=changed, overwrite=True)
    assert published(out) != first


def test_overwriting_never_deletes_the_data(files, tmp_path):
    data = tmp_path / "run" / "tables" / "patients.csv"
    data.parent.mkdir(parents=True)
    table().to_csv(data, index=False)
    before = data.read_bytes()
    with pytest.raises(HepafedError, match=r"one of the inputs, .*patients\.csv"):
        hepafed.simulate(files[0], data, tmp_path / "run", settings=QUICK, overwrite=True)
    assert data.read_bytes() == before


def test_a_run_cut_off_while_publishing_finishes(files, tmp_path, monkeypatch, no_drawing):
    out = tmp_path / "run"

    def cut_off(draft, target, replace=Path.replace):
        if target.name == "results.json":
            (out / ".results.json.draft-left").mkdir()
            raise KeyboardInterrupt
        replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", cut_off)
        interrupt(files, out, at=None, settings=QUICK)
    assert (out / "model" / "model.json").exists()
    hepafed.simulate(*files, out, settings=QUICK)
    assert (out / "results.json").exists()
    assert not list(out.glob(".*"))


def test_a_failed_run_does_not_block_its_remedy(files, tmp_path, no_drawing):
    with pytest.raises(HepafedError, match="cannot be learnt"):
        hepafed.simulate(files[0], table().assign(died=0), tmp_path / "run", settings=QUICK)
    assert hepafed.simulate(*files, tmp_path / "run", settings=QUICK).results["format"] == 1


def test_a_second_run_into_the_folder_is_refused(files, tmp_path):
    with claimed(tmp_path / "run", overwrite=False):
        for _ in range(2):  # A refusal must leave the lock in place.
            with pytest.raises(HepafedError, match="Another run"):
                hepafed.simulate(*files, tmp_path / "run", overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": ["training.round=3"]}, "Did you mean 'rounds'"),
        ({"settings": ["variables.age.range=[0, 50]"]}, r"small\.csv.*age"),
        ({"settings": ["validation.held_out=['x']"]}, "no site 'x'"),
        ({"device": "tpu"}, "no device 'tpu'"),
        ({"engine": "flwr"}, "Did you mean 'flower'"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(files, tmp_path, options, message):
    with pytest.raises(HepafedError, match=f"(?s){message}"):
        hepafed.simulate(*files, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_frames_in_any_order_give_the_model_that_the_file_gives(files):
    shuffled = table().sample(frac=1, random_state=0)
    by_site = dict(reversed(list(shuffled.groupby("site"))))
    first, *others = (
        weights(hepafed.simulate(files[0], data, settings=QUICK))
        for data in (files[1], shuffled, by_site)
    )
    assert others == [first, first]
    with pytest.raises(HepafedError, match="needs its site"):
        hepafed.simulate(files[0], shuffled.assign(site=shuffled.site.replace("a", None)))


@pytest.mark.slow
def test_a_study_without_a_network_is_run_and_used_without_torch(files, tmp_path):
    code = """
import sys, hepafed
hepafed.simulate(*sys.argv[1:], settings=["model={ kind = 'spline' }", "privacy.epsilon=3"])
print(len(hepafed.load_model(sys.argv[3]).predict(sys.argv[2])), "torch" in sys.modules)
"""
    assert run_python(code, *files, tmp_path / "run").stdout.split() == ["390", "False"]


@pytest.mark.slow
def test_importing_the_package_is_light():
    code = "import sys, hepafed.cli; print({'torch', 'flwr', 'pandas'} & set(sys.modules))"
    assert run_python(code).stdout.strip() == "set()"
    assert all(callable(getattr(hepafed, name)) for name in hepafed.__all__)
