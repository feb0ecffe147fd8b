# One shard's settings, for schedulers and workers alike. docs/cluster.md has the steps and the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dreamd
data:
  config.toml: |
    timezone = "UTC"

    [database]
    url_file = "/secrets/database-url"

    [cluster]
    enabled = true
    # Agents ask the API. No pod keeps anybody's text on its disk.
    files = false

    [http]
    host = "0.0.0.0"
    # Add the name by which it is reached from outside this namespace.
    names = ["dreamd"]

    [log]
    format = "json"

    #[chat]
    #base_url = "http://models:8000/v1"
    #model = "qwen3:14b"
    #api_key_file = "/secrets/chat-key"
