- join:
    n1: {}
    n2: {}
    n3: { supervisor.reserved.for: [billing] }
    n4: { isolation.scheduler.machines: { alone: 1 } }
- say: A node that is kept for one topology
- submit: { name: other, config: { topology.workers: 2 }, components: { s: { parallelism: 2 } } }
- submit: { name: billing, config: { topology.workers: 2 }, components: { s: { parallelism: 2 } } }
- say: Storm's isolation gives a topology nodes to itself
- submit: { name: alone, config: { topology.workers: 2 }, components: { s: { parallelism: 2 } } }
- submit: { name: second, config: { topology.isolate.machines: 1 }, components: { s: {} } }
- say: JStorm's lists the nodes, and work that runs there is not moved
- submit: { name: listed, config: { topology.workers: 2, isolation.scheduler.machines: [n1] }, components: { s: { parallelism: 2 } } }
- submit: { name: late, config: { topology.workers: 4 }, components: { s: { parallelism: 4 } } }
