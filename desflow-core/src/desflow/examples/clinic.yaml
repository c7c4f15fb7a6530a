# A live walk-in clinic with priorities, walk-outs and a scanner that breaks; try --dashboard
simulation: {sim_id: Clinic, factor: 0.01}

resources:
  nurses: {current_cap: 2, max_cap: 6}
  doctors: {current_cap: 4, max_cap: 10, queue: priority}
  scanner:
    max_cap: 3
    breakdown:
      time_to_failure: {dist: weibull, shape: 1.5, scale: 4 h}
      repair: {dist: lognormal, mean: 20 min, std: 8 min}

services:
  triage: {dist: triangular, low: 2 min, mode: 4 min, high: 9 min}
  consult: {dist: lognormal, mean: 12 min, std: 6 min}
  scan: {dist: gamma, shape: 6, scale: 2 min}

arrivals:
  patients:
    dist: exponential
    rate: 16/h
    attributes:
      urgency: {choice: {1: 1, 2: 3, 3: 6}}
    spawn: triage

tasks:
  triage: {service: triage, resource: nurses, attributes: [urgency], next: consult}
  consult:
    service: consult
    resource: doctors
    priority: attr.urgency
    patience: {dist: lognormal, mean: 90 min, std: 30 min}
    on_renege: walk_out
    next: {weights: {discharge: 3, scan: 1}}
  scan: {service: scan, resource: scanner, next: discharge}
  discharge: {payload: {outcome: treated}}
  walk_out: {payload: {outcome: left unseen}}
