# How many agents does each shift need? From handle times to a recommended roster.
#
#   desflow fit call-centre_handle-times.csv --column handle_time --line > call-centre_services.yaml
#   desflow experiment call-centre.yaml
#
# The handle times and the call volumes are made up.
simulation:
  sim_id: Calls
  factor: 0
  random_seed: 7
  logical_start_time: 2027-03-01T08:00:00
  timezone: Europe/London

resources:
  agents:
    shifts:
      early: {hours: 08:00-14:00, cap: 7}
      middle: {hours: 10:00-16:00, cap: 4}
      late: {hours: 14:00-20:00, cap: 7}

services: !include call-centre_services.yaml

arrivals:
  calls:
    dist: exponential
    rate: 60/h
    profile:
      hours: {8: 0.6, 9: 0.9, 10: 1.35, 11: 1.5, 12: 1.2, 13: 1.1, 14: 1.35, 15: 1.15,
              16: 0.9, 17: 0.8, 18: 0.6, 19: 0.4, 20: 0}
    spawn: answer

tasks:
  answer:
    resource: agents
    service: handle_time
    patience: {dist: exponential, rate: 1/3 min}

run: {until: 12h, drain: true}

measures:
  service_level: {service_level: answer, within: 20s, by: hour}
  abandonment: {abandonment: answer, by: hour}
  staff_hours: {staff_hours: agents, by: hour}
  time_in_system: {time_in_system: calls, by: hour}

experiment:
  sweep:
    resources.agents.shifts.early.cap: 5..7
    resources.agents.shifts.middle.cap: 2..4
    resources.agents.shifts.late.cap: 5..7
  bounds:
    - {measure: service_level, at_least: 80%, every: hour}
    - {measure: abandonment, at_most: 5%}
  minimize: staff_hours
