# A week of history to Parquet, then live on PostgreSQL, steered through a table
#
# It needs desflow-parquet, desflow-postgres and a PostgreSQL server, and runs until Ctrl+C.
# In psql -h localhost -U postgres:
#   Watch:  SELECT timestamp, key, task, value FROM parcel_events ORDER BY timestamp DESC LIMIT 5;
#           SELECT stage, count(*) FROM parcels GROUP BY stage;
#   Steer:  INSERT INTO depot_changes (path, value) VALUES ('depot.arrival.parcel.rate', '2');

simulation:
  sim_id: depot
  random_seed: 7
  factor: 0
  logical_start_time: -7d
  go_live_at: now

resources:
  sorter: {current_cap: 8, max_cap: 100}
  loader: {current_cap: 30, max_cap: 300}

services:
  sorting: {dist: lognormal, mean: 30 s, std: 10 s}
  loading: {dist: triangular, low: 1 min, mode: 2 min, high: 3 min}

arrivals:
  parcel: {dist: exponential, rate: 12/min, spawn: accept}

tasks:
  accept: {payload: {stage: accepted}, next: sort}
  sort: {service: sorting, resource: sorter, payload: {stage: sorted}, next: load}
  load: {service: loading, resource: loader, payload: {stage: loaded}}

egress:
  - {sink: parquet, path: lake/parcels, when: history}
  # Every record, with its payload as jsonb.
  - sink: postgres
    url: &server ${POSTGRES_URL:-postgresql://postgres@localhost:5432/postgres}
    table: parcel_events
    when: live
  # An ordinary table with one row for each parcel, which shows its latest stage.
  - {sink: postgres, url: *server, table: parcels, tasks: [accept, sort, load], upsert_keys: key, when: live}

ingress:
  - {source: postgres, url: *server, table: depot_changes}
