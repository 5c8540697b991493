# Each replica is one supervisor with a volume, and so profiles, of its own. See docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: hermes
spec:
  # No balancing: a profile is on one replica, which is reached as hermes-0.hermes.
  clusterIP: None
  # One failing gateway makes its pod unready, and must not hide the others.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: hermes-supervisor
  ports:
    - {name: api, port: 8642}
    - {name: dashboard, port: 9119}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hermes
spec:
  serviceName: hermes
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: hermes-supervisor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hermes-supervisor
    spec:
      # Gateways get 25 s to finish their work.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        fsGroup: 10000
        # The default would open every .env to the group at each start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hermes
          image: hermes-supervisor:dev
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          # Sandboxes run on an engine elsewhere. DOCKER_HOST comes from the Secret "hermes".
          env:
            - {name: DOCKER_TLS_VERIFY, value: "1"}
            - {name: DOCKER_CERT_PATH, value: /certs}
          envFrom:
            - secretRef: {name: hermes, optional: true}
          # Only a supervisor that does not answer is restarted. It restarts its gateways itself.
          startupProbe:
            exec: {command: [hermesctl, service, list]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          livenessProbe:
            exec: {command: [hermesctl, service, list]}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            exec: {command: [hermesctl, health]}
            periodSeconds: 10
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /opt/data}
            - {name: run, mountPath: /run/hermes}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/hermes/supervisor.d, readOnly: true}
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: hermes, optional: true}
        - name: certs
          secret: {secretName: hermes-engine, optional: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
