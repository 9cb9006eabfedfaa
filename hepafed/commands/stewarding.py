"""The data steward's commands."""

import shutil
import textwrap
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepafed.commands import options
from hepafed.commands.foreground import AsJson, Port, foreground, serve_console, show
from hepafed.commands.preparing import AllRows, check_data
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.actor import actor

if TYPE_CHECKING:
    from hepafed_client.daemon.folder import SiteFolder
    from hepafed_shared.protocol.consortium.documents import Invitation

app = typer.Typer(help="Take part in studies as a hospital.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides, for the audit log.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="In UTC. It counts too.")]
ProposalName = Annotated[
    str | None,
    typer.Argument(
        help="The proposal's file, or the start of its fingerprint, if there are several."
    ),
]


@app.command()
def init(
    folder: Folder,
    name: Annotated[str, typer.Option(help="The site's name, as studies and reports have it.")],
    data: Annotated[Path, typer.Option(help="The site's export: a file, or a folder of tables.")],
    invitation: Annotated[Path, typer.Option(help="The coordinator's invitation.json.")],
    mapping: Annotated[Path | None, typer.Option(help="A mapping file kept elsewhere.")] = None,
    device: options.Device = "auto",
    lifetime_epsilon: Annotated[
        float | None, typer.Option(help="The most that all studies together may spend.")
    ] = None,
    require_dp: Annotated[
        bool, typer.Option("--require-dp", help="Refuse studies without differential privacy.")
    ] = False,
    require_per_site_noise: Annotated[
        bool, typer.Option("--require-per-site-noise", help="Refuse noise shared between sites.")
    ] = False,
    min_colluders: Annotated[
        int, typer.Option(help="How many colluding sites masks and noise must withstand.")
    ] = 0,
    min_cell: Annotated[
        int, typer.Option(help="The smallest count to publish, where a study's is smaller.")
    ] = 5,
    never_left_out: Annotated[
        bool, typer.Option("--never-left-out", help="Let no exact sum go on without this site.")
    ] = False,
) -> None:
    """Make a site's folder, with its keys and the identity to send to the lead."""
    from hepafed_client.daemon.folder import SiteFolder
    from hepafed_client.daemon.settings import Settings
    from hepafed_shared.protocol.consortium.documents import Invitation
    from hepafed_shared.study.file import validated

    given = {
        "name": name.strip(),
        "data": data.absolute(),
        "mapping": mapping and mapping.absolute(),
        "device": device,
        "policy": {
            "lifetime_epsilon": lifetime_epsilon,
            "require_dp": require_dp,
            "require_per_site_noise": require_per_site_noise,
            "min_colluders": min_colluders,
            "min_cell": min_cell,
            "never_left_out": never_left_out,
        },
    }
    invited = Invitation.read(invitation)
    site = SiteFolder.create(folder, validated(Settings, given, "The options"), invited)
    _trusting(invited)
    _introduce(site)


@app.command()
def approve(
    folder: Folder,
    proposal: ProposalName = None,
    fingerprint: Annotated[
        str | None, typer.Option(help="The whole fingerprint, as another steward has it.")
    ] = None,
    by: By = "",
    yes: Yes = False,
) -> None:
    """Show what a study would have leave this site, and approve it."""
    reached = _synced(site := _opened(folder))
    with site.ledger() as book:
        proposed = site.inbox.proposal(book, proposal)

    from hepafed_client.daemon import approval

    if fingerprint is not None:
        approval.require_fingerprint(proposed, fingerprint)
    if settled := approval.settled(site, proposed):
        return typer.echo(settled)
    review = approval.review(site, proposed)
    width = max(76, min(shutil.get_terminal_size().columns, 100))
    for section in review.sections:
        typer.secho(section.title, bold=True)
        for text in section.paragraphs:
            hang = "    " if text.startswith("- ") else "  "
            typer.echo(textwrap.TextWrapper(width, "  ", hang, break_on_hyphens=False).fill(text))
        typer.echo()
    if not (yes or typer.confirm("Are the other sites' keys confirmed, and do you approve?")):
        raise HepafedError("Not approved.")
    approval.approve(site, review, by=actor(by), confirmed=fingerprint is not None or not yes)
    if reached:
        _synced(site)
    return typer.echo(
        f"Approved. To withdraw: hepafed site revoke {folder} {proposed.fingerprint[:8]}"
    )


@app.command()
def decline(
    folder: Folder,
    proposal: ProposalName = None,
    reason: Annotated[str, typer.Option(help="For the lead. Quote no patient's values.")] = "",
    by: By = "",
) -> None:
    """Turn down a proposal that is waiting."""
    from hepafed_client.daemon import books

    reached = _synced(site := _opened(folder))
    typer.echo(f"Declined {books.decline(site, proposal, reason, by=actor(by))}.")
    if reached:
        _synced(site)


@app.command()
def start(folder: Folder) -> None:
    """Answer approved queries, in the foreground. It opens no port."""
    with foreground():
        site = _opened(folder)

        from hepafed_client.daemon.service import serve

        serve(site)


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show whether the coordinator can be reached, what waits for you, and how far a study is."""
    from hepafed_client.daemon.status import site_status

    show(site_status(_opened(folder)), as_json)


@app.command()
def console(folder: Folder, port: Port = 0) -> None:
    """Do all of the steward's work in a browser. It prints a link that holds a secret."""
    site = _opened(folder)

    from hepafed.console.site.console import site_console

    serve_console(site_console(site), port)


@app.command()
def check(folder: Folder, proposal: ProposalName = None, all_rows: AllRows = False) -> None:
    """List every problem that the site's data has with a proposal's study."""
    _synced(site := _opened(folder))
    with site.ledger() as book:
        study, settings = site.inbox.proposal(book, proposal).study, site.settings()
    check_data(study, settings.data, settings.mapping, all_rows=all_rows)


@app.command()
def mapping(
    folder: Folder, file: Annotated[Path, typer.Argument(help="The new mapping file.")], by: By = ""
) -> None:
    """Make a copy of this file the site's mapping, and log that."""
    from hepafed.drafting.mapping import mapping_text
    from hepafed_client.daemon.changes import save_mapping

    site = _opened(folder)
    text = mapping_text(site.settings().data, file.resolve(strict=True))
    typer.echo(f"Saved {save_mapping(site, text, by=actor(by))}.")


@app.command()
def policy(
    folder: Folder,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="An empty value removes it. Repeatable."),
    ] = None,
    by: By = "",
) -> None:
    """Show or change what the site demands of every study."""
    from hepafed_client.daemon.changes import change_policy
    from hepafed_shared.study.file import toml_value

    site, pairs = _opened(folder), (own.partition("=") for own in settings or ())
    changes = {key.strip().removeprefix("policy."): value for key, _, value in pairs}
    if changes and change_policy(site, changes, by=actor(by)):
        _introduce(site)
    for key, value in site.settings().policy:
        typer.echo(f"{key} is not set" if value is None else f"{key} = {toml_value(value)}")


@app.command()
def ledger(folder: Folder) -> None:
    """Show what each study has spent, and the total."""
    from hepafed_client.daemon.budget import budget

    site = _opened(folder)
    with site.ledger() as book:
        typer.echo("\n".join(budget(book, site.settings().policy).lines()))


@app.command()
def audit(
    folder: Folder,
    as_json: Annotated[
        bool, typer.Option("--json", help="One entry a line, in full, with its hash.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="For a spreadsheet.")] = False,
    event: Annotated[str, typer.Option(help="Only these, such as approved or released.")] = "",
    proposal: Annotated[str, typer.Option(help="The start of a fingerprint.")] = "",
    text: Annotated[str, typer.Option(help="Only entries that hold this text.")] = "",
    since: Day = None,
    until: Day = None,
) -> None:
    """List every approval, release and refusal, and check that the log is unaltered."""
    from hepafed_client.daemon import auditing
    from hepafed_client.site.audit import Filter

    days = (f"{day:%Y-%m-%d}" if day else "" for day in (since, until))
    wanted = Filter(event, proposal, text, *days)
    with _opened(folder).ledger() as book:
        verdict, entries = auditing.verified(book), auditing.every(book, wanted)
        write = auditing.audit_json if as_json else auditing.audit_csv if as_csv else None
        for piece in write(entries) if write else map(auditing.audit_line, entries):
            typer.echo(piece, nl=not write)
    typer.echo(verdict, err=bool(write))


@app.command()
def revoke(
    folder: Folder,
    proposal: ProposalName = None,
    everything: Annotated[bool, typer.Option("--all", help="Every approval.")] = False,
    by: By = "",
) -> None:
    """Withdraw an approval at once, and delete its snapshot of the data."""
    from hepafed_client.daemon import books
    from hepafed_shared.protocol.consortium.documents import printable

    for own in books.revoke(_opened(folder), proposal, by=actor(by), everything=everything):
        title = f"{own.fingerprint[:8]} {printable(own.study)}"
        typer.echo(
            f"Revoked {title}." if own.state == "approved" else f"{title} has ended already."
        )


@app.command()
def identity(folder: Folder) -> None:
    """Write identity.json again, after a change of name, min_cell or never_left_out."""
    _introduce(_opened(folder))


@app.command()
def trust(
    folder: Folder, invitation: Annotated[Path, typer.Argument(help="The new invitation.json.")]
) -> None:
    """Load a new invitation, after the coordinator has moved or replaced its keys."""
    from hepafed_client.daemon import changes
    from hepafed_shared.protocol.consortium.documents import Invitation

    changes.trust(_opened(folder), invited := Invitation.read(invitation), by=actor())
    _trusting(invited)
    typer.echo("The approvals that stand now hold for this coordinator.")


@app.command()
def rekey(folder: Folder, yes: Yes = False) -> None:
    """Replace the site's keys. Every approval ends; the ledger and the audit log stay."""
    site = _opened(folder)
    if not yes:
        typer.confirm("No study that is under way can then be finished. Go on?", abort=True)
    site.rekey(actor())
    _introduce(site)
    typer.echo("The lead enrols it with --replace.")


def _opened(folder: Path) -> "SiteFolder":
    from hepafed_client.daemon.folder import SiteFolder

    return SiteFolder(folder.absolute())


def _synced(site: "SiteFolder") -> bool:
    """Whether the coordinator could be reached. If not, the daemon catches up later."""
    from hepafed_client.daemon.connection import LinkError
    from hepafed_client.daemon.sync import connect, sync

    with connect(site) as connection, suppress(LinkError):
        sync(site, connection)
        return True
    return False


def _trusting(invitation: "Invitation") -> None:
    typer.echo(f"This site connects to {invitation.address}, and nowhere else.")
    typer.echo(f"Confirm the invitation's fingerprint with the lead: {invitation.fingerprint}.")


def _introduce(site: "SiteFolder") -> None:
    fingerprint = site.publish_identity().fingerprint
    typer.echo(f"Send {site.identity_file} to the lead. It holds no secret.")
    typer.echo(f"Its fingerprint is {fingerprint}.")
