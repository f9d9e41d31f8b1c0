"""Bolts for the tests. The first argument names one, and the rest are its own."""

import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from protocol import Frame, emit, emit_for_task_ids, handshake, inputs, is_first_time, pass_on, send


def echo(_: Frame) -> None:
    for frame in inputs():
        pass_on(frame)


def describe(setup: Frame) -> None:
    for frame in inputs():
        emit({**setup, "frame": frame, "folder": os.getcwd(), "environment": dict(os.environ)})
        send("ack", id=frame["id"])


def route(setup: Frame) -> None:
    """Sends each input by a grouping, and then directly to the task that it was told of."""
    for frame in inputs():
        (task,) = emit_for_task_ids(*frame["tuple"], None, anchors=frame["id"])
        send("emit", tuple=[*frame["tuple"], task], stream="named", task=task, anchors=[frame["id"]])
        send("ack", id=frame["id"])


def sign(setup: Frame) -> None:
    for frame in inputs():
        emit(*frame["tuple"], setup["context"]["taskid"], anchors=[frame["id"]])
        send("ack", id=frame["id"])


def chatter(_: Frame) -> None:
    for frame in inputs():
        print("a plain print")
        print('{"looks": "like JSON"}')
        print("end")
        print("on standard error", file=sys.stderr)
        send("log", msg="a warning", level=3)
        send("log", msg="a detail", level=1)
        send("error", msg="a reported error")
        send("metrics", name="seen", params=2)
        send("metrics", name="queue", params={"load": 0.5})
        print('{"no newline": ', end="")
        pass_on(frame)
        send("ack", id=frame["id"])


def batch_on_ticks(_: Frame) -> None:
    batch: list[Frame] = []
    for frame in inputs():
        if frame["stream"] != "__tick":
            batch.append(frame)
            continue
        assert (frame["comp"], frame["task"], frame["tuple"]) == ("__system", -1, [0.1])
        while batch:
            pass_on(batch.pop())
        send("ack", id=frame["id"])


def answer_later(_: Frame) -> None:
    for frame in inputs():
        threading.Timer(0.5, pass_on, [frame]).start()


def slow(_: Frame) -> None:
    for frame in inputs():
        time.sleep(0.1)
        pass_on(frame)


def never_ack(_: Frame) -> None:
    for frame in inputs():
        if frame["tuple"][0].startswith("last"):
            status = Path(f"/proc/{os.getppid()}/status").read_text()
            emit(int(status.split("VmHWM:")[1].split()[0]))


def break_down(_: Frame, how: str, when: str) -> None:
    for frame in inputs():
        if frame["tuple"] == ["7"] and (when == "always" or is_first_time("broke")):
            print("going down", file=sys.stderr)
            if how == "hang":
                signal.pause()
            elif how == "garble":
                print('{"command": "emit", "tuple": [NaN]}\nend')
            elif how == "flood":
                print("x" * (70 << 20), end="")
                signal.pause()
            elif how == "miscount":
                emit("one", "too many", anchors=[frame["id"]])
            elif how == "overflow":
                emit(2**64, anchors=[frame["id"]])
            elif how == "raise":
                send("error", msg="a traceback")
                send("sync")
                send("fail", id=frame["id"])
                sys.exit(1)
            else:
                # The helper keeps this process's output open.
                subprocess.Popen(["sleep", "600"])
                os.kill(os.getpid(), signal.SIGKILL)
            send("ack", id=frame["id"])
        else:
            pass_on(frame)


def store_unless_first(_: Frame) -> None:
    for frame in inputs():
        if is_first_time("crashed"):
            sys.exit(1)
        with Path("stored").open("a") as stored:
            print(frame["tuple"], file=stored)
        send("ack", id=frame["id"])


def breed(setup: Frame) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen(["sleep", "600"])
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    print("bred", file=sys.stderr)
    echo(setup)
    print("input closed", file=sys.stderr)
    signal.pause()


def use_module(_: Frame, name: str) -> None:
    module = importlib.import_module(name)
    for frame in inputs():
        emit(f"{module.EDITION} in {sys.prefix}", anchors=[frame["id"]])
        send("ack", id=frame["id"])


if __name__ == "__main__":
    globals()[sys.argv[1]](handshake(), *sys.argv[2:])
