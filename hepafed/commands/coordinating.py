"""The study lead's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepafed.commands import options
from hepafed.commands.foreground import AsJson, Port, foreground, serve_console, show
from hepafed_shared import files
from hepafed_shared.errors import HepafedError

if TYPE_CHECKING:
    from hepafed_server.coordinator.certificates import Issued
    from hepafed_server.coordinator.folder import Coordinator

app = typer.Typer(help="Lead a study across real sites.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The coordinator's folder.")]
_ADDRESS = typer.Option(metavar="HOST:PORT", help="What the sites connect to.")
Certificate = Annotated[
    Path | None, typer.Option(help="Your institution's certificate, followed by its chain (PEM).")
]
Key = Annotated[Path | None, typer.Option(help="That certificate's private key (PEM).")]
Authority = Annotated[
    Path | None, typer.Option(help="Its issuer (PEM), where that is not a public authority.")
]
_PROPOSAL = typer.Argument(metavar="PROPOSAL", help="Its file, or the start of its fingerprint.")
ProposalName = Annotated[str, _PROPOSAL]
Without = Annotated[
    list[str] | None,
    typer.Option(metavar="SITE", help="Finish without this site, for good. Repeatable."),
]
Patience = Annotated[
    float,
    typer.Option(min=0, help="Seconds before a round goes on, where training.min_sites is set."),
]


@app.command()
def init(
    folder: Folder,
    address: Annotated[str, _ADDRESS],
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to listen, if that differs.")
    ] = None,
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
) -> None:
    """Make a coordinator's folder, with its certificate and the invitation for the sites."""
    from hepafed_server.coordinator.folder import Coordinator

    _invite(Coordinator.create(folder, address, listen, _issued(certificate, key, authority)))


@app.command()
def enroll(
    folder: Folder,
    identities: Annotated[
        list[Path], typer.Argument(metavar="IDENTITY...", help="Each site's identity.json.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Accept new keys for a site that is enrolled.")
    ] = False,
) -> None:
    """Let sites connect. A running coordinator needs no restart."""
    from hepafed_shared.protocol.consortium.documents import Identity

    sites = [Identity.read(path) for path in identities]
    _opened(folder).enroll(sites, replace=replace)
    for site in sites:
        typer.echo(f"Enrolled {site.name}, with the fingerprint {site.fingerprint}.")


@app.command()
def remove(folder: Folder, name: Annotated[str, typer.Argument(help="The site's name.")]) -> None:
    """Shut a site out, at once."""
    typer.echo(f"Removed {_opened(folder).remove(name).name}.")


@app.command()
def rekey(
    folder: Folder,
    address: Annotated[str | None, _ADDRESS] = None,
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
) -> None:
    """Replace the coordinator's certificate and keys, or move it to another address."""
    coordinator = _opened(folder)
    if coordinator.rekey(address, _issued(certificate, key, authority)):
        _invite(coordinator)
        typer.echo("The sites refuse this coordinator until they load it: hepafed site trust")
        if address:
            typer.echo("If the port has changed, restart `hepafed coordinator start`.")
    else:
        typer.echo("Replaced the certificate. The sites' invitation still holds.")


@app.command()
def propose(
    folder: Folder,
    study: options.StudyFile,
    out: Annotated[
        Path | None, typer.Option(metavar="PROPOSAL", help="A file to write it to.")
    ] = None,
    site: Annotated[
        list[str] | None, typer.Option(help="A site to include. The default is all enrolled.")
    ] = None,
    settings: options.Settings = None,
    model: options.Model = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Send the study and its roster to each site for approval. One proposal is one run."""
    from hepafed_shared.models.given import load_study_and_model
    from hepafed_shared.protocol.consortium.documents import spaced, write_proposal

    files.claim([out] if out else [], overwrite=overwrite, inputs=[study])
    read, given = load_study_and_model(study, settings or (), model)
    proposal = _opened(folder).propose(read, site or (), given)
    if out:
        write_proposal(proposal, out)
    roles, epsilon = proposal.roles, proposal.study.privacy.epsilon
    done = f"Wrote {out}" if out else "Proposed"
    sites = f"{len(roles.training)} sites to train, {len(roles.held_out)} held out"
    if read.finished:
        sites = f"a validation at {', '.join(roles.held_out)}, with no training"
    typer.echo(f"{done}: {sites}.")
    if read.given:
        typer.echo(f"It pins the model whose checksum is {read.given.checksum}.")
    typer.echo(
        f"Differential privacy is on, at ε = {epsilon:g}."
        if epsilon
        else "Differential privacy is off. privacy.epsilon turns it on, and some sites require it."
    )
    typer.echo("Each site receives it when it next connects, and `status` shows who has approved.")
    typer.echo(f"Its fingerprint is\n  {spaced(proposal.fingerprint)}")


@app.command()
def start(folder: Folder) -> None:
    """Serve the sites and run the queued studies, in the foreground."""
    with foreground():
        from hepafed_server.coordinator.service import supervise

        supervise(_opened(folder))


@app.command()
def run(
    folder: Folder,
    proposal: ProposalName,
    out: options.Out,
    without: Without = None,
    patience: Patience = 60.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a study. The same command resumes it after any interruption."""
    from hepafed_server.coordinator.agenda import proposal_of
    from hepafed_server.coordinator.runs import Order
    from hepafed_shared.protocol.consortium.fleet import RunState, waiting_lines

    proposed = proposal_of(coordinator := _opened(folder), proposal)
    order = Order(out=out, overwrite=overwrite, patience=patience, without=tuple(without or ()))

    from hepafed_server.coordinator.run import run
    from hepafed_server.headline import headline
    from hepafed_server.transport.grid_link import WORKING

    said: list[str] = []
    try:
        with options.progress_bar(ticking=True) as advance:

            def on_state(at: RunState) -> None:
                advance(" ".join([at.stage, *waiting_lines(at.waiting)]), at.exchanges, at.expected)
                lines = waiting_lines({s: why for s, why in at.waiting.items() if why != WORKING})
                lines += [f"The model is final. It is in {at.model}."] * bool(lines and at.model)
                if lines and lines != said:
                    print(*lines, sep="\n", flush=True)  # Through Rich, so above the bar.
                said[:] = lines

            completed = run(coordinator, proposed, order, on_state)
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise
    done = f"This run has finished already. Report: {out / 'report.html'}"
    typer.echo(headline(completed, out) if completed else done)


@app.command()
def queue(
    folder: Folder,
    proposal: ProposalName,
    out: options.Out,
    without: Without = None,
    patience: Patience = 60.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Have `start` run a study in its turn, once every site has approved it."""
    from hepafed_server.coordinator import agenda
    from hepafed_server.coordinator.runs import Order

    order = Order(out=out, overwrite=overwrite, patience=patience, without=tuple(without or ()))
    agenda.enqueue(coordinator := _opened(folder), agenda.proposal_of(coordinator, proposal), order)
    typer.echo(f"Queued. `hepafed coordinator status` shows it, and the results will be in {out}.")


@app.command()
def cancel(folder: Folder, proposal: ProposalName) -> None:
    """Withdraw a proposal for good. The sites delete their snapshots, and free unspent budget."""
    from hepafed_server.coordinator import agenda

    typer.echo(f"Cancelled {agenda.cancel(agenda.named(_opened(folder), proposal)).study}.")


@app.command()
def prune(
    folder: Folder,
    proposal: Annotated[str | None, _PROPOSAL] = None,
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Keep those that ended more recently.")
    ] = 0,
) -> None:
    """Delete the journals of finished and cancelled runs. Their results stay."""
    from hepafed_server.coordinator import agenda

    freed = agenda.prune(_opened(folder), proposal, older_than)
    for fingerprint, size in freed.items():
        typer.echo(f"Deleted the journal of {fingerprint[:8]}, {size / 1e6:.1f} MB.")
    if not freed:
        typer.echo("There is no journal to delete.")


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show who is connected, who has approved, how far a study is, and whom it waits for."""
    from hepafed_server.coordinator.status import coordinator_status

    show(coordinator_status(_opened(folder)), as_json)


@app.command()
def audit(folder: Folder) -> None:
    """List who enrolled, proposed, started or cancelled what, and when."""
    lines = [action.line for action in reversed(_opened(folder).audit.newest())]
    typer.echo("\n".join(lines) or "The log is empty.")


@app.command()
def console(folder: Folder, port: Port = 0) -> None:
    """Do the lead's work in a browser. It prints a link that holds a secret."""
    coordinator = _opened(folder)

    from hepafed.console.lead.console import lead_console

    serve_console(lead_console(coordinator), port)


def _opened(folder: Path) -> "Coordinator":
    from hepafed_server.coordinator.folder import Coordinator

    return Coordinator(folder.absolute())


def _issued(certificate: Path | None, key: Path | None, authority: Path | None) -> "Issued | None":
    from hepafed_server.coordinator.certificates import Issued

    if certificate and key:
        return Issued(certificate, key, authority)
    if certificate or key or authority:
        raise HepafedError("Your institution's certificate needs both --certificate and --key.")
    return None


def _invite(coordinator: "Coordinator") -> None:
    typer.echo(f"Send {coordinator.path / 'invitation.json'} to every steward. It holds no secret.")
    typer.echo(f"Its fingerprint is {coordinator.invitation().fingerprint}.")
