"""The engines that run the ServerApp and the ClientApp over a simulated consortium.

Each is a module with `run(consortium, job)`.
"""

ENGINES = ("local", "flower")
