#!/usr/bin/env bash
# An MQTT broker, a simulated panel and a bridge on loopback. Three requests race, and then do not.
# Usage: switches.sh PROGRAM EXTENSION, such as: sql/switches.sh build/bin/lockgraph build/lockgraph.so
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
    ((SECONDS <= deadline)) || { echo "Gave up waiting for $1." && tail ./*.log && exit 1; } >&2
    sleep 0.05
  done
}
shell() {
  "${LOCKGRAPH_SQLITE3:-sqlite3}" -init /dev/null -bail -cmd '.load ./lockgraph' -cmd '.timeout 5000' "$@"
}
publish() { mosquitto_pub -h 127.0.0.1 -p "$port" -t "$1" -m "$2"; }
bits() { echo "$(($1 >> 2 & 1))$(($1 >> 1 & 1))$(($1 & 1))"; }
has_obeyed() { (($(grep -c . obeyed.log) >= $1)); }
has_channels() { [[ $(shell home.db "SELECT count(*) FROM switch_state WHERE $1") == 3 ]]; }
show_panel() {
  while read -r mask; do echo "  the panel is told $(bits "$mask")"; done <obeyed.log
  echo "  it ends with $(bits "$(tail -1 obeyed.log)")"
}

# Mosquitto cannot be asked for a free port, and ends at once where its port is taken.
has_started() {
  grep -qs ' running$' broker.log && return
  [[ -n ${port:-} ]] && kill -0 "${started[0]}" 2>/dev/null && return 1
  port=$((20000 + RANDOM % 10000))
  printf '%s\n' "listener $port 127.0.0.1" "allow_anonymous true" "user $(id -un)" >broker.conf
  mosquitto -c broker.conf 2>broker.log &
  started=($!)
  return 1
}
await "the broker" has_started

# The panel takes all three lamps in one number, and reports them a moment later.
panel() {
  local lamps=0 topic mask
  while read -r topic mask; do
    touch listening
    if [[ $topic == hall/set ]]; then
      lamps=$mask
      echo "$lamps" >>obeyed.log
      sleep 0.1
    fi
    publish hall/state "$lamps" 2>/dev/null || return 0
  done <commands
}
mkfifo commands
touch obeyed.log
panel &
mosquitto_sub -h 127.0.0.1 -p "$port" -v -t hall/set -t hall/get >commands &
started+=($!)
is_listening() { publish hall/get '' && [[ -e listening ]]; }
await "the panel" is_listening

echo "A hub turns on three lamps. Each request adds its own bit to the last report, 000:"
for lamp in 1 2 3; do publish hall/set $((1 << (lamp - 1))); done
await "three commands" has_obeyed 3
show_panel

publish hall/set 0
await "the lamps to go off" has_obeyed 4
: >obeyed.log

echo '{"hall": {"kind": "mask", "topic": "hall", "channels": 3}}' >devices.json
shell home.db "PRAGMA journal_mode = WAL" >/dev/null
printf '\n%s\n' "devices.json has $(<devices.json)"
echo "lockgraph bridge home.db --mqtt mqtt://127.0.0.1:$port --devices devices.json"
"$program" bridge home.db --mqtt "mqtt://127.0.0.1:$port" --devices devices.json 2>bridge.log &
started+=($!)
await "the bridge to hear from the panel" has_channels "online AND reported = 0"

printf '\n%s\n' "The same three requests, at once, as ON to lockgraph/hall/<lamp>/set:"
requests=()
for lamp in 1 2 3; do
  publish "lockgraph/hall/$lamp/set" ON &
  requests+=($!)
done
wait "${requests[@]}"
await "three lamps" has_channels "reported = 1 AND status = 'confirmed'"
show_panel
shell -box home.db "SELECT * FROM switch_state"
