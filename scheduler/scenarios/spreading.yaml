- say: A topology that declares nothing is spread evenly, over racks first
- join:
    a1: { supervisor.rack: a }
    a2: { supervisor.rack: a }
    b1: { supervisor.rack: b }
    b2: { supervisor.rack: b }
- submit:
    name: words
    config: { topology.workers: 3 }
    components: { lines: {}, split: { parallelism: 4 }, count: { parallelism: 4 } }
    streams: [lines > split FIELDS> count]
- submit: { name: pair, config: { topology.workers: 2 }, components: { s: { parallelism: 2 } } }
- say: Each component has an executor in both racks
- submit: { name: racks, config: { topology.workers: 4 }, components: { s: { parallelism: 2 }, t: { parallelism: 2 } } }
- say: It waits for nothing but slots
- submit: { name: wide, config: { topology.workers: 9 }, components: { s: { parallelism: 9 } } }
- kill: pair
