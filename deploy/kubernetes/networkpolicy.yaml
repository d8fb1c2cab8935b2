apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sbxc
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: sbxc }
  policyTypes: [Ingress, Egress]
  ingress:
    # The other replicas, and the pods or whole namespaces that are labelled as clients.
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: sbxc }
        - podSelector:
            matchLabels: { sbxc-client: "true" }
        - namespaceSelector:
            matchLabels: { sbxc-client: "true" }
      ports:
        - { protocol: TCP, port: 8080 }
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: sbxc }
      ports:
        - { protocol: TCP, port: 8080 }
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    # The egress proxy dials for the sandboxes, within their template's rules. This rule keeps it to public addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 0.0.0.0/8
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 127.0.0.0/8
              - 168.63.129.16/32
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 224.0.0.0/4
              - 240.0.0.0/4
        - ipBlock:
            cidr: 2000::/3
            except: ["2001::/32"]
      ports:
        - { protocol: TCP, port: 80 }
        - { protocol: TCP, port: 443 }
