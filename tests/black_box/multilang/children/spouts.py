"""Spouts for the tests. The first argument names one."""

import json
import signal
import sys
from typing import Any

from protocol import emit, emit_for_task_ids, frames, handshake, is_first_time, send


def values(listed: str) -> None:
    """Emits each value with itself as the id, and logs the commands that it is given."""
    unsent: list[Any] = json.loads(listed)
    for frame in frames():
        if frame["command"] != "next":
            send("log", msg=f"{frame['command']} {json.dumps(frame['id'])}")
        if frame["command"] == "fail":
            assert emit_for_task_ids(frame["id"], id=frame["id"])
        elif frame["command"] == "next" and unsent:
            value = unsent.pop(0)
            emit(value, id=value)
        elif frame["command"] == "next":
            send("end")
        send("sync")


def numbers(count: str) -> None:
    """Emits one number in each turn, and again if it fails. It logs its last ack."""
    unsent = list(reversed(range(int(count))))
    unacked = len(unsent)
    for frame in frames():
        if frame["command"] == "next" and unsent:
            number = unsent.pop()
            emit(str(number), id=number)
        elif frame["command"] == "next":
            send("end")
        elif frame["command"] == "fail":
            unsent.append(frame["id"])
        elif frame["command"] == "ack":
            unacked -= 1
            if not unacked:
                send("log", msg="all are acked")
        send("sync")


def endless() -> None:
    for number, frame in enumerate(frames()):
        if frame["command"] == "next":
            emit(str(number), id=number)
        elif frame["command"] != "ack":
            send("log", msg=f"told to {frame['command']}")
        send("sync")


def stumble() -> None:
    """Its first run ends as storm.py does after an exception, its second hangs, and its third gets through."""
    for frame in frames():
        if frame["command"] == "next":
            if is_first_time("raised"):
                send("error", msg="a traceback")
                return
            if is_first_time("hung"):
                signal.pause()
            emit("through")
            send("end")
            return
        send("sync")


if __name__ == "__main__":
    handshake()
    globals()[sys.argv[1]](*sys.argv[2:])
