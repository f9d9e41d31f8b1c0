- join: { n1: {}, n2: {} }
- say: Neighbours in a pipeline share a worker
- submit:
    name: pipe
    config: { topology.workers: 2 }
    components: { a: {}, b: {}, c: {}, d: {}, e: {}, f: {} }
    streams: [a > d > b > e > c > f]
- kill: pipe
- say: Measured traffic moves the cut to the quiet streams
- submit: &job
    name: job
    config: { topology.workers: 2 }
    components: { a: {}, b: {}, c: {}, d: {} }
    streams: [a > b > c > d]
- measure: { a > b: [10], b > c: [9000], c > d: [10] }
- propose: *job
- say: A new shape keeps what it can
- join: { n3: {} }
- propose:
    name: job
    config: { topology.workers: 3 }
    components: { a: {}, b: { parallelism: 3 }, c: {}, d: {} }
    streams: [a > b > c > d]
- propose: { name: job, components: { a: { cpuLoad: 900 } } }
- kill: job
- say: A sender joins the task that gets a hot key
- submit: &hot
    name: hot
    config: { topology.workers: 3 }
    components: { read: {}, sum: { parallelism: 3 } }
    streams: [read FIELDS> sum]
- measure: { read > sum: [100, 100, 5000] }
- propose: *hot
