"""Keeps the loss of one TLS connection from ending the others.

When a write fails, Python leaves the error in OpenSSL's queue, which a thread's connections share. Each of
them then takes it for its own (CPython issue 148594). Dask serves all its connections from one thread, so a
worker that went away would take the client with it.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def _leaving_no_error() -> Iterator[None]:
    try:
        yield
    except ssl.SSLWantWriteError, ssl.SSLWantReadError:
        raise
    except OSError:
        idle = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), True)
        with suppress(ssl.SSLError):  # OpenSSL empties the queue when it begins a handshake
            idle.do_handshake()
        raise


class _TidySocket(ssl.SSLSocket):
    """In TLS a read or a handshake may write too."""

    read = _leaving_no_error()(ssl.SSLSocket.read)
    send = _leaving_no_error()(ssl.SSLSocket.send)
    do_handshake = _leaving_no_error()(ssl.SSLSocket.do_handshake)


@contextmanager
def separate_failures() -> Iterator[None]:
    """For the connections that are opened meanwhile."""
    usual, ssl.SSLContext.sslsocket_class = ssl.SSLContext.sslsocket_class, _TidySocket
    try:
        yield
    finally:
        ssl.SSLContext.sslsocket_class = usual
