# All that fleetvet needs in a cluster: kubectl apply -f deployments/kubernetes.yaml
# docs/schedulers.md explains it. Run the flows as the service account, or bind the two roles to your own user.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetvet
  labels:
    # A test reads the kernel log, and one of several nodes uses the host's network. "baseline" allows neither.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fleetvet
value: 0
preemptionPolicy: Never
description: A test of a node never takes the place of a user's pod.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetvet
  namespace: fleetvet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetvet
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}  # whose GPUs are in use, and how a test is going
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}  # only for `fleetvet apply --yes`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetvet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetvet}
subjects:
  - {kind: ServiceAccount, name: fleetvet, namespace: fleetvet}
---
# Only for `launcher: kubernetes`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetvet
  namespace: fleetvet
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetvet
  namespace: fleetvet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetvet}
subjects:
  - {kind: ServiceAccount, name: fleetvet, namespace: fleetvet}
