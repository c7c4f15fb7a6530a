handle_time: {dist: lognormal, mean: 247.7 s, std: 154.4 s}
