"""Sends COUNT queries to the MongoDB on a loopback PORT, without a driver, and fails unless each
finds its one document: mongo_load.py PORT COUNT."""

import socket
import struct
import sys

OP_MSG = 2013
DOCUMENTS = 200


def element(name, value):
    key = str(name).encode() + b"\0"
    if isinstance(value, int):
        return b"\x10" + key + struct.pack("<i", value)
    if isinstance(value, str):
        return b"\x02" + key + struct.pack("<i", len(value) + 1) + value.encode() + b"\0"
    if isinstance(value, list):
        return b"\x04" + key + document(dict(enumerate(value)))
    return b"\x03" + key + document(value)


def document(fields):
    body = b"".join(element(*field) for field in fields.items()) + b"\0"
    return struct.pack("<i", 4 + len(body)) + body


def ask(stream, **command):
    body = bytes(5) + document({**command, "$db": "shop"})
    stream.write(struct.pack("<4i", 16 + len(body), 1, 0, OP_MSG) + body)
    stream.flush()
    (size,) = struct.unpack("<i", stream.read(4))
    return stream.read(size - 4)


port, count = map(int, sys.argv[1:])
with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rwb") as server:
    # A second run's documents are refused as duplicates.
    ask(server, insert="items", documents=[{"_id": i, "sku": f"sku-{i}."} for i in range(DOCUMENTS)])
    for query in range(count):
        sku = f"sku-{query % DOCUMENTS}."
        answer = ask(server, find="items", filter={"sku": sku})
        if answer.count(b"sku-") != 1 or sku.encode() not in answer:
            sys.exit(f"wrong answer for {sku}: {answer!r}")
