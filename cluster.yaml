# ray up cluster.yaml      On AWS, from the root of the checkout. See docs/clusters.md
cluster_name: headwater
auth_mode: token
max_workers: 10
idle_timeout_minutes: 15

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
  # Ray itself opens SSH to the world, and every port to the cluster's own nodes.
  security_group:
    GroupName: headwater
    IpPermissions:
      # The gateway speaks plain HTTP: open it to your VPC, and put TLS in front.
      - IpProtocol: tcp
        FromPort: 8088
        ToPort: 8088
        IpRanges: [{ CidrIp: 172.31.0.0/16 }]

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # it runs Ray and the gateway, and takes no service
    node_config:
      InstanceType: m7i.xlarge
      # Ray's default image is Ubuntu 18.04, too old for Headwater's libraries.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 256, VolumeType: gp3, Encrypted: true }
      MetadataOptions: &metadata { HttpTokens: required }
  cpu:
    min_workers: 1
    max_workers: 10
    resources: {}
    node_config:
      InstanceType: m7i.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
      # Yours to make, with access to the bucket. Ray gives a role to the head alone.
      IamInstanceProfile: &worker-role { Name: headwater-worker }
  # Started only when a vllm-engine model asks for a GPU.
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
      IamInstanceProfile: *worker-role
    worker_setup_commands: # in place of setup_commands
      - &get-uv command -v uv || test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/install.sh | sh
      - ~/headwater/configs/ray-up/node install vllm

file_mounts:
  ~/headwater: .
  ~/.headwater/secrets.env: ~/.headwater/secrets.env
rsync_exclude: [.git, .env]
rsync_filter: [.gitignore]

setup_commands:
  - *get-uv
  - ~/headwater/configs/ray-up/node install
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ~/headwater/configs/ray-up/node run ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ~/headwater/configs/ray-up/node run ray start --address=$RAY_HEAD_IP:6379
