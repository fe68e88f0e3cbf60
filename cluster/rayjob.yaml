# A job for KubeRay 1.5.1 or later, with GPU workers that come and go. Set the image (see Dockerfile), then:
#   kubectl create configmap stimulus-manifest --from-file=manifest.yaml
#   kubectl create secret generic stimulus-s3 --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl apply -f cluster/rayjob.yaml
# The manifest needs s3:// images and output, and `resources: {device: cuda}` to scale up from no GPUs.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: stimuli
spec:
  entrypoint: factory run /manifest/manifest.yaml --address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 3 # a new attempt resumes
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec: # keep it off pre-emptible nodes
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: stimulus-factory:latest
              env:
                - {name: NVIDIA_VISIBLE_DEVICES, value: void} # or it would see GPUs that it was not given
              envFrom:
                - secretRef: {name: stimulus-s3}
              resources:
                requests: {cpu: "4", memory: 12Gi}
                limits: {cpu: "4", memory: 12Gi}
              volumeMounts:
                - {name: manifest, mountPath: /manifest}
          volumes:
            - name: manifest
              configMap: {name: stimulus-manifest}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: stimulus-factory:latest
                envFrom:
                  - secretRef: {name: stimulus-s3}
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
