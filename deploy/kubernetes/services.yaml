# Clients use this Service.
apiVersion: v1
kind: Service
metadata:
  name: sbxc
spec:
  selector: { app.kubernetes.io/name: sbxc }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
# This Service gives each replica the name by which the others reach it.
apiVersion: v1
kind: Service
metadata:
  name: sbxc-replicas
spec:
  clusterIP: None
  # A replica that drains is not ready, but its sandboxes still run.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: sbxc }
  ports:
    - { name: http, port: 8080, targetPort: http }
