# Each replica is one supervisor with a volume, and so profiles, of its own. Each sandbox is a pod in the
# namespace hermes-sandboxes. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: hermes-sandboxes
  labels:
    # Without this, the right to make a pod here would be root on every node.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hermes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hermes
  namespace: hermes-sandboxes
rules:
  # The patch gives a pod the label that cuts it off.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, patch, delete]}
  # A WebSocket begins as a get.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, create, delete]}
  # Events say why a pod cannot start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hermes
  namespace: hermes-sandboxes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hermes}
subjects:
  # This is the namespace of the supervisors. Change it if kubectl's is another.
  - {kind: ServiceAccount, name: hermes, namespace: default}
---
# Nothing needs to connect to a sandbox: its ports are reached through the supervisor.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hermes-no-ingress
  namespace: hermes-sandboxes
spec:
  podSelector:
    matchLabels: {hermes-agent: "1"}
  policyTypes: [Ingress]
---
# For docker_network: false, and for egress rules.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hermes-no-network
  namespace: hermes-sandboxes
spec:
  podSelector:
    matchLabels: {hermes-network: none}
  policyTypes: [Ingress, Egress]
---
# Variables for the supervisors, which the Secret "hermes" overrides.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hermes-defaults
data:
  TERMINAL_BACKEND: kubernetes
  # Sandboxes run this image if their default one cannot be pulled.
  HERMES_IMAGE: hermes-supervisor:dev
---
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
      serviceAccountName: hermes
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
          # These are for sandboxes on a Docker engine elsewhere, if the Secret "hermes" names one.
          env:
            - {name: DOCKER_TLS_VERIFY, value: "1"}
            - {name: DOCKER_CERT_PATH, value: /certs}
          envFrom:
            - configMapRef: {name: hermes-defaults}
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
