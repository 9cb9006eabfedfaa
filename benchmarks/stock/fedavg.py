"""Flower's FedAvg on the Simulation Runtime.

Usage: python -m benchmarks.stock.fedavg DATA MODE ROUNDS. It prints the time at each round.
"""

import sys
import time
from collections.abc import Iterable

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAvg

from benchmarks.stock import client, runtime


class TimedFedAvg(FedAvg):
    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        if len(replies) < self.min_train_nodes or any(reply.has_error() for reply in replies):
            raise RuntimeError("a site failed, so this round's time would mean nothing")
        aggregate = super().aggregate_train(server_round, replies)
        print("round", time.perf_counter(), flush=True)
        return aggregate


def main(path: str, mode: str, rounds: int) -> None:
    data, config = client.load(path), ConfigRecord({"data": path, "mode": mode})
    weights, sites = ArrayRecord(client.network_for(data).state_dict()), len(data["sites"])
    strategy = TimedFedAvg(**runtime.everyone(sites))
    runtime.simulate(
        lambda grid: strategy.start(grid, weights, rounds, train_config=config), client.app, sites
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
