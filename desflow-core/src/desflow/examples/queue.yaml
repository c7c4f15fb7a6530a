# One clerk and a queue: the smallest useful model
simulation: {sim_id: Post, factor: 0, random_seed: 1}

resources:
  clerk: {current_cap: 1, max_cap: 3}

services:
  serving: {dist: lognormal, mean: 80 s, std: 40 s}

arrivals:
  customers: {dist: exponential, rate: 36/h, spawn: serve}

tasks:
  serve: {service: serving, resource: clerk, payload: {event: served}, id_field: ticket}

egress:
  - {sink: jsonl, path: out/post.jsonl}

run: {until: 8 h}
