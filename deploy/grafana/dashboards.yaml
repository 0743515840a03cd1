apiVersion: 1
providers:
  - name: readthrough
    type: file
    options:
      path: /etc/grafana/dashboards
