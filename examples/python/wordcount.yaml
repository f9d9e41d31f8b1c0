# Word count in Python, on pystorm. Gale installs resources/requirements.txt by itself.
name: python-wordcount

spouts:
  - { id: lines, type: shell, options: { command: [python, lines.py, text.txt], fields: [line] } }

bolts:
  - { id: split, type: shell, parallelism: 2, options: { command: [python, split.py], fields: [word] } }
  - { id: count, type: shell, parallelism: 2, options: { command: [python, count.py], fields: [word, count] } }
  - { id: out, type: print }

streams:
  - { from: lines, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: count, grouping: { type: FIELDS, args: [word] } }
  - { from: count, to: out, grouping: { type: SHUFFLE } }
