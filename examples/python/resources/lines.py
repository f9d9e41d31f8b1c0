"""A spout that emits each line of a file, and emits it again if it fails."""

import sys
from pathlib import Path
from typing import Any

from pystorm import Spout


class Lines(Spout):
    def initialize(self, storm_conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.lines = Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines()
        self.unsent = list(reversed(range(len(self.lines))))

    def next_tuple(self) -> None:
        if self.unsent:
            number = self.unsent.pop()
            self.emit([self.lines[number]], tup_id=number)
        else:
            # Gale's one addition to Storm's protocol: it lets the topology finish.
            self.send_message({"command": "end"})

    def fail(self, tup_id: int) -> None:
        self.unsent.append(tup_id)


if __name__ == "__main__":
    Lines().run()
