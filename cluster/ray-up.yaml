# Spot GPUs on AWS. Set the image (see Dockerfile), the region, the machine image and the two instance profiles, then:
#   ray up cluster/ray-up.yaml
#   ray rsync-up cluster/ray-up.yaml manifest.yaml /work/manifest.yaml
#   ray exec cluster/ray-up.yaml 'factory run /work/manifest.yaml --address auto'
#   ray down cluster/ray-up.yaml
# The manifest needs s3:// images and output, and `resources: {device: cuda}` to scale up from no GPUs.
cluster_name: stimuli
max_workers: 16
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: stimulus-factory:latest
  container_name: stimuli

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: ami-00000000 # one with Docker and the NVIDIA driver, such as a Deep Learning Base AMI
      # Ray's default role lacks iam:PassRole, without which the head cannot start a worker that has a role. This one
      # needs AmazonEC2FullAccess, the bucket, and iam:PassRole on the role (not the profile) of `stimuli-s3`.
      IamInstanceProfile: {Name: stimuli-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {}
    node_config:
      InstanceType: g6.xlarge
      ImageId: ami-00000000
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: stimuli-s3} # may read and write the bucket; workers get no credentials otherwise
      BlockDeviceMappings: *disk

setup_commands: []
head_setup_commands: []
