apiVersion: v1
kind: Service
metadata:
  name: dreamd
spec:
  selector: {app.kubernetes.io/name: dreamd, app.kubernetes.io/component: scheduler}
  ports:
    - {name: http, port: 8437, targetPort: http}
---
# A StatefulSet for its stable names: light's ticks and the files already read are recorded by host name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dreamd-scheduler
spec:
  replicas: 2
  serviceName: dreamd
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: dreamd, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dreamd, app.kubernetes.io/component: scheduler}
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
        - name: scheduler
          image: dreamd:latest
          args: [run]
          env:
            - {name: DREAMD_CONFIG, value: /config/config.toml}
            # Otherwise each pod would make up a token of its own.
            - {name: DREAMD_HTTP__TOKEN_FILE, value: /secrets/http-token}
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
            requests: {cpu: 250m, memory: 512Mi}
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
