# Needs the claim portent-models and the secret portent-keys: see docs/cluster.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portent
spec:
  # No `replicas`, or each apply would undo the autoscaler's choice.
  selector:
    matchLabels: {app.kubernetes.io/name: portent}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: portent}
    spec:
      enableServiceLinks: false  # They would set PORTENT_PORT to a URL.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35  # The pause before stopping, the drain, and some to spare.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: portent
          image: portent:0.1.0
          args: [serve, /models, --host=0.0.0.0, --drain-timeout=25, --log-format=json]
          env:
            - name: PORTENT_REPLICA
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
          # Portent listens before it loads models, so a slow load needs no startup probe.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # Connections keep coming until every node has dropped the endpoint.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}  # Portent sizes its threads and its memory for models by these.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: keys, mountPath: /state/keys.db, subPath: keys.db, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: portent-models, readOnly: true}
        - name: state
          emptyDir: {}  # One server holds a state folder, so each pod has its own.
        - name: keys
          secret: {secretName: portent-keys}
---
apiVersion: v1
kind: Service
metadata:
  name: portent
spec:
  selector: {app.kubernetes.io/name: portent}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# A session lives in one pod. This is a second Service so that predictions are still spread out.
apiVersion: v1
kind: Service
metadata:
  name: portent-sessions
spec:
  selector: {app.kubernetes.io/name: portent}
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 3600}  # --session-timeout
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: portent
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: portent}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 900  # A pod takes its sessions with it.
