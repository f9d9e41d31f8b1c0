"""Components and a topology in streamparse's DSL. Run as a program, it prints the topology's Flux file."""

import sys
from collections import Counter
from typing import Any

from streamparse import Bolt, Grouping, Spout, Stream, Topology, Tuple


class Words(Spout):
    outputs = ("word",)

    def initialize(self, storm_conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.words = ["dog", "cat", "dog", "emu", "dog", "cat"]

    def next_tuple(self) -> None:
        if self.words:
            self.emit([self.words.pop()], tup_id=len(self.words))


class Count(Bolt):
    outputs = (Stream(["word", "total"], name="totals"),)

    def initialize(self, storm_conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.counts: Counter[str] = Counter()

    def process(self, tup: Tuple) -> None:
        self.counts[tup.values.word] += 1
        self.emit([tup.values.word, self.counts[tup.values.word]], stream="totals")


class Report(Bolt):
    def process(self, tup: Tuple) -> None:
        print(f"{self.storm_conf['report.prefix']} {tup.values.word}={tup.values.total}")


class WordCount(Topology):
    words = Words.spec()
    count = Count.spec(inputs={words: Grouping.fields("word")}, par=2)
    report = Report.spec(inputs={count["totals"]: Grouping.GLOBAL}, config={"report.prefix": "counted"})


if __name__ == "__main__":
    import importlib

    from ruamel.yaml import YAML
    from streamparse.cli.common import resolve_options

    # These are the steps of `sparse run`, which also needs Storm. Components are named by their module.
    topology = importlib.import_module("parts").WordCount
    flux = topology.to_flux_dict("wordcount")
    flux["config"] = resolve_options({}, {"virtualenv_root": ""}, topology, "wordcount", local_only=True)
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.dump(flux, sys.stdout)
