# Actors: shoppers rehearse every lane and join the quickest, and a scenario closes one
#
# The lanes and the shoppers are in supermarket.py. Each change to them is a line of the output.

simulation:
  sim_id: market
  random_seed: 11
  factor: 0
  logical_start_time: 2026-03-07T09:00:00+00:00

arrivals:
  shopper: {dist: exponential, rate: 100/h}

processes:
  - function: !python supermarket.open_shop
    kwargs: {seconds_per_item: {north: 3, middle: 4, south: 5, spare: 5}}

scenario:
  - {at: 2h, path: market.actors.north.open, value: false, record: {lane: north, now: closed}}
  - {at: 3h, path: market.actors.north.open, value: true, record: {lane: north, now: open}}

sink: {sink: jsonl, path: out/supermarket.jsonl}

run: {until: 4h}
