"""A real consortium's coordinator: its folder, its SuperLink, and the runs on it.

Sites reach the SuperLink through the gateway, over TLS. A run reaches it through the control
socket. The relay holds the messages between the two.
"""
