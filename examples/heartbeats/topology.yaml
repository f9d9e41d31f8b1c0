# Alerts for devices whose temperature is out of range, or whose heartbeats stop without notice.
# For live devices, give an absolute `path` and `follow: true`.
name: heartbeats

spouts:
  - id: beats
    type: file
    options:
      path: heartbeats.csv
      format: csv
      fields: [device, time, celsius, leaving]
      types: { time: time, celsius: number, leaving: boolean }

bolts:
  - { id: range, type: route, options: { streams: { outside: celsius < -30 || celsius > 90 } } }
  - id: out-of-range
    type: map
    options:
      fields: { device: device, at: timestamp(time / 1000), alert: "'reads ' + string(celsius) + ' °C'" }

  # A session ends a minute after a device's last heartbeat.
  - { id: notices, type: map, options: { fields: { device: device, time: time, notice: "leaving ? 1 : 0" } } }
  - id: sessions
    type: window
    parallelism: 2
    options: { by: [device], time: time, gap: 1m, lag: 5s, aggregates: { last: max(time), notices: sum(notice) } }
  - { id: unannounced, type: filter, options: { where: notices == 0 } }
  - { id: stopped, type: map, options: { fields: { device: device, at: timestamp(last / 1000), alert: "'fell silent'" } } }

  - { id: out, type: print }

streams:
  - { from: beats, to: range, grouping: { type: SHUFFLE } }
  - { from: range, to: out-of-range, grouping: { type: SHUFFLE, streamId: outside } }
  - { from: out-of-range, to: out, grouping: { type: GLOBAL } }
  - { from: beats, to: notices, grouping: { type: SHUFFLE } }
  - { from: notices, to: sessions, grouping: { type: FIELDS, args: [device] } }
  - { from: sessions, to: unannounced, grouping: { type: SHUFFLE } }
  - { from: unannounced, to: stopped, grouping: { type: SHUFFLE } }
  - { from: stopped, to: out, grouping: { type: GLOBAL } }
