- join:
    big: { supervisor.cpu.capacity: 800, supervisor.memory.capacity.mb: 512, supervisor.disk.capacity.mb: 1000 }
    gpu: { supervisor.resources.map: { gpu.count: 2, disk.slots: 1 }, supervisor.network.capacity.mbps: 1000 }
    plain: {}
- say: A reason names the resource, the nodes and the shortfall
- submit: { name: huge, components: { s: { cpuLoad: 500, memoryLoad: 1024 } } }
- submit: { name: disks, components: { s: { diskLoad: 1500 } } }
- submit: { name: chatty, components: { s: { parallelism: 3, networkLoad: 400 } } }
- submit: { name: narrow, config: { topology.workers: 1 }, components: { s: { parallelism: 9, cpuLoad: 100 } } }
- submit: { name: lumpy, config: { topology.workers: 5 }, components: { s: { parallelism: 5, cpuLoad: 300 } } }
- kill: lumpy
- say: A named resource is reserved
- submit:
    name: images
    config: { topology.workers: 2 }
    components: { read: {}, detect: { parallelism: 2, config: { topology.component.resources.map: { gpu.count: 1 } } } }
- submit: { name: more, config: { topology.component.resources.map: { gpu.count: 1 } }, components: { s: {} } }
- kill: images
- say: Without topology.workers there are as many as the loads need
- submit: { name: grown, components: { s: { parallelism: 12, cpuLoad: 100 } } }
- kill: grown
- say: Loads that fit only unevenly are packed
- submit:
    name: packed
    config: { topology.workers: 3 }
    components: { s: { parallelism: 2, cpuLoad: 400 }, t: { parallelism: 3, cpuLoad: 250 } }
- kill: packed
- say: Storm's and JStorm's other ways to declare loads
- submit: { name: slots, components: { s: { config: { cpu.slots.per.task: 9, memory.slots.per.task: 5 } } } }
- submit: { name: mapped, components: { s: { config: { topology.component.resources.map: { onheap.memory.mb: 5000 } } } } }
- submit: { name: sized, config: { worker.memory.size: 8589934592 }, components: { s: {} } }
- submit: { name: spindle, components: { s: { config: { task.alloc.disk.slot: true } } } }
- submit: { name: heaps, config: { topology.worker.max.heap.size.mb: 768 }, components: { s: { parallelism: 4, memoryLoad: 300 } } }
