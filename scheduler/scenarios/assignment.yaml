- join: { n1: {}, n2: { supervisor.slots.ports: [6700, 6701] }, n3: {} }
- say: A partial assignment, with one worker as JStorm writes it
- submit:
    name: partial
    config:
      topology.workers: 4
      use.userdefine.assignment:
        - { hostName: n2, port: 6701, componentToNum: { count: 2 }, mem: 3221225472 }
        - '{"hostName":"n2.example","port":0,"cpu":1,"mem":0,"jvm":"-Xss1m","componentToNum":{"lines":1,"__acker":1}}'
    components: { lines: {}, split: { parallelism: 2 }, count: { parallelism: 4 } }
- say: Its node, port and resources are rules
- submit: { name: port, config: { use.userdefine.assignment: [{ hostName: n2, port: 6701, componentToNum: { s: 1 } }] }, components: { s: {} } }
- submit: { name: cores, config: { use.userdefine.assignment: [{ cpu: 5, componentToNum: { s: 1 } }] }, components: { s: {} } }
- lose: n2
- kill: partial
- join: { n2: { supervisor.slots.ports: [6700, 6701] } }
- submit: { name: bad, config: { use.userdefine.assignment: [{ componentToNum: { s: 2, x: 1 } }] }, components: { s: {} } }
- submit: { name: bad, config: { use.userdefine.assignment: [{ hostName: n1 }] }, components: { s: {} } }
- say: The last assignment is reused only if that is asked for
- submit: { name: again, config: { topology.workers: 2 }, components: { s: { parallelism: 2 }, t: {} } }
- join: { a1: {}, a2: {} }
- kill: again
- submit: { name: again, config: { topology.workers: 2, use.old.assignment: true }, components: { s: { parallelism: 2 }, t: {} } }
- kill: again
- submit: { name: again, config: { topology.workers: 2 }, components: { s: { parallelism: 2 }, t: {} } }
