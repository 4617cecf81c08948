# Prometheus alert rules for hotrow. Add this file to `rule_files`, and scrape every instance's /metrics
# in a job named "hotrow". A sold-out item is no fault, so no rule counts refusals.
groups:
  - name: hotrow
    rules:
      - alert: HotrowInstanceDown
        expr: up{job="hotrow"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: HotrowStoreDown
        expr: hotrow_store_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use the store {{ $labels.store }}"
          description: Its items do not sell. It is out of reach or out of disk space, and the instance's log says which.

      - alert: HotrowRequestsFailing
        expr: |
          sum by (job) (rate(hotrow_requests_total{outcome=~"unavailable|outcome_unknown|overloaded"}[2m]))
            / sum by (job) (rate(hotrow_requests_total[2m])) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests end in a 503"
          description: Look for a store that is down or slow, a locked row, or a full lane.

      - alert: HotrowLanePanicked
        expr: increase(hotrow_lane_panics_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A lane on {{ $labels.instance }} met a bug"
          description: Keep the log, and run `hotrow audit`.

      - alert: HotrowTaskPanicked
        expr: increase(hotrow_task_panics_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A background task on {{ $labels.instance }} met a bug"
          description: It has started again. If this goes on, holds may not expire. Keep the log.

      - alert: HotrowDataDamaged
        expr: sum by (job) (rate(hotrow_requests_total{outcome=~"data_damaged"}[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Requests meet rows that hotrow cannot have written
          description: The instance's log names the item. Run `hotrow audit` on it.

      - alert: HotrowOrdersSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (rate(hotrow_request_seconds_bucket{route="place_order"}[5m]))) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: One order in a hundred takes more than a second

      # Half of the default queue.lane_depth.
      - alert: HotrowLaneFilling
        expr: hotrow_lane_depth_max > 16384
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} requests wait for one item on {{ $labels.instance }}"

      - alert: HotrowPoolExhausted
        expr: |
          histogram_quantile(0.99, sum by (instance, store, le) (rate(hotrow_pool_wait_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} waits for connections to {{ $labels.store }}"
          description: Move the busiest items to another store, or raise pool_size.

      - alert: HotrowRoundsRetried
        expr: |
          sum by (job) (rate(hotrow_retries_total[5m])) > 1
            and sum by (job) (rate(hotrow_retries_total[5m])) > sum by (job) (rate(hotrow_batch_size_count[5m])) / 4
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: There is more than one retry for every four commits
          description: Something else locks hot rows, or instances write to different Galera nodes.
