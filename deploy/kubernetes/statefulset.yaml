apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sbxc
spec:
  replicas: 2
  serviceName: sbxc-replicas
  # No replica depends on another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: sbxc }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sbxc }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false
      # This covers the preStop hook, the drain of 25 seconds, and the removal of the workspaces.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: sbxc }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: Unconfined }
        appArmorProfile: { type: Unconfined }
      containers:
        - name: sbxc
          image: sbxc
          args:
            - serve
            - --listen=:8080
            - --behind-proxy
            - --policies=/templates
            - --tokens=/secrets/tokens
            - --tenant-sandboxes=4
            - --replica=$(ORDINAL)
            # A name that does not resolve is a replica that does not run, so the set can grow to 16 without a restart.
            - --replica-urls=http://sbxc-{0..15}.sbxc-replicas.$(NAMESPACE).svc.cluster.local.:8080
            - --replica-key=/secrets/replica-key
          env:
            - { name: HOME, value: /home/user }
            - name: ORDINAL
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # A restart ends every sandbox of the replica, so this probe waits for a minute.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The Service stops sending new connections before the drain begins.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { memory: 1Gi, cpu: 500m }
            limits: { memory: 5Gi }
          securityContext:
            procMount: Unmasked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: templates, mountPath: /templates, readOnly: true }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: home, mountPath: /home/user }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: templates, configMap: { name: sbxc-templates } }
        - { name: secrets, secret: { secretName: sbxc, defaultMode: 0440 } }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
