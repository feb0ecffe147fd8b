# Each pod does one job at a time. docs/results.md says how workers scale.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dreamd-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: dreamd, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dreamd, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: dreamd:latest
          args: [worker, --health-port, "8437"]
          env:
            - {name: DREAMD_CONFIG, value: /config/config.toml}
          ports:
            - {name: http, containerPort: 8437}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: home, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: dreamd}
        - name: secrets
          secret: {secretName: dreamd, defaultMode: 288}  # 0440
        - name: home
          emptyDir: {sizeLimit: 256Mi}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
