sink: sqlite
simulation: {sim_id: shop, factor: 0, random_seed: 1}
resources:
  packer: {current_cap: 2}
services:
  packing: {dist: pareto, low: 1 min, shape: 2.5}
arrivals:
  order: {dist: exponential, rate: 30/h, spawn: pack}
tasks:
  pack: {service: packing, resource: packer}
scenario:
  - {at: 4 h, path: shop.service.packing.low, value: 2 min}
run: {until: 8 h}
