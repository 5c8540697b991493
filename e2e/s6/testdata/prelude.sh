# What the comparisons with s6 share. $1 is the scan folder, and $2 a folder to work in.
scan=$1 work=$2
mkdir -p "$work" && cd "$work" && : >events

# show prints a command, what it prints and its exit code.
show() {
	echo "\$ ${*//$scan/SCAN}"
	env "$@"
	echo "[$?]"
}

# soon waits until a command succeeds.
soon() {
	for _ in {1..6000}; do
		"$@" >/dev/null && return
		sleep 0.02
	done
	echo "never: $*"
	exit 1
}

# script writes an executable, in which `note` adds a line to the events.
script() {
	mkdir -p "$(dirname "$1")"
	printf '#!/bin/bash\nnote() { echo "$*" >>%s/events; }\n%s\n' "$work" "$2" >"$1"
	chmod +x "$1"
}

# noted waits for an event, for the first time or the given one.
noted() { soon has "$1" "${2:-1}"; }
has() { [ "$(grep -cx "$1" events)" -ge "$2" ]; }

supervise() {
	ln -s "$work/$1" "$scan/$1"
	s6-svscanctl -a "$scan"
	soon s6-svok "$scan/$1"
	soon s6-svstat "$scan/$1"
}

says() { [ "$(s6-svstat "$1" "$2")" = "$3" ]; }

