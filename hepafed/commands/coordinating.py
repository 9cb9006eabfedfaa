"""The study lead's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepafed.commands import options
from hepafed.commands.foreground import foreground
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
    out: Annotated[Path, typer.Option(metavar="PROPOSAL", help="The file to write.")],
    site: Annotated[
        list[str] | None, typer.Option(help="A site to include. The default is all enrolled.")
    ] = None,
    settings: options.Settings = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the study and its roster, for each site to approve. One proposal is one run."""
    from hepafed_shared.analyses.planning import plan_of
    from hepafed_shared.protocol.consortium.documents import spaced, write_proposal
    from hepafed_shared.study.file import load_study

    files.claim([out], overwrite=overwrite, inputs=[study])
    proposal = _opened(folder).propose(load_study(study, settings or ()), site or ())
    plan_of(proposal.study, proposal.roles).multipliers  # noqa: B018 (it raises what a site would)
    write_proposal(proposal, out)
    roles, epsilon = proposal.roles, proposal.study.privacy.epsilon
    typer.echo(
        f"Wrote {out}: {len(roles.training)} sites to train, {len(roles.held_out)} held out."
    )
    typer.echo(
        f"Differential privacy is on, at ε = {epsilon:g}."
        if epsilon
        else "Differential privacy is off. privacy.epsilon turns it on, and some sites require it."
    )
    typer.echo(f"Send it to every steward. Its fingerprint is\n  {spaced(proposal.fingerprint)}")


@app.command()
def start(folder: Folder) -> None:
    """Serve the sites, in the foreground."""
    with foreground():
        from hepafed_server.coordinator.service import supervise

        supervise(_opened(folder))


@app.command()
def run(
    folder: Folder,
    proposal: Annotated[Path, typer.Argument(help="The proposal that the sites approved.")],
    out: options.Out,
    patience: Annotated[
        float,
        typer.Option(
            min=0, help="Seconds before a round goes on, where training.min_sites is set."
        ),
    ] = 60.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Run a study. The same command resumes it after any interruption."""
    from hepafed_shared.protocol.consortium.documents import read_proposal
    from hepafed_shared.protocol.consortium.fleet import RunState, waiting_lines

    coordinator, proposed = _opened(folder), read_proposal(proposal)

    from hepafed_server.coordinator.run import run
    from hepafed_server.headline import headline
    from hepafed_server.transport.grid_link import WORKING

    said: list[str] = []
    try:
        with options.progress_bar(ticking=True) as show:

            def on_state(at: RunState) -> None:
                show(" ".join([at.stage, *waiting_lines(at.waiting)]), at.exchanges, at.expected)
                lines = waiting_lines({s: why for s, why in at.waiting.items() if why != WORKING})
                if lines and lines != said:
                    print(*lines, sep="\n", flush=True)  # Through Rich, so above the bar.
                said[:] = lines

            completed = run(
                coordinator,
                proposed,
                out,
                overwrite=overwrite,
                patience=patience,
                on_state=on_state,
            )
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise
    done = f"This run has finished already. Report: {out / 'report.html'}"
    typer.echo(headline(completed, out) if completed else done)


@app.command()
def status(folder: Folder) -> None:
    """Show who is connected, how far the study is, and whom it waits for."""
    from hepafed_server.coordinator.status import status_lines

    typer.echo("\n".join(status_lines(_opened(folder))))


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
