#!/usr/bin/env bash
# NATS, etcd and three agents on loopback. One sqlite3 shell plays a deadlock across their hosts, and
# then they elect a leader, whose host is killed.
# Usage: cluster.sh PROGRAM EXTENSION, such as: sql/cluster.sh build/bin/lockgraph build/lockgraph.so
set -euo pipefail
program=$(realpath "$(command -v "${1:?the lockgraph program}")")
extension=$(realpath "${2:?the path of lockgraph.so}")
PATH=$PATH:/usr/sbin

folder=$(mktemp -d)
started=()
clean_up() {
  ((${#started[@]} == 0)) || kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
}
trap clean_up EXIT
cd "$folder"
ln -s "$extension" lockgraph.so

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 30))
  until "${@:2}"; do
    if ((SECONDS > deadline)); then
      echo "Gave up waiting for $1." >&2
      tail ./*.log >&2
      exit 1
    fi
    sleep 0.05
  done
}
shell() { "${LOCKGRAPH_SQLITE3:-sqlite3}" -init /dev/null -bail -cmd '.load ./lockgraph' "$@"; }
sees_all() { [[ $(shell "$1.db" "SELECT sum(state = 'up') FROM lock_sites") == 4 ]]; }

nats-server -a 127.0.0.1 -p -1 >nats.log 2>&1 &
started+=($!)
await "the NATS server" grep -qs 'Server is ready' nats.log
url=nats://$(sed -n 's/.*client connections on //p' nats.log)

# etcd cannot have the kernel choose its ports, so it gets an address of its own.
address=127.$((RANDOM % 254 + 1)).$((RANDOM % 254 + 1)).1
etcd=http://$address:23790
etcd --listen-client-urls "$etcd" --advertise-client-urls "$etcd" --election-timeout 500 \
  --listen-peer-urls "http://$address:23800" >etcd.log 2>&1 &
started+=($!)

hosts=(jakarta bandung surabaya)
declare -A agent_of candidate_of
for host in "${hosts[@]}"; do
  shell "$host.db" "PRAGMA user_version = 1; SELECT lock_add_site('$host')" >/dev/null
  echo "lockgraph serve $host.db --nats $url --etcd $etcd --host $host"
  "$program" serve "$host.db" --nats "$url" --etcd "$etcd" --host "$host" --lease-ms 2000 \
    2>"$host.log" &
  started+=($!)
  agent_of[$host]=$!
done
for host in "${hosts[@]}"; do await "$host to meet the others" sees_all "$host"; done

# The shell keeps a connection to each host's database, and `.connection` goes between them.
shell jakarta.db <<'END'
.mode box --wrap 0
.connection 1
.open bandung.db
.load ./lockgraph
.connection 2
.open surabaya.db
.load ./lockgraph

.print "\nEach host has one site, and sees the others"
SELECT site, state, host FROM lock_sites WHERE site <> 'local' ORDER BY site;

.print "\nA transaction on each takes an account at home. T3 has the lowest priority."
.connection 0
SELECT lock_config('victim', 'lowest-priority') AS victim, lock_begin('T1', 3) AS txn,
       lock_request('T1', 'alice', 'X', 'jakarta') AS alice;
.connection 1
SELECT lock_config('victim', 'lowest-priority') AS victim, lock_begin('T2', 2) AS txn,
       lock_request('T2', 'bob', 'X', 'bandung') AS bob;
.connection 2
SELECT lock_config('victim', 'lowest-priority') AS victim, lock_begin('T3', 1) AS txn,
       lock_request('T3', 'carol', 'X', 'surabaya') AS carol;

.print "\nT3 asks for alice, and T2 for carol"
SELECT lock_request('T3', 'alice', 'X', 'jakarta') AS T3;
.connection 1
SELECT lock_request('T2', 'carol', 'X', 'surabaya') AS T2;
SELECT host, waiter, blocker, name FROM lock_cluster_waits ORDER BY waiter;

.print "\nT1 asks for bob, which closes a cycle that no one host can see"
.connection 0
SELECT lock_request('T1', 'bob', 'X', 'bandung') AS T1;

.print "\nThe agents find it and abort T3, so T2 can finish, and then T1"
.connection 1
SELECT lock_wait('T2', 30000) AS T2, lock_commit('T2') AS committed;
.connection 0
SELECT lock_wait('T1', 30000) AS T1, lock_commit('T1') AS committed;
SELECT victim, method, step.value ->> 'waiter' AS waiter, step.value ->> 'blocker' AS blocker,
       step.value ->> 'site' AS site
FROM lock_deadlocks, json_each(lock_deadlocks.path) AS step;
.connection 2
SELECT txn, state, reason FROM lock_transactions WHERE txn = 'T3';
END

printf '\nA site that fails over, and a candidate for leader on each host\n'
for host in "${hosts[@]}"; do await "$host to join etcd" grep -q 'joined the hosts' "$host.log"; done
shell jakarta.db "SELECT lock_add_site('global', 'failover')" >/dev/null
show_site() { shell -box "$1.db" "SELECT site, state, host FROM lock_sites WHERE site = 'global'"; }
has_leaders() { [[ $(wc -l <leaders) == "$1" ]]; }
touch leaders
for host in "${hosts[@]}"; do
  "$program" run "$host.db" leader --site global --timeout-ms 60000 -- \
    sh -c "echo $host leads, with the token \$LOCKGRAPH_TOKEN >>leaders; exec sleep 600" &
  started+=($!)
  candidate_of[$host]=$!
  await "a leader" has_leaders 1
done
show_site bandung
cat leaders

printf '\njakarta is the leader and the home of the site. Its agent and its candidate are killed.\n'
disown "${agent_of[jakarta]}" "${candidate_of[jakarta]}"
kill -KILL "${agent_of[jakarta]}" "${candidate_of[jakarta]}"
await "the next leader" has_leaders 2
show_site "$(tail -1 leaders | cut -d ' ' -f 1)"
tail -1 leaders
