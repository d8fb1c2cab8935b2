apiVersion: v1
kind: PersistentVolume
metadata:
  name: work
spec:
  capacity: { storage: 100Mi }
  accessModes: [ReadWriteOnce]
  hostPath: { path: /srv/work }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: work
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 100Mi }
