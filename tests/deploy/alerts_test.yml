# For promtool. Each alert is quiet at first and fires later.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 5s
tests:
  # A service that stays away
  - interval: 5s
    input_series:
      - {series: 'up{job="vision"}', values: 1x11 0x60}
      - {series: 'up{job="learner"}', values: 1x11 0 0 1x60}
    promql_expr_test:
      - {expr: &ServiceDown 'count(ALERTS{alertname="ServiceDown", alertstate="firing"})', eval_time: 70s}
      - {expr: *ServiceDown, eval_time: 2m, exp_samples: [{value: 1}]}
  # Redis away
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_service_up{service="redis"}', values: 1x11 0x60}
    promql_expr_test:
      - {expr: &RedisDown 'count(ALERTS{alertname="RedisDown", alertstate="firing"})', eval_time: 70s}
      - {expr: *RedisDown, eval_time: 2m, exp_samples: [{value: 1}]}
  # An unplugged box
  - interval: 5s
    input_series:
      - {series: 'neuroslot_controller_box_armed', values: 1x11 0x60}
    promql_expr_test:
      - {expr: &BoxLost 'count(ALERTS{alertname="BoxLost", alertstate="firing"})', eval_time: 60s}
      - {expr: *BoxLost, eval_time: 2m, exp_samples: [{value: 1}]}
  # A supply switched off, which an unplugged box does not show
  - interval: 5s
    input_series:
      - {series: 'neuroslot_controller_supply_volts', values: 0x60}
      - {series: 'neuroslot_controller_box_armed', values: 0x11 1x60}
    promql_expr_test:
      - {expr: &SupplyLow 'count(ALERTS{alertname="SupplyLow", alertstate="firing"})', eval_time: 55s}
      - {expr: *SupplyLow, eval_time: 2m, exp_samples: [{value: 1}]}
  # 30 frames a second will do, 15 will not
  - interval: 5s
    input_series:
      - {series: 'neuroslot_vision_frames_per_second', values: 30x11 15x60}
    promql_expr_test:
      - {expr: &FrameRateLow 'count(ALERTS{alertname="FrameRateLow", alertstate="firing"})', eval_time: 70s}
      - {expr: *FrameRateLow, eval_time: 2m, exp_samples: [{value: 1}]}
  # Latency that turns bad
  - interval: 5s
    input_series:
      - {series: 'neuroslot_controller_latency_seconds_bucket{le="0.005"}', values: 0+75x48 3600x60}
      - {series: 'neuroslot_controller_latency_seconds_bucket{le="0.05"}', values: 0+75x110}
      - {series: 'neuroslot_controller_latency_seconds_bucket{le="+Inf"}', values: 0+75x110}
    promql_expr_test:
      - {expr: &ControlSlow 'count(ALERTS{alertname="ControlSlow", alertstate="firing"})', eval_time: 4m}
      - {expr: *ControlSlow, eval_time: 7m, exp_samples: [{value: 1}]}
  # One missed tick is borne, a run of them is not
  - interval: 5s
    input_series:
      - {series: 'neuroslot_controller_missed_ticks_total', values: 0x5 1x17 1+2x20}
    promql_expr_test:
      - {expr: &TicksMissed 'count(ALERTS{alertname="TicksMissed", alertstate="firing"})', eval_time: 1m}
      - {expr: *TicksMissed, eval_time: 3m, exp_samples: [{value: 1}]}
  # No laps matter only while the run is on
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_running', values: 0x60 1x80}
      - {series: 'neuroslot_registry_laps_total', values: 7x141}
    promql_expr_test:
      - {expr: &CarStanding 'count(ALERTS{alertname="CarStanding", alertstate="firing"})', eval_time: 6m}
      - {expr: *CarStanding, eval_time: 10m, exp_samples: [{value: 1}]}
  # Crashes that go on
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_failure_ratio', values: 0.5x11 0.1x60 0.5x80}
      - {series: 'neuroslot_registry_running', values: 1x160}
    promql_expr_test:
      - {expr: &CrashingOften 'count(ALERTS{alertname="CrashingOften", alertstate="firing"})', eval_time: 6m}
      - {expr: *CrashingOften, eval_time: 12m, exp_samples: [{value: 1}]}
  # A new loss, not an old one
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_transitions_lost', values: 40x23 90x23}
    promql_expr_test:
      - {expr: &TransitionsLost 'count(ALERTS{alertname="TransitionsLost", alertstate="firing"})', eval_time: 100s}
      - {expr: *TransitionsLost, eval_time: 3m, exp_samples: [{value: 1}]}
  # Redis filling up, once it has a limit
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_redis_memory_bytes', values: 95x60}
      - {series: 'neuroslot_registry_redis_memory_limit_bytes', values: 0x23 100x40}
    promql_expr_test:
      - {expr: &RedisNearlyFull 'count(ALERTS{alertname="RedisNearlyFull", alertstate="firing"})', eval_time: 110s}
      - {expr: *RedisNearlyFull, eval_time: 4m, exp_samples: [{value: 1}]}
  # A disk filling up
  - interval: 5s
    input_series:
      - {series: 'neuroslot_registry_disk_free_bytes', values: 5000000000x23 500000000x40}
    promql_expr_test:
      - {expr: &DiskNearlyFull 'count(ALERTS{alertname="DiskNearlyFull", alertstate="firing"})', eval_time: 110s}
      - {expr: *DiskNearlyFull, eval_time: 4m, exp_samples: [{value: 1}]}
