# Needs the claims portent-models and portent-data: see docs/cluster.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: portent-batch
spec:
  completionMode: Indexed
  completions: 4  # The same number as in --shard.
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      # An evicted shard resumes, at no cost to its retries.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # Bad flags are as bad for every shard.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
      # The shard is complete, but some of its records failed. The other shards go on.
      - action: FailIndex
        onExitCodes: {operator: In, values: [3]}
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: portent
          image: portent:0.1.0
          args:
            - batch
            - /models/my_model
            - --input=/data/input/*.jsonl
            - --output=/data/output
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --json
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: portent-models, readOnly: true}
        - name: data
          persistentVolumeClaim: {claimName: portent-data}
