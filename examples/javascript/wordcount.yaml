# Word count with a JavaScript bolt among built-in ones. It needs Node.js.
name: javascript-wordcount

spouts:
  - { id: lines, type: file, options: { path: text.txt } }

bolts:
  - { id: split, type: shell, parallelism: 2, options: { command: [node, split.mjs], fields: [word] } }
  - { id: count, type: count, options: { by: [word], emit: final } }
  - { id: out, type: print }

streams:
  - { from: lines, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: count, grouping: { type: FIELDS, args: [word] } }
  - { from: count, to: out, grouping: { type: SHUFFLE } }
