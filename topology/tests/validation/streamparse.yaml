# As streamparse 5 writes a topology for `sparse run`.
bolts:
- className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
  configMethods:
  - args:
    - totals
    - - word
      - count
    name: setNamedStream
  - args:
    - rare
    - - word
    name: setNamedStream
  - args:
    - topology.tick.tuple.freq.secs
    - 1
    name: addComponentConfig
  - args:
    - mine
    - - 1
    name: addComponentConfig
  constructorArgs:
  - - streamparse_run
    - parts.Count
  id: count_bolt
  parallelism: 2
- className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
  configMethods: []
  constructorArgs:
  - - streamparse_run
    - parts.Report
  - - NONE_BUT_FLUX_WANTS_SOMETHING_HERE
  id: report_bolt
  parallelism: 1
config:
  pystorm.log.backup_count: 10
  pystorm.log.level: debug
  pystorm.log.max_bytes: 1000000
  storm.workers.list: []
  sudo_user: ''
  topology.acker.executors: 1
  topology.debug: 'true'
  topology.max.spout.pending: 500
  topology.python.path: /wordcount/bin/python
  topology.workers: 1
  virtualenv_root: ''
name: wordcount
spouts:
- className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
  configMethods: []
  constructorArgs:
  - - streamparse_run
    - parts.Words
  - - word
  id: word_spout
  parallelism: 1
streams:
- from: word_spout
  grouping:
    args:
    - word
    streamId: default
    type: FIELDS
  to: count_bolt
- from: count_bolt
  grouping:
    streamId: totals
    type: GLOBAL
  to: report_bolt
- from: count_bolt
  grouping:
    streamId: rare
    type: DIRECT
  to: report_bolt
- from: word_spout
  grouping:
    streamId: default
    type: LOCAL_OR_SHUFFLE
  to: report_bolt
