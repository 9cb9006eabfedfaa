"""From a preset or a file to a proposal: edit, rehearse, propose."""

from pathlib import Path
from urllib.parse import quote

from starlette.responses import Response

from hepafed.console.app import Done, Page, Visit, download
from hepafed.console.charts import training_chart
from hepafed.console.lead.drafts import Draft, as_text, presets
from hepafed.console.lead.rehearsals import Rehearsals, results_of
from hepafed.console.lead.results import published_file
from hepafed.drafting.keys import Key, beside, keys_of, with_values
from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared.errors import FAILURES, HepafedError, explained
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import resolved
from hepafed_shared.study.schema import Study

_MAIN = {
    ("name",): ("Name", "As the stewards and the report will have it."),
    ("population",): ("Who the patients are", "In one sentence."),
    ("model", "kind"): ("Model", "With none, the study only counts and describes its patients."),
    ("validation", "held_out"): (
        "Sites that only validate",
        'Their enrolled names, such as ["Leeds", "Padua"].',
    ),
    ("privacy", "epsilon"): (
        "Differential privacy, ε",
        "Empty leaves it off. Some sites require it. 3 is a usual choice.",
    ),
    ("synthetic",): ("The patients are made up", "Every output then says so."),
}


def show_new(coordinator: Coordinator, visit: Visit) -> Page:
    titles = {name: text.partition("\n")[0].lstrip("# ") for name, text in presets().items()}
    return Page("lead/new.html", {"presets": titles})


def create(coordinator: Coordinator, visit: Visit) -> Done:
    if visit.uploads:
        file, content = visit.uploads[0]
        name, text = Path(file).stem, as_text(content, file)
    elif visit["preset"] in presets():
        name, text = visit["preset"], presets()[visit["preset"]]
    else:
        raise HepafedError("Choose a preset or a study file.")
    draft = Draft.create(coordinator, name, text)
    return Done(f"The study file is {draft.file}.", _address(draft))


def show(coordinator: Coordinator, visit: Visit) -> Page:
    draft = _draft(coordinator, visit)
    keys, (_, error) = keys_of(draft.text), _checked(draft)
    if keys is None:
        return show_text(coordinator, visit)
    given = {key.path: key for key in keys}
    main = [given.get(path, Key(path)) for path in _MAIN]
    sections: dict[tuple[str, ...], list[Key]] = {}
    for key in (key for key in keys if key.path not in _MAIN):
        sections.setdefault(key.path[:-1], []).append(key)
    values = {
        "draft": draft,
        "error": error,
        "errors": beside(error, [*main, *keys]) if error else {},
        "main": [(key, *_MAIN[key.path]) for key in main],
        "sections": sections,
        "choices": {
            ("model", "kind"): list(extensions.installed(extensions.MODELS)),
            ("synthetic",): ["true", "false"],
        },
        "models": {own.model: own for _, own in coordinator.runs() if own.model and own.ended},
    }
    return Page("lead/edit.html", values)


def save(coordinator: Coordinator, visit: Visit) -> Done:
    """Only what was changed on the page, so that another window's changes stay."""
    draft = _draft(coordinator, visit)
    shown = {name[4:]: visit.text(name) for name in visit.fields if name.startswith("was:")}
    values = {key: new for key in shown if (new := visit.text(f"key:{key}")) != shown[key]}
    values |= {visit["new-key"]: visit.text("new-value")} if visit["new-key"] else {}
    model = _path(visit["model"]) if visit["model"] != visit["was-model"] else draft.model
    draft.save(with_values(draft.text, values), model)
    step = "/rehearsal" if visit["then"] and not _checked(draft)[1] else ""
    return Done("Saved.", _address(draft) + step)


def show_text(coordinator: Coordinator, visit: Visit) -> Page:
    draft = _draft(coordinator, visit)
    return Page("lead/text.html", {"draft": draft, "error": _checked(draft)[1]})


def save_text(coordinator: Coordinator, visit: Visit) -> Done:
    draft = _draft(coordinator, visit)
    if visit["opened"] != draft.digest and visit.text("text") != draft.text:
        raise HepafedError(
            "Not saved: the study has changed since you opened it. Saving again replaces it with "
            "what you see here."
        )
    draft.save(visit.text("text"), draft.model)
    return Done("Saved.", _address(draft))


def study_file(coordinator: Coordinator, visit: Visit) -> Response:
    draft = _draft(coordinator, visit)
    return download(draft.file.name, [draft.text])


def delete(coordinator: Coordinator, rehearsals: Rehearsals, visit: Visit) -> Done:
    rehearsals.forget(draft := _draft(coordinator, visit))
    draft.delete()
    return Done(f"Deleted the draft {draft.name}.", "/")


def show_rehearsal(coordinator: Coordinator, rehearsals: Rehearsals, visit: Visit) -> Page:
    found = rehearsals.of(draft := _draft(coordinator, visit))
    chart = training_chart(found.losses) if found and found.losses else ""
    values = {"draft": draft, "error": _checked(draft)[1], "rehearsal": found, "chart": chart}
    return Page("lead/rehearsal.html", values)


def rehearse(coordinator: Coordinator, rehearsals: Rehearsals, visit: Visit) -> Done:
    rehearsals.start(_draft(coordinator, visit), _path(visit["data"]))
    return Done("")


def stop_rehearsal(coordinator: Coordinator, rehearsals: Rehearsals, visit: Visit) -> Done:
    rehearsals.stop(_draft(coordinator, visit))
    return Done("")


def rehearsed_file(coordinator: Coordinator, visit: Visit) -> Response:
    return published_file(results_of(_draft(coordinator, visit)), visit.path["file"])


def show_proposal(coordinator: Coordinator, visit: Visit) -> Page:
    study, error = _checked(draft := _draft(coordinator, visit))
    values = {"draft": draft, "study": study, "error": error, "sites": coordinator.enrolled()}
    return Page("lead/propose.html", values | {"known": len(coordinator.runs())})


def propose(coordinator: Coordinator, visit: Visit) -> Done:
    draft = _draft(coordinator, visit)
    if visit.number("known") != len(coordinator.runs()):
        raise HepafedError(
            "A study was proposed since this page was shown, so this one was not. If that was "
            "another study, propose again."
        )
    if visit["opened"] != draft.digest:
        raise HepafedError("The study has changed since this page was shown. Look at it again.")
    names = visit.fields.getlist("site")
    study, model = draft.load()
    proposal = coordinator.propose(study, names, model)
    message = "Proposed. Each site receives it when it next connects."
    return Done(message, f"/studies/{proposal.fingerprint}")


def _draft(coordinator: Coordinator, visit: Visit) -> Draft:
    return Draft.named(coordinator, visit.path["name"])


def _address(draft: Draft) -> str:
    return f"/drafts/{quote(draft.name)}"


def _path(typed: str) -> Path | None:
    """As it is typed, or pasted with the quotes that a file manager adds."""
    return Path(typed.strip("\"'").replace("\0", "")).expanduser().absolute() if typed else None


def _checked(draft: Draft) -> tuple[Study | None, str]:
    """The study, or what is wrong with it."""
    try:
        return resolved(draft.load()[0]), ""
    except FAILURES as error:
        return None, explained(error).removeprefix(f"{draft.file}: ")
