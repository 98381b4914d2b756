apiVersion: 1
providers:
  - name: neuroslot
    type: file
    options:
      path: /etc/grafana/dashboards
