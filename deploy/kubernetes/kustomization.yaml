# Runs sbxc serve as several replicas behind the Service sbxc. docs/kubernetes.md says how to use it.
# An overlay names the namespace and the image. The Secret sbxc, with the keys tokens and replica-key, must exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - networkpolicy.yaml
configMapGenerator:
  - name: sbxc-templates
    files:
      - templates/base.sbx
