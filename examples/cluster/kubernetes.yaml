# Workers for servers that you already run. This file is checked against Kubernetes' schemas, and has not been run.
#
# The secret `sprag` holds SPRAG_POSTGRES_URL, TEMPORAL_ADDRESS, a provider's key, and git's credentials for origin.
apiVersion: batch/v1
kind: Job
metadata:
  name: sprag-init
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      containers:
        - name: init
          image: sprag-worker
          args: [cluster, init]
          envFrom: [{ secretRef: { name: sprag } }]
---
# A pod keeps its volume, and so its clones and its tasks' checkouts.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sprag-worker
spec:
  replicas: 3
  serviceName: sprag-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: sprag-worker }
  template:
    metadata:
      labels: { app: sprag-worker }
    spec:
      # Longer than --drain-seconds.
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: worker
          image: sprag-worker
          args: [worker, --slots=4, --metrics=0.0.0.0:9464]
          envFrom: [{ secretRef: { name: sprag } }]
          ports: [{ name: metrics, containerPort: 9464 }]
          readinessProbe:
            httpGet: { path: /metrics, port: metrics }
          resources:
            requests: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: home, mountPath: /home/sprag }]
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: sprag-worker
spec:
  clusterIP: None
  selector: { app: sprag-worker }
  ports: [{ name: metrics, port: 9464 }]
