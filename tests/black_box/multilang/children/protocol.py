"""The child's side of the multilang protocol, with nothing done behind a test's back."""

import json
import os
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Frame = dict[str, Any]

_queued: deque[Frame] = deque()


def _read() -> Any:
    lines = []
    while (line := sys.stdin.readline()) != "end\n":
        if not line:
            raise EOFError
        lines.append(line)
    return json.loads("".join(lines))


def send(command: str, **keys: Any) -> None:
    print(json.dumps({"command": command, **keys}) + "\nend\n", end="", flush=True)


def handshake() -> Frame:
    setup: Frame = _read()
    Path(setup["pidDir"], str(os.getpid())).touch()
    print(json.dumps({"pid": os.getpid()}) + "\nend\n", end="", flush=True)
    return setup


def emit(*values: Any, **keys: Any) -> None:
    send("emit", tuple=values, need_task_ids=False, **keys)


def emit_for_task_ids(*values: Any, **keys: Any) -> list[int]:
    send("emit", tuple=values, **keys)
    while not isinstance(reply := _read(), list):
        _queued.append(reply)
    return reply


def frames() -> Iterator[Frame]:
    try:
        while True:
            frame = _queued.popleft() if _queued else _read()
            assert isinstance(frame, dict), f"task ids that were not asked for: {frame}"
            yield frame
    except EOFError:
        return


def inputs() -> Iterator[Frame]:
    """A bolt's tuples and ticks. Heartbeats are answered."""
    for frame in frames():
        if frame["stream"] == "__heartbeat":
            send("sync")
        else:
            yield frame


def pass_on(frame: Frame) -> None:
    emit(*frame["tuple"], anchors=[frame["id"]])
    send("ack", id=frame["id"])


def is_first_time(name: str) -> bool:
    """True once for each name, among all children in this folder."""
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
