groups:
  - name: neuroslot
    rules:
      - alert: ServiceDown
        expr: up == 0
        for: 30s
        annotations:
          summary: "{{ $labels.job }} does not answer; see its log."
      - alert: RedisDown
        expr: neuroslot_registry_service_up{service="redis"} == 0
        for: 30s
        annotations:
          summary: Redis does not answer, so transitions pile up in the controller; see its log.
      - alert: BoxLost
        expr: neuroslot_controller_box_armed == 0
        for: 10s
        annotations:
          summary: The box does not answer; check its cable and run neuroslot doctor.
      - alert: SupplyLow
        expr: neuroslot_controller_supply_volts < 6.5 and neuroslot_controller_box_armed == 1
        for: 10s
        annotations:
          summary: The track has no power; check its supply.
      - alert: FrameRateLow
        expr: neuroslot_vision_frames_per_second < 25
        for: 30s
        annotations:
          summary: The camera is slow or silent; add light, and check its cable.
      - alert: ControlSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(neuroslot_controller_latency_seconds_bucket[1m]))) > 0.015
        for: 2m
        annotations:
          summary: From frame to box takes over 15 ms; close what else runs on this computer.
      - alert: TicksMissed
        expr: increase(neuroslot_controller_missed_ticks_total[1m]) > 5
        annotations:
          summary: The controller misses decisions; close what else runs on this computer.
      - alert: CarStanding
        expr: >-
          min_over_time(neuroslot_registry_running[3m]) == 1
          and increase(neuroslot_registry_laps_total[3m]) == 0
        for: 1m
        annotations:
          summary: The run is on but no lap has been driven for minutes; the console says what it waits for.
      - alert: CrashingOften
        expr: neuroslot_registry_failure_ratio > 0.3 and neuroslot_registry_running == 1
        for: 5m
        annotations:
          summary: Many laps end in a crash; clean the tyres and the track.
      - alert: TransitionsLost
        expr: delta(neuroslot_registry_transitions_lost[5m]) > 0
        annotations:
          summary: Transitions were lost, since Redis was emptied or away for too long.
      - alert: RedisNearlyFull
        expr: neuroslot_registry_redis_memory_bytes / (neuroslot_registry_redis_memory_limit_bytes > 0) > 0.9
        for: 1m
        annotations:
          summary: Redis is nearly out of memory; raise REDIS_MAXMEMORY or lower NEUROSLOT_RETENTION.
      - alert: DiskNearlyFull
        expr: neuroslot_registry_disk_free_bytes < 2^30
        for: 1m
        annotations:
          summary: Less than 1 GiB is left for the data folder; free some space.
