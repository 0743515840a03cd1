# Two proxies behind one Service. Set the image and the two addresses, then:
#
#   kubectl create secret generic readthrough --from-file=redis-password --from-file=mysql-password
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: readthrough
data:
  mapping.yaml: |
    rules:
      member:
        key: "member:{id}"
        type: json
        table: tb_member
        columns: [id, username, email]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: readthrough
spec:
  replicas: 2
  selector:
    matchLabels: {app: readthrough}
  template:
    metadata:
      labels: {app: readthrough}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9380"
    spec:
      automountServiceAccountToken: false
      # A Service called readthrough would add READTHROUGH_ variables of its own.
      enableServiceLinks: false
      containers:
        - name: readthrough
          image: readthrough:dev
          env:
            - {name: READTHROUGH_MAPPING, value: /etc/readthrough/mapping.yaml}
            - {name: READTHROUGH_LISTEN, value: ":6380"}
            - {name: READTHROUGH_METRICS, value: ":9380"}
            - {name: READTHROUGH_REDIS, value: "redis://redis:6379"}
            - {name: READTHROUGH_MYSQL, value: "mysql://readthrough@mysql:3306/shop"}
            - {name: READTHROUGH_REDIS_PASSWORD_FILE, value: /run/secrets/readthrough/redis-password}
            - {name: READTHROUGH_MYSQL_PASSWORD_FILE, value: /run/secrets/readthrough/mysql-password}
          ports:
            - {name: redis, containerPort: 6380}
            - {name: metrics, containerPort: 9380}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          lifecycle:
            # Keeps accepting until the Service has stopped sending new connections here.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "1", memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder, not a subPath, so that an edit of the ConfigMap arrives and is reloaded.
            - {name: mapping, mountPath: /etc/readthrough, readOnly: true}
            - {name: passwords, mountPath: /run/secrets/readthrough, readOnly: true}
      volumes:
        - {name: mapping, configMap: {name: readthrough}}
        - {name: passwords, secret: {secretName: readthrough}}
---
apiVersion: v1
kind: Service
metadata:
  name: readthrough
spec:
  selector: {app: readthrough}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: readthrough
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: readthrough}
