import asyncio
import os
import stat

import pytest
from starlette.requests import Request

from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.web import read_body


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_replaced_under_another_name(tmp_path, link):
    (data := tmp_path / "data.csv").write_text("rows")
    link(data, tmp_path / "alias.csv")
    for target in (tmp_path / "alias.csv", tmp_path):
        with pytest.raises(HepafedError, match="one of the inputs"):
            files.claim([target], overwrite=True, inputs=[data])


def test_a_draft_that_fails_leaves_the_folder_as_it_was(tmp_path):
    files.write(old := tmp_path / "report", "old")
    with pytest.raises(ZeroDivisionError), files.drafted(tmp_path, outdated=[old]) as draft:
        (draft / "report").write_text("new")
        raise ZeroDivisionError
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {old: "old"}
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


@pytest.mark.parametrize(("chunks", "body"), [(2, b"abcdabcd"), (10**9, None)])
def test_a_body_of_unstated_length_is_read_only_up_to_the_limit(chunks, body):
    left = iter(range(chunks - 1, -1, -1))

    async def receive():
        return {"type": "http.request", "body": b"abcd", "more_body": next(left) > 0}

    assert asyncio.run(read_body(Request({"type": "http", "headers": []}, receive), 8)) == body
