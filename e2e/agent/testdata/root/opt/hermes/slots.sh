# What the stand-in's command line and its boot hook share. A slot is a gateway's s6 service folder.

export HERMES_HOME=${HERMES_HOME:-/opt/data}
volume=${HERMES_HOME%/profiles/*}

home_of() { if [ "$1" = default ]; then echo "$volume"; else echo "$volume/profiles/$1"; fi; }

# A folder is a profile only if it has a SOUL.md.
all_profiles() {
	echo default
	for soul in "$volume"/profiles/*/SOUL.md; do
		[ ! -e "$soul" ] || basename "${soul%/*}"
	done
}

# get_state HOME KEY prints a text or a list of gateway_state.json, as JSON.
get_state() {
	[ ! -e "$1/gateway_state.json" ] || sed -nE "s/.*\"$2\": ?(\"[^\"]*\"|\[[^]]*\]).*/\1/p" "$1/gateway_state.json"
}

# set_state HOME KEY JSON replaces the file, and keeps the other keys that the stand-in knows.
# A stop and the gateway that it ends write at the same time, so they take a lock.
set_state() (
	exec 8>"$1/state.lock" && flock 8
	fields=
	for key in gateway_state desired_state served_profiles; do
		if [ $key = "$2" ]; then value=$3; else value=$(get_state "$1" $key); fi
		[ -z "$value" ] || fields+="${fields:+, }\"$key\": $value"
	done
	echo "{$fields}" >"$1/state.$$"
	mv "$1/state.$$" "$1/gateway_state.json"
)

# write_slot PROFILE up|down builds the folder under another name, and moves it into place.
write_slot() {
	local draft=/run/service/gateway-$1.tmp flag=
	[ "$1" = default ] || flag="-p $1"
	mkdir -p "$draft"/{,log/}{event,supervise/event}
	mkfifo -m 660 "$draft"/{,log/}supervise/control
	echo longrun >"$draft/type"
	[ "$2" = up ] || touch "$draft/down"
	cat >"$draft/run" <<-END
		#!/command/with-contenv bash
		cd /opt/data && export HOME=/opt/data HERMES_S6_SUPERVISED_CHILD=1
		exec /opt/hermes/docker/as-hermes /opt/hermes/.venv/bin/hermes $flag gateway run
	END
	cat >"$draft/log/run" <<-END
		#!/command/with-contenv bash
		mkdir -p $volume/logs/gateways/$1
		exec /opt/hermes/docker/as-hermes s6-log 1 n10 s1000000 T $volume/logs/gateways/$1
	END
	# Newer versions keep a gateway down after the exit codes 0 and 78.
	if [ -e "$volume/multiplex" ]; then
		printf '#!/bin/sh\ncase $1 in 0 | 78) exit 125 ;; esac\n' >"$draft/finish"
		chmod +x "$draft/finish"
	fi
	chmod +x "$draft"/{,log/}run
	mv -T "$draft" "${draft%.tmp}" 2>/dev/null || { rm -rf "$draft" && false; }
}
