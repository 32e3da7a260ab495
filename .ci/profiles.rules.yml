# promtool's tests of the alert rules in docs/production.md. Each has instances that must stay quiet.
rule_files: [rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'allocator_live_bytes{instance="leaks"}', values: 1000000000+2000000x400 }
      - { series: 'allocator_live_bytes{instance="steady"}', values: 1000000000+0x400 }
      - { series: 'allocator_live_bytes{instance="warmed up"}', values: 0+100000000x10 1000000000+0x390 }
      - { series: 'allocator_live_bytes{instance="burst"}', values: 1000000000+0x340 3000000000+0x30 1000000000+0x30 }
    alert_rule_test:
      - eval_time: 30h
        alertname: HeapKeepsGrowing
        exp_alerts:
          - exp_labels: { instance: leaks }
            exp_annotations: { summary: "Live bytes keep growing: compare two heap profiles." }
  - interval: 5m
    input_series:
      - { series: 'gc_cgroup_used_bytes{instance="full"}', values: 900+0x6 }
      - { series: 'gc_cgroup_limit_bytes{instance="full"}', values: 1000+0x6 }
      - { series: 'gc_cgroup_used_bytes{instance="roomy"}', values: 800+0x6 }
      - { series: 'gc_cgroup_limit_bytes{instance="roomy"}', values: 1000+0x6 }
    alert_rule_test:
      - eval_time: 15m
        alertname: MemoryNearLimit
        exp_alerts:
          - exp_labels: { instance: full }
            exp_annotations: { summary: "The cgroup is near its memory limit." }
  - interval: 5m
    input_series:
      - { series: 'gc_process_resident_bytes{instance="fragmented"}', values: 3000000000+0x30 }
      - { series: 'allocator_live_bytes{instance="fragmented"}', values: 1000000000+0x30 }
      - { series: 'gc_process_resident_bytes{instance="dense"}', values: 3000000000+0x30 }
      - { series: 'allocator_live_bytes{instance="dense"}', values: 2500000000+0x30 }
      - { series: 'gc_process_resident_bytes{instance="small"}', values: 30000000+0x30 }
      - { series: 'allocator_live_bytes{instance="small"}', values: 1000000+0x30 }
    alert_rule_test:
      - eval_time: 2h
        alertname: ResidentFarAboveLive
        exp_alerts:
          - exp_labels: { instance: fragmented }
            exp_annotations: { summary: "Fragmentation, or memory from outside Rust's allocator." }
