# A worker on every GPU node. The Secret `fleetvet` holds PREFECT_API_URL and PREFECT_API_AUTH_STRING.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fleetvet-worker
spec:
  selector:
    matchLabels: {app: fleetvet-worker}
  template:
    metadata:
      labels: {app: fleetvet-worker}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: your-registry/fleetvet  # any PyTorch image with fleetvet installed
          command: [fleetvet, worker]
          securityContext:
            capabilities: {add: [SYSLOG]}  # for dmesg
          envFrom:
            - secretRef: {name: fleetvet}
          env:
            - name: FLEETVET_NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # It sees every GPU and reserves none. The verifier leaves a GPU alone that is in use.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared-memory  # NCCL needs more than a container's 64 MB
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
