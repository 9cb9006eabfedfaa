"""`hepafed simulate` for a draft, in a process of its own, one at a time."""

import atexit
import multiprocessing
import shutil
import signal
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal

from pydantic import Field

from hepafed.console.lead.drafts import Draft
from hepafed_server.transport.federation import Progress
from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import FAILURES, HepafedError, explained


class Rehearsal(Frozen):
    digest: str
    """Of the draft, when it began."""
    data: Path | None
    """None for made-up patients."""
    state: Literal["running", "finished", "stopped", "interrupted"] = "running"
    stage: str = "reading the patients"
    exchanges: int = 0
    expected: int = 0
    losses: dict[str, dict[int, float]] = Field({})
    outcome: str = ""
    """The headline, or why it stopped."""


class Rehearsals:
    def __init__(self) -> None:
        self._active: tuple[Draft, BaseProcess] | None = None

    def of(self, draft: Draft) -> Rehearsal | None:
        running = self._running() == draft
        try:
            found = Rehearsal.model_validate_json(_state_file(draft).read_bytes())
        except (FileNotFoundError, ValueError):  # Another release's is no loss.
            return None
        cut_off = found.state == "running" and not running
        return found.model_copy(update={"state": "interrupted"}) if cut_off else found

    def start(self, draft: Draft, data: Path | None) -> None:
        other = self._running()  # Its process may be just ending.
        if other and (found := self.of(other)) and found.state == "running":
            if other == draft:
                return
            raise HepafedError(f"{other.name} is being rehearsed. Wait for it, or stop it.")
        draft.load()
        if data and not data.exists():
            raise HepafedError(f"There is no {data} on the machine that runs this console.")
        self.forget(draft)
        first = Rehearsal(digest=draft.digest, data=data)
        files.write(_state_file(draft), first.model_dump_json())
        draft.coordinator.audit.add("rehearsed", f"{draft.file} on {data or 'made-up patients'}")
        process = multiprocessing.get_context("spawn").Process(target=_work, args=[draft, first])
        process.start()
        atexit.register(process.terminate)
        self._active = draft, process

    def stop(self, draft: Draft) -> None:
        if self._active and self._running() == draft:
            self._active[1].terminate()
            self._active[1].join()
            draft.coordinator.audit.add("stopped", f"the rehearsal of {draft.file}")

    def forget(self, draft: Draft) -> None:
        self.stop(draft)
        with suppress(FileNotFoundError):
            shutil.rmtree(_home(draft))

    def _running(self) -> Draft | None:
        return self._active[0] if self._active and self._active[1].is_alive() else None


def results_of(draft: Draft) -> Path:
    return _home(draft) / "results"


def _home(draft: Draft) -> Path:
    return draft.coordinator.private / "rehearsals" / draft.name


def _state_file(draft: Draft) -> Path:
    return _home(draft) / "state.json"


def _work(draft: Draft, state: Rehearsal) -> None:
    from hepafed_server.headline import headline
    from hepafed_simulation.invented import invent
    from hepafed_simulation.simulate import simulate

    def keep(**changes: object) -> None:
        nonlocal state
        state = state.model_copy(update=changes)
        files.write(_state_file(draft), state.model_dump_json())

    def on_progress(at: Progress) -> None:
        losses = at.losses or state.losses
        keep(stage=at.stage, exchanges=at.exchanges, expected=at.expected, losses=losses)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its workers end with it.
    out, data = results_of(draft), state.data or _home(draft) / "sites"
    try:
        if not state.data:
            invent(draft.load()[0], data)
        settings = [] if state.data else ["synthetic=true"]
        completed = simulate(
            draft.file, data, out, model=draft.model, settings=settings, on_progress=on_progress
        )
        keep(state="finished", outcome=headline(completed, out).rpartition("\n")[0])
    except FAILURES as error:
        keep(state="stopped", outcome=explained(error))
    except KeyboardInterrupt:
        keep(state="interrupted")
