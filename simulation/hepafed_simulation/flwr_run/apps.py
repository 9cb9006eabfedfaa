"""The two apps, unchanged. Flower loads them just before it starts Ray, so Ray is confined here."""

from hepafed_client import app as client
from hepafed_server import app as server
from hepafed_simulation.engines.ray_cluster import confine

confine()
server_app = server.app
client_app = client.app
