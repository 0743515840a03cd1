# Each test lists everything that fires, beside series that must not. Samples are a minute apart.
rule_files: [alerts.yml]

tests:
  - name: a missed scrape is not an outage, and other jobs are not ours
    interval: 1m
    input_series:
      - {series: 'up{job="readthrough",instance="bad"}', values: 1 0x9}
      - {series: 'up{job="readthrough",instance="blip"}', values: 1x4 0 1x4}
      - {series: 'up{job="node",instance="other"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughDown",instance="bad"}', value: 1}]

  - name: one node of two
    interval: 1m
    input_series:
      - {series: 'readthrough_redis_up{instance="a",node="bad"}', values: 1 0x9}
      - {series: 'readthrough_redis_up{instance="a",node="good"}', values: 1x9}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughRedisDown",node="bad"}', value: 1}]

  - name: a proxy without rules stays quiet
    interval: 1m
    input_series:
      - {series: 'readthrough_mysql_up{instance="bad"}', values: 0x9}
      - {series: 'readthrough_mysql_queries_total{instance="bad",rule="r"}', values: 0x9}
      - {series: 'readthrough_mysql_up{instance="plain"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughMySQLDown",instance="bad"}', value: 1}]

  - name: MySQL answers pings, but the breaker is open
    interval: 1m
    input_series:
      - {series: 'readthrough_mysql_up{instance="bad"}', values: 1x9}
      - {series: 'readthrough_mysql_breaker_open{instance="bad"}', values: 1x9}
      - {series: 'readthrough_mysql_queries_total{instance="bad",rule="r"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughMySQLDown",instance="bad"}', value: 1}]

  - name: 2% fires and 0.5% does not
    interval: 1m
    input_series:
      - {series: 'readthrough_lookups_total{instance="a",rule="bad",result="hit"}', values: 0+980x10}
      - {series: 'readthrough_lookups_total{instance="a",rule="bad",result="error"}', values: 0+20x10}
      - {series: 'readthrough_lookups_total{instance="a",rule="good",result="hit"}', values: 0+995x10}
      - {series: 'readthrough_lookups_total{instance="a",rule="good",result="error"}', values: 0+5x10}
    promql_expr_test:
      - expr: count by (alertname, rule) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="ReadthroughLookupsFailing",rule="bad"}', value: 1}]

  - name: only for a rule with real traffic
    interval: 1m
    input_series:
      - {series: 'readthrough_lookups_total{instance="a",rule="bad",result="hit"}', values: 0+400x45}
      - {series: 'readthrough_lookups_total{instance="a",rule="bad",result="miss"}', values: 0+600x45}
      - {series: 'readthrough_lookups_total{instance="a",rule="good",result="hit"}', values: 0+600x45}
      - {series: 'readthrough_lookups_total{instance="a",rule="good",result="miss"}', values: 0+400x45}
      - {series: 'readthrough_lookups_total{instance="a",rule="quiet",result="hit"}', values: 0x45}
      - {series: 'readthrough_lookups_total{instance="a",rule="quiet",result="miss"}', values: 0+60x45}
    promql_expr_test:
      - expr: count by (alertname, rule) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{alertname="ReadthroughHitRateLow",rule="bad"}', value: 1}]

  - name: a tenth of the loads take over half a second
    interval: 1m
    input_series:
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="bad",le="0.5"}', values: 0+90x15}
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="bad",le="1"}', values: 0+100x15}
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="bad",le="+Inf"}', values: 0+100x15}
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="good",le="0.5"}', values: 0+100x15}
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="good",le="1"}', values: 0+100x15}
      - {series: 'readthrough_load_duration_seconds_bucket{instance="a",rule="good",le="+Inf"}', values: 0+100x15}
    promql_expr_test:
      - expr: count by (alertname, rule) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReadthroughLoadsSlow",rule="bad"}', value: 1}]

  - name: a burst that is worked off stays quiet
    interval: 1m
    input_series:
      - {series: 'readthrough_binlog_lag_seconds{instance="bad"}', values: 0+30x9}
      - {series: 'readthrough_binlog_lag_seconds{instance="burst"}', values: 0x4 30 0x4}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughBinlogLate",instance="bad"}', value: 1}]

  - name: a feed that is off on purpose stays quiet
    interval: 1m
    input_series:
      - {series: 'readthrough_binlog_state{instance="bad",state="disconnected"}', values: 1x9}
      - {series: 'readthrough_binlog_state{instance="plain",state="disconnected"}', values: 0x9}
      - {series: 'readthrough_binlog_state{instance="plain",state="off"}', values: 1x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughBinlogDisconnected",instance="bad"}', value: 1}]

  - name: one failure is enough
    interval: 1m
    input_series:
      - {series: 'readthrough_reloads_total{instance="bad",result="error"}', values: 0 0 1x7}
      - {series: 'readthrough_reloads_total{instance="good",result="ok"}', values: 0 0 1x7}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughReloadFailed",instance="bad"}', value: 1}]

  - name: one refusal stays quiet
    interval: 1m
    input_series:
      - {series: 'readthrough_refused_total{instance="bad",reason="clients"}', values: 0+5x15}
      - {series: 'readthrough_refused_total{instance="once",reason="clients"}', values: 0x12 1x3}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReadthroughRefusing",instance="bad"}', value: 1}]

  - name: one panic is enough
    interval: 1m
    input_series:
      - {series: 'readthrough_panics_total{instance="bad"}', values: 0 0 1x7}
      - {series: 'readthrough_panics_total{instance="good"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="ReadthroughPanicked",instance="bad"}', value: 1}]

  - name: one failure stays quiet
    interval: 1m
    input_series:
      - {series: 'readthrough_job_failures_total{instance="a",name="bad"}', values: 0+1x15}
      - {series: 'readthrough_job_failures_total{instance="a",name="once"}', values: 0x12 1x3}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="ReadthroughJobFailing",name="bad"}', value: 1}]
