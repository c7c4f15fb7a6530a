simulation: {sim_id: S, factor: 0.002, random_seed: 1}
resources: {desk: {max_cap: 3}}
services: {work: {dist: exponential, rate: 0.125}}
arrivals: {jobs: {dist: exponential, rate: 0.1, spawn: serve}}
tasks: {serve: {service: work, resource: desk, id_field: n}}
ingress: [{source: local, schedule: [[0.02, S.resources.desk.current_cap, 2]]}]
egress: [{sink: jsonl, path: out.jsonl, flat: false}]
run: {until: 200}
