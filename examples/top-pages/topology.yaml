# Rolling top-N: each minute, the two most visited pages of the last two minutes.
name: top-pages

spouts:
  - { id: visits, type: file, options: { path: visits.jsonl, format: jsonl, fields: [at, page] } }

bolts:
  - id: counts
    type: window
    parallelism: 2
    options: { by: [page], time: at, length: 2m, slide: 1m, lag: 10s, aggregates: { visits: count } }
  # The counts of one window all have the same end, so they meet again here.
  - id: ranking
    type: window
    options:
      time: window_end
      length: 1m
      aggregates: { top: "top(2, visits, page)" }
  - { id: out, type: print }

streams:
  - { from: visits, to: counts, grouping: { type: FIELDS, args: [page] } }
  - { from: counts, to: ranking, grouping: { type: GLOBAL } }
  - { from: ranking, to: out, grouping: { type: GLOBAL } }
