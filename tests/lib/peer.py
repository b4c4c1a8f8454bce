"""A peer of the daemon's, written from docs/internals/protocol.md, for tests that need an odd one."""
import json
import os
import socket
import struct


def frame(kind, data, version=1):
    return b"LG" + bytes([version]) + kind + struct.pack(">I", len(data)) + data


class Peer:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(os.environ["LIVEGRIND_HOME"] + "/livegrind.sock")
        self.input = self.socket.makefile("rb")

    def send(self, **message):
        self.socket.sendall(frame(b"J", json.dumps({"jsonrpc": "2.0", **message}).encode()))

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        header = self.input.read(8)
        return json.loads(self.input.read(struct.unpack(">I", header[4:])[0])) if header else None

    def call(self, method, **params):
        self.send(id=1, method=method, params=params)
        return self.receive()
