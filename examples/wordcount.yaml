# Counts the words of random sentences, for as long as it runs.
# Its web page shows the top words, and so does `gale query wordcount count`.
name: wordcount
config:
  topology.workers: 3

spouts:
  - id: sentences
    type: generator
    parallelism: 3
    options: { rate: 20000 } # remove this to run at full speed

bolts:
  - { id: split, type: split, parallelism: 3, options: { field: line, as: word } }
  - { id: count, type: count, parallelism: 3, options: { by: [word] } }

streams:
  - { from: sentences, to: split, grouping: { type: SHUFFLE } }
  - { from: split, to: count, grouping: { type: FIELDS, args: [word] } }
