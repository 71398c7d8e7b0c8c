# Patroni's configuration for one server of a Damson node. docs/failover.md says how to use it.
# Change the lines marked CHANGE, and keep the file private: it holds passwords.

namespace: /damson/shop  # CHANGE: the cluster
scope: segment0          # CHANGE: the node. Its primary and its standbys have the same scope
name: segment0a          # CHANGE: this server

etcd3:
  hosts: [etcd1:2379, etcd2:2379, etcd3:2379]  # CHANGE

restapi:
  listen: 10.0.0.10:8008           # CHANGE
  connect_address: 10.0.0.10:8008  # CHANGE
  authentication:
    username: patroni
    password: CHANGE

# Read once, by the first server of a scope. Later, use "patronictl edit-config".
bootstrap:
  initdb:
    - encoding: UTF8
    - locale: C.UTF-8
    - data-checksums
  dcs:
    # A lost host is replaced once its lease of `ttl` seconds has run out.
    ttl: 20
    loop_wait: 2
    retry_timeout: 8
    primary_start_timeout: 20
    # Only a standby that has every acknowledged commit is promoted. Damson relies on this.
    synchronous_mode: true
    # If true, a node that has no standby stops serving, rather than go on with one copy.
    synchronous_mode_strict: false
    postgresql:
      use_pg_rewind: true
      use_slots: true
      parameters:
        shared_preload_libraries: damson
        # On a segment, 20 more than the coordinator has clients.
        max_connections: 120
        max_prepared_transactions: 120
        max_worker_processes: 16
        max_wal_size: 4GB
        wal_keep_size: 1GB
        # A lost server's slot must not fill the disk.
        max_slot_wal_keep_size: 64GB

postgresql:
  listen: 10.0.0.10:5432                  # CHANGE
  connect_address: 10.0.0.10:5432         # CHANGE
  data_dir: /var/lib/postgresql/segment0  # CHANGE
  bin_dir: /usr/lib/postgresql/15/bin
  pgpass: /var/lib/postgresql/segment0.pgpass  # CHANGE
  authentication:
    superuser:
      username: postgres
      password: CHANGE
      sslmode: verify-full
      sslrootcert: /etc/damson/ca.crt
    replication:
      username: replicator
      password: CHANGE
      sslmode: verify-full
      sslrootcert: /etc/damson/ca.crt
  # Otherwise Patroni may call its own server "localhost", which the certificate does not.
  use_unix_socket: true
  use_unix_socket_repl: true
  parameters:
    unix_socket_directories: /var/run/postgresql
    ssl: "on"
    ssl_cert_file: /etc/damson/server.crt  # for the name or address that the others use
    ssl_key_file: /etc/damson/server.key
  pg_hba:
    - local all all scram-sha-256
    - local replication replicator scram-sha-256
    - hostssl all all samenet scram-sha-256
    - hostssl replication replicator samenet scram-sha-256

# With a watchdog device, a primary whose Patroni has died is reset before a standby takes over.
watchdog:
  mode: automatic
