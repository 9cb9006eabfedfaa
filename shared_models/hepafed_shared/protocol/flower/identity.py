"""Adapter to Flower's private modules: what a process needs in order to make messages itself."""

from flwr.app import Context, Message, RecordDict, UserConfig
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.supercore.constant import NOOP_FEDERATION_ID
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN = _TASK = 1


def own_run(config: UserConfig) -> tuple[Run, Context]:
    """A run that no SuperLink started, and its ServerApp's context.

    Flower keeps the ids in globals. Every such run has the same, so they can share a process.
    """
    TaskIdentity.run_id, TaskIdentity.task_id = _RUN, _TASK
    TaskIdentity.node_id = SUPERLINK_NODE_ID
    run = Run.create_empty(_RUN)
    run.primary_task_id, run.federation_id, run.override_config = _TASK, NOOP_FEDERATION_ID, config
    return run, Context(_RUN, SUPERLINK_NODE_ID, {}, RecordDict(), config)


def stamp(message: Message, message_id: str) -> None:
    """Gives a message its id, as a SuperLink would."""
    message.metadata.__dict__["_message_id"] = message_id
