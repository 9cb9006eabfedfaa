"""The data's problems with a study, and the editor of the mapping file."""

import hashlib

from hepafed.console.app import Done, Page, Visit
from hepafed.console.site.proposal import received
from hepafed.drafting.mapping import Choice, Trial, mapping_text, try_mapping, with_choices
from hepafed_client.daemon import changes
from hepafed_client.daemon.folder import SiteFolder
from hepafed_shared.errors import FAILURES, explained
from hepafed_shared.study.schema import Study


def show(folder: SiteFolder, visit: Visit) -> Page:
    return _page(folder, visit, _saved(folder))


def check(folder: SiteFolder, visit: Visit) -> Page:
    return _page(folder, visit, _edited(folder, visit))


def save(folder: SiteFolder, visit: Visit) -> Page | Done:
    text, saved = _edited(folder, visit), _saved(folder)
    if text == saved:
        return Done("The mapping file holds all of this already.")
    if visit["opened"] != _digest(saved):
        refusal = (
            "Not saved: the mapping file has changed since you opened it. Saving again replaces "
            "it with what you see here."
        )
        return _page(folder, visit, text, refusal)
    try:
        return Done(f"Saved {changes.save_mapping(folder, text, by=visit.by)}.")
    except FAILURES as error:
        return _page(folder, visit, text, explained(error))


def _page(folder: SiteFolder, visit: Visit, text: str, refusal: str = "") -> Page:
    proposal, saved = received(folder, visit), _saved(folder)
    values = {
        "proposal": proposal,
        "trial": _tried(folder, proposal.study, text),
        "text": text,
        "unsaved": text != saved,
        "opened": _digest(saved) if refusal else visit["opened"] or _digest(saved),
        "refusal": refusal,
        "data": folder.settings().data,
        "file": changes.mapping_file(folder),
    }
    return Page("site/data.html", values)


def _edited(folder: SiteFolder, visit: Visit) -> str:
    """The file as it was typed, with the form's choices."""
    text, fields = visit.text("text"), visit.fields
    columns = _tried(folder, received(folder, visit).study, text).columns
    choices = {
        column.name: Choice(
            fields[f"source-{at}"],
            fields.get(f"unit-{at}", column.choice.unit),
            dict(zip(fields.getlist(f"spelt-{at}"), fields.getlist(f"level-{at}"), strict=False)),
        )
        for at, column in enumerate(columns)
        if f"source-{at}" in fields
    }
    return with_choices(text, columns, choices) if choices else text


def _tried(folder: SiteFolder, study: Study, text: str) -> Trial:
    return try_mapping(study, folder.settings().data, text, changes.mapping_file(folder))


def _saved(folder: SiteFolder) -> str:
    settings = folder.settings()
    return mapping_text(settings.data, settings.mapping)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
