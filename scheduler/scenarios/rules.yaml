- join:
    n1: { supervisor.labels: { zone: east } }
    n2: { supervisor.labels: { zone: east, disk: ssd } }
    n3: { supervisor.scheduler.meta: { zone: west } }
- say: Labels
- submit:
    name: job
    config: { topology.workers: 2, topology.scheduler.node.labels: { zone: [east, north] } }
    components: { s: { parallelism: 2 }, store: { config: { topology.scheduler.node.labels: { disk: ssd } } } }
- kill: job
- submit: { name: job, config: { topology.scheduler.node.labels: { zone: south } }, components: { s: {} } }
- kill: job
- say: Favoured and unfavoured nodes, by name or host
- submit:
    name: job
    config: { topology.workers: 6, topology.scheduler.favored.nodes: [n3.example], topology.scheduler.unfavored.nodes: n1 }
    components: { s: { parallelism: 6 } }
- kill: job
- say: A component's executors on different nodes
- submit: { name: job, components: { s: { parallelism: 3, config: { task.on.differ.node: true } }, t: {} } }
- kill: job
- submit: { name: job, config: { topology.spread.components: [s] }, components: { s: { parallelism: 4 } } }
- join: { n4: {} }
- kill: job
- submit: { name: job, config: { topology.workers: 2, task.on.differ.node: true }, components: { s: { parallelism: 3 } } }
- say: A whole topology on one node
- submit: { name: job, config: { topology.workers: 3, use.single.node.assignment: true }, components: { s: { parallelism: 3 } } }
- lose: n1
- kill: job
- submit: { name: job, config: { use.single.node.assignment: true }, components: { s: { parallelism: 5, cpuLoad: 100 } } }
- kill: job
- say: Components that must not share a worker
- submit:
    name: job
    config: { topology.workers: 2, topology.ras.constraints: { s: { incompatibleComponents: [t] } } }
    components: { s: { parallelism: 2 }, t: { parallelism: 2 } }
- kill: job
- submit: { name: job, config: { topology.workers: 1, topology.ras.constraints: [[s, t]] }, components: { s: {}, t: {} } }
- kill: job
- submit: { name: job, config: { topology.ras.one.component.per.worker: true }, components: { s: { parallelism: 2 }, t: {} } }
- kill: job
- submit: { name: job, config: { topology.ras.one.executor.per.worker: true }, components: { s: { parallelism: 2 }, t: {} } }
- say: Mistakes
- submit: { name: bad, config: { topology.ras.constraints: { split: { incompatibleComponents: cuont } } }, components: { split: {}, count: {} } }
- submit: { name: bad, config: { topology.ras.constraints: { s: { incompatible: [s] } } }, components: { s: {} } }
- submit: { name: bad, config: { topology.scheduler.favoured.nodes: [n1] }, components: { s: {} } }
- submit: { name: bad, config: { topology.component.resources.map: { gpu: -1 } }, components: { s: {} } }
- submit: { name: bad, config: { use.single.node.assignment: true, task.on.differ.node: true }, components: { s: { parallelism: 2 } } }
