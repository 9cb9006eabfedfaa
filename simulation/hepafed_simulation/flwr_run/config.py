"""The job and the sites that a run config describes. Without a study, it is the demo's."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

from flwr.app import Context
from pydantic import ConfigDict

from hepafed_client.site.site import Site
from hepafed_server.app import Job
from hepafed_server.headline import headline
from hepafed_server.transport.federation import Progress
from hepafed_shared.arrays import Frozen
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import validated
from hepafed_simulation import demo
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import assemble, published


class RunConfig(Frozen):
    model_config = ConfigDict(extra="ignore")

    study: str
    data: str
    demo: str
    out: Path
    set: str
    device: str
    overwrite: bool


@contextmanager
def job(context: Context) -> Iterator[Job]:
    config = validated(RunConfig, context.run_config, "--run-config")
    out = config.out.expanduser().resolve()
    if bool(config.study) != bool(config.data):
        raise HepafedError("--run-config needs both study and data, or neither for the demo.")
    if not config.study:
        demo.prepare_demo(config.demo, out, overwrite=config.overwrite)
    inputs = [Path(given).expanduser() for given in (config.study, config.data) if given]
    with published(
        _consortium(config),
        out,
        inputs,
        config.overwrite,
        _show,
        lambda done: print(headline(done, out)),
    ) as own:
        yield own


def sites(context: Context) -> AbstractContextManager[Mapping[str, Site]]:
    """The sites are dealt out to however many nodes the federation has: two, by default."""
    node, nodes = (int(context.node_config[key]) for key in ("partition-id", "num-partitions"))
    return nullcontext(_hosted(RunConfig.model_validate(context.run_config), node, nodes))


@cache
def _hosted(config: RunConfig, node: int, nodes: int) -> dict[str, Site]:
    consortium = _consortium(config)
    return {name: consortium.site(name) for name in sorted(consortium.patients)[node::nodes]}


@cache
def _consortium(config: RunConfig) -> Consortium:
    study, data = config.study or config.out / demo.STUDY, config.data or config.out / demo.SITES
    paths = Path(study).expanduser(), Path(data).expanduser()
    return assemble(*paths, shlex.split(config.set), config.device)


def _show(progress: Progress) -> None:
    if progress.exchanges % 10 == 0:
        print(f"Exchange {progress.exchanges} of about {progress.expected}: {progress.stage}")
