# A week of history to Parquet, then live on Kafka, steered over Kafka
#
# It needs desflow-parquet, desflow-kafka and a Kafka broker, and runs until Ctrl+C.
#   Watch:  kcat -b localhost:9092 -C -t parcels
#   Steer:  echo '{"path": "hub.arrival.parcel.rate", "value": 2}' | kcat -b localhost:9092 -P -t hub-config
#           echo '{"path": "hub.resources.loader.current_cap", "value": 8}' | kcat -b localhost:9092 -P -t hub-config

simulation:
  sim_id: hub
  random_seed: 7
  factor: 0
  logical_start_time: -7d
  go_live_at: now

resources:
  sorter: {current_cap: 5, max_cap: 50}
  loader: {current_cap: 12, max_cap: 120}

services:
  sorting: {dist: lognormal, mean: 20 s, std: 6 s}
  loading: {dist: triangular, low: 20 s, mode: 40 s, high: 90 s}

arrivals:
  parcel: {dist: exponential, rate: 12/min, spawn: sort}

tasks:
  sort: {service: sorting, resource: sorter, payload: {stage: sorted}, next: load}
  load: {service: loading, resource: loader, payload: {stage: loaded}}

egress:
  - {sink: parquet, path: lake/parcels, when: history}
  - {sink: kafka, bootstrap_servers: "${KAFKA_SERVERS:-localhost:9092}", topic: parcels, partitions: 3, when: live}

ingress:
  - {source: kafka, bootstrap_servers: "${KAFKA_SERVERS:-localhost:9092}", topic: hub-config}
