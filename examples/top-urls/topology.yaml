# The three most requested URLs of each minute, from access logs in the Apache and nginx "combined" format.
# For a live server, give `path: /var/log/nginx/access.log` and `follow: true`.
name: top-urls

spouts:
  - { id: logs, type: file, options: { path: "access.log*" } }

bolts:
  - id: requests
    type: parse
    options:
      pattern: '^\S+ \S+ \S+ \[(?<at>[^\]]+)\] "\S+ (?<url>[^ ?"]+)[^"]*" (?<status>\d{3}) '
      types: { at: time, status: integer }
  - { id: pages, type: filter, options: { where: "status < 400 && !url.startsWith('/static/')" } }
  - id: counts
    type: window
    parallelism: 2
    options: { by: [url], time: at, length: 1m, lag: 10s, aggregates: { hits: count } }
  - id: ranking
    type: window
    options: { time: window_start, length: 1m, aggregates: { top: "top(3, hits, url)" } }
  - { id: report, type: map, options: { fields: { minute: timestamp(window_start / 1000), top: top } } }
  - { id: unreadable, type: map, options: { fields: { unreadable: tuple.line, why: error } } }
  - { id: out, type: print }

streams:
  - { from: logs, to: requests, grouping: { type: SHUFFLE } }
  - { from: requests, to: pages, grouping: { type: SHUFFLE } }
  - { from: pages, to: counts, grouping: { type: FIELDS, args: [url] } }
  - { from: counts, to: ranking, grouping: { type: GLOBAL } }
  - { from: ranking, to: report, grouping: { type: GLOBAL } }
  - { from: report, to: out, grouping: { type: GLOBAL } }
  # Without a reader of `errors`, a line that does not match would stop the topology.
  - { from: requests, to: unreadable, grouping: { type: SHUFFLE, streamId: errors } }
  - { from: unreadable, to: out, grouping: { type: GLOBAL } }
