"""On PYTHONPATH during the tests, so that child processes too reach nothing but loopback."""

import sys


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "", "127.0.0.1", "::1", "localhost"):
        raise RuntimeError(f"tests may not contact {host}")


sys.addaudithook(_refuse_other_hosts)
