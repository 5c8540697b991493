package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hermes-supervisor/internal/text/suggest"
)

// The names of the series that targets refer to.
const (
	ours        = "hermes-supervisor"
	oursPaused  = "ours, with pauses"
	pebble      = "Pebble"
	bareShell   = "bash -c true"
	s6          = "s6"
	runit       = "runit"
	supervisord = "supervisord"
	s6Log       = "s6-log"
	gosu        = "gosu"
	dockerExec  = "docker exec"
	restic      = "restic"
	rsync       = "rsync --link-dest"
	grep        = "grep -r"
	dockerRun   = "docker run + exec"
	direct      = "direct"
	added       = "the difference"

	smallStream, wholeStream = "ours, 100 MB", "ours, 1 GB"
)

// workload is one set-up, which may feed several rows.
type workload struct {
	name    string
	measure func(*bench, context.Context) error
}

const (
	onHundred    = "100 services"
	onThousand   = "1,000 services"
	onRestore    = "restoring gateways"
	onLogs       = "logs"
	onPrivileges = "dropping privileges"
	onSandbox    = "sandboxes"
	onTree       = "20,000 files"
	onEgress     = "egress"
	onGateways   = "idle gateways"
)

func workloads() []workload {
	return []workload{
		{onPrivileges, (*bench).privileges},
		{onHundred, (*bench).hundredServices},
		{onSandbox, (*bench).sandboxes},
		{onTree, (*bench).checkpoints},
		{onEgress, (*bench).egress},
		{onGateways, (*bench).idleGateways},
		{onLogs, (*bench).logs},
		{onThousand, (*bench).thousandServices},
		{onRestore, (*bench).restores},
	}
}

func atMost(limit float64, against string) *target {
	return &target{Bound: upTo, Limit: limit, Against: against}
}

func atLeast(limit float64, against string) *target {
	return &target{Bound: from, Limit: limit, Against: against}
}

func aheadOf(peer string) *target { return &target{Bound: below, Limit: 1, Against: peer} }

func allRows(quick bool) []*row {
	one := func(workload, name, title, unit string, targets ...*target) *row {
		return &row{workload: workload, Name: name, Title: title, Unit: unit, Subject: ours, Targets: targets}
	}
	of := func(subject string, r *row) *row {
		r.Subject = subject
		return r
	}
	either := func(r *row) *row {
		r.Either = true
		return r
	}
	few, many := restoreCounts(quick)
	return []*row{
		one(onHundred, "boot-100", "Boot, 100 services", "ms", atMost(0.2, s6), aheadOf(pebble)),
		one(onThousand, "boot-1000", "Boot, 1,000 services", "ms", atMost(0.2, s6), aheadOf(pebble)),
		one(onHundred, "memory-100", "Memory, 100 services", "MiB", atMost(0.25, s6)),
		one(onThousand, "memory-1000", "Memory, 1,000 services", "MiB", atMost(0.4, supervisord)),
		one(onHundred, "idle", "Idle CPU, 100 services", "% of a core", atMost(0.005, "")),
		one(onHundred, "restart", "Kill to running again", "ms", atMost(0.5, runit)),
		one(onHundred, "shutdown", "Shutdown, 100 services", "ms", atMost(0.5, runit)),
		one(onLogs, "logs-null", "Logs, console at /dev/null", "MB/s", atLeast(8, s6Log)),
		one(onLogs, "logs-pipe", "Logs, console into a pipe", "MB/s", atLeast(6, s6Log)),
		one(onPrivileges, "drop", "Drop privileges and exec", "ms", atMost(1.05, gosu)),
		one(onSandbox, "exec-api", "Commands back to back, HTTP API", "ms", atMost(0.05, dockerExec), atMost(1.25, bareShell)),
		one(onSandbox, "exec-cli", "Commands back to back, CLI", "ms", atMost(0.15, dockerExec)),
		one(onSandbox, "exec-docker", "The same, docker stand-in", "ms", atMost(0.1, dockerExec)),
		one(onSandbox, "stream", "1 GB out of a command", "MB/s", atLeast(2, dockerExec)),
		of(wholeStream, one(onSandbox, "stream-memory", "Peak memory, bytes going out", "MiB", atMost(1.25, smallStream))),
		one(onSandbox, "upload", "1 GB into a file", "MB/s", atLeast(2, dockerExec)),
		of(wholeStream, one(onSandbox, "upload-memory", "Peak memory, bytes going in", "MiB", atMost(1.25, smallStream))),
		one(onSandbox, "first", "First command of a sandbox", "ms", atMost(0.9, dockerRun)),
		one(onGateways, "gateway", "Memory of an idle gateway, of 20", "MiB", atMost(4, "")),
		of(countOfGateways(many), one(onRestore, "restore", "Restoring built-in gateways", "ms", atMost(12, countOfGateways(few)))),
		either(one(onEgress, "egress-download", "Download through an egress rule", "MB/s", atLeast(300, ""), atLeast(0.3, direct))),
		of(added, one(onEgress, "egress-connect", "New connection through that rule", "ms", atMost(2, ""))),
		one(onTree, "checkpoint-first", "First checkpoint of 20,000 files", "ms", atMost(1, restic)),
		one(onTree, "checkpoint-next", "Next checkpoint, 10 files changed", "ms", atMost(0.25, restic)),
		one(onTree, "checkpoint-space", "Its space, beyond those files", "MB", atMost(1, "")),
		one(onTree, "search", "search_files over those files", "ms", atMost(1, grep)),
	}
}

func rowNames() (names []string) {
	for _, r := range allRows(false) {
		names = append(names, r.Name)
	}
	return names
}

// chooseRows returns the rows in a comma-separated list, or all rows if the list is empty.
func chooseRows(list string, quick bool) ([]*row, error) {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	for _, name := range names {
		if !slices.Contains(rowNames(), name) {
			return nil, fmt.Errorf("unknown row %q%s; -help lists them", name, suggest.Hint(name, rowNames()))
		}
	}
	return slices.DeleteFunc(allRows(quick), func(r *row) bool { return len(names) > 0 && !slices.Contains(names, r.Name) }), nil
}
