# ray up configs/ray-up/own-hosts.yaml      From the root of the checkout. See docs/clusters.md
cluster_name: headwater
auth_mode: token

# Addresses on a private network: Ray listens on every interface of these hosts.
provider:
  type: local
  head_ip: 10.77.0.10
  worker_ips: [10.77.0.11]

# The head gets a copy of this key, to start the workers. Make one for this cluster alone.
auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/headwater

file_mounts:
  ~/headwater: .
  ~/.headwater/secrets.env: ~/.headwater/secrets.env
rsync_exclude: [.git, .env]
rsync_filter: [.gitignore]

setup_commands:
  - ~/headwater/configs/ray-up/node install
head_start_ray_commands:
  - ray stop
  # On hosts that are listed by hand, Ray 2.61's default autoscaler never starts the workers.
  - RAY_enable_autoscaler_v2=0 ~/headwater/configs/ray-up/node run ray start --head --port=6379
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ~/headwater/configs/ray-up/node run ray start --address=$RAY_HEAD_IP:6379
