# A week of history to Parquet, then live on Redis, steered over Redis
#
# It needs desflow-parquet, desflow-redis and a Redis server, and runs until Ctrl+C.
#   Watch:  redis-cli XREVRANGE deliveries + - COUNT 3
#   Steer:  redis-cli PUBLISH params '{"path": "kitchen.arrival.order.rate", "value": 2}'
#           redis-cli PUBLISH params '{"path": "kitchen.resources.courier.current_cap", "value": 150}'

simulation:
  sim_id: kitchen
  random_seed: 7
  factor: 0
  logical_start_time: -7d
  go_live_at: now

resources:
  cook: {current_cap: 70, max_cap: 200}
  courier: {current_cap: 200, max_cap: 500}

services:
  cooking: {dist: lognormal, mean: 5 min, std: 90 s}
  riding: {dist: triangular, low: 6 min, mode: 12 min, high: 27 min}

arrivals:
  order: {dist: exponential, rate: 12/min, spawn: cook}

tasks:
  cook: {service: cooking, resource: cook, payload: {stage: cooked}, next: deliver}
  deliver: {service: riding, resource: courier, payload: {stage: delivered}}

egress:
  - {sink: parquet, path: lake/deliveries, when: history}
  - {sink: redis, url: "${REDIS_URL:-redis://localhost:6379}", stream: deliveries, maxlen: 1000000, when: live}

ingress:
  - {source: redis, url: "${REDIS_URL:-redis://localhost:6379}", channel: params}
