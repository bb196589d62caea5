# An InferenceService's storageUri is served as a folder of models, as it is by KServe's runtime for Triton.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: portent
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: onnx, version: "1", autoSelect: true, priority: 2}
    - {name: gguf, autoSelect: true, priority: 2}
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: portent:0.1.0
      # KServe's gateway does the checking. The port is given since a Service named portent sets PORTENT_PORT.
      args: [serve, /mnt/models, --host=0.0.0.0, --port=8080, --no-auth, --log-format=json]
      ports:
        - {containerPort: 8080, protocol: TCP}
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: state, mountPath: /state}
  volumes:
    - name: state
      emptyDir: {}
