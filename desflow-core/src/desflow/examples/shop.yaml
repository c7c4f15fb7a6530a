# A week of an online shop, with customers, daily peaks and shifts, to Parquet
simulation:
  sim_id: Shop
  factor: 0
  random_seed: 7
  logical_start_time: 2026-11-09T00:00:00
  timezone: Europe/Berlin

populations:
  customers:
    size: 20000
    skew: 0.9
    fields:
      name: {fake: full_name}
      country: {choice: {DE: 6, AT: 2, CH: 1, NL: 1}}

arrivals:
  orders:
    dist: exponential
    rate: 360/h
    profile:
      hours: {0: 0.15, 2: 0.04, 6: 0.4, 8: 1, 12: 1.3, 14: 0.9, 17: 1.3, 19: 1.8, 22: 0.6}
      weekdays: {sat: 1.3, sun: 1.3}
      dates: {2026-11-27: 5}
    attributes:
      customer: {pick: customers}
      amount: {dist: lognormal, mean: 60, std: 40, round: 2}
      channel: {choice: {web: 5, app: 4, phone: 1}}
    spawn: place

resources:
  packers:
    shifts:
      early: {days: mon-sun, hours: 06:00-14:00, cap: 10}
      late: {days: mon-sun, hours: 14:00-22:00, cap: 12}
      night: {days: mon-sun, hours: 22:00-06:00, cap: 4}

services:
  paying: {dist: lognormal, mean: 20 s, std: 15 s}
  packing: {dist: gamma, shape: 4, scale: 20 s}

tasks:
  place:
    payload:
      customer_id: {expr: attr.customer.id}
      total: {expr: "round(attr.amount * 1.19, 2)"}
    attributes: [channel]
    id_field: order_id
    next: pay
  pay:
    service: paying
    fail: random() < 0.03
    fail_reason: card declined
    payload: {event: paid}
    next: pack
  pack: {service: packing, resource: packers, payload: {event: packed}}

egress:
  - {sink: parquet, path: lake/events}
  - {sink: parquet, path: lake/orders, tasks: [place], partition_by: date}
  - {sink: parquet, path: lake/customers, population: customers}

run: {until: 7 d}
