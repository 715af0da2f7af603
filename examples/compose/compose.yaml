x-node: &node
  build: ../..
  environment:
    TIDEGATE_TOKEN: ${TIDEGATE_TOKEN:?set TIDEGATE_TOKEN to a secret of your own}
  volumes:
    - ./proxy.toml:/etc/tidegate/proxy.toml:ro
  read_only: true
  # Must exceed drain_delay plus drain_timeout.
  stop_grace_period: 30s

services:
  edge-1:
    <<: *node
    hostname: edge-1
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9901:9901"]
  edge-2:
    <<: *node
    hostname: edge-2
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9902:9901"]
  shop:
    image: nginx:stable-alpine
    deploy:
      replicas: 2
  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes: [redis:/data]

volumes:
  redis:
