apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
clusterDNS: [192.0.2.1]
clusterDomain: cluster.local
resolvConf: ""
# Only the test's network namespace reaches the kubelet.
authentication:
  anonymous: { enabled: true }
  webhook: { enabled: false }
authorization: { mode: AlwaysAllow }
# The machine is slow, its disk is small, and it could not pull an image again.
runtimeRequestTimeout: 10m
evictionHard: { nodefs.available: 1% }
imageGCHighThresholdPercent: 100
