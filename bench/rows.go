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
	oursAgain   = "ours, back to back"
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

	fewProfiles, manyProfiles = "100 profiles", "1,000 profiles"
	streamStart, wholeStream  = "first quarter", "whole stream"
)

// workload is one set-up, which may feed several rows.
type workload struct {
	name    string
	measure func(*bench, context.Context) error
}

const (
	onHundred    = "100 services"
	onThousand   = "1,000 services"
	onProfiles   = "profiles"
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
		{onProfiles, (*bench).profiles},
		{onThousand, (*bench).thousandServices},
	}
}

func allRows() []*row {
	atMost := func(limit float64) *target { return &target{Limit: limit} }
	atLeast := func(limit float64) *target { return &target{Limit: limit, AtLeast: true} }
	one := func(workload, name, title, unit, against string, t *target) *row {
		return &row{workload: workload, Name: name, Title: title, Unit: unit, Subject: ours, Against: against, Target: t}
	}
	of := func(subject string, r *row) *row {
		r.Subject = subject
		return r
	}
	return []*row{
		one(onHundred, "boot-100", "Boot, 100 services", "ms", s6, atMost(0.35)),
		one(onThousand, "boot-1000", "Boot, 1,000 services", "ms", s6, atMost(0.35)),
		one(onHundred, "memory-100", "Memory, 100 services", "MiB", s6, atMost(0.3)),
		one(onThousand, "memory-1000", "Memory, 1,000 services", "MiB", supervisord, atMost(0.75)),
		one(onHundred, "idle", "Idle CPU, 100 services", "% of a core", "", atMost(0.1)),
		one(onHundred, "restart", "Kill to running again", "ms", runit, atMost(2)),
		one(onHundred, "shutdown", "Shutdown, 100 services", "ms", runit, atMost(1)),
		one(onLogs, "logs-null", "Logs, console at /dev/null", "MB/s", s6Log, atLeast(4)),
		one(onLogs, "logs-pipe", "Logs, console into a pipe", "MB/s", s6Log, atLeast(3)),
		one(onPrivileges, "drop", "Drop privileges and exec", "ms", gosu, atMost(1.1)),
		one(onSandbox, "exec-api", "Sandbox command, HTTP API", "ms", dockerExec, atMost(1.0/20)),
		one(onSandbox, "exec-cli", "Sandbox command, CLI", "ms", dockerExec, atMost(1.0/4)),
		one(onSandbox, "exec-docker", "Sandbox command, docker stand-in", "ms", dockerExec, atMost(0.1)),
		one(onSandbox, "stream", "1 GB out of a sandbox", "MB/s", dockerExec, atLeast(0.8)),
		of(wholeStream, one(onSandbox, "stream-memory", "Peak memory during that 1 GB", "MiB", streamStart, atMost(1.25))),
		one(onSandbox, "first", "First command of a sandbox", "ms", dockerRun, atMost(1.2)),
		one(onTree, "checkpoint-first", "First checkpoint of 20,000 files, 400 MB", "ms", restic, atMost(1)),
		one(onTree, "checkpoint-next", "Next checkpoint, 10 files changed", "ms", restic, atMost(0.25)),
		one(onTree, "checkpoint-space", "Its space, beyond those files", "MB", "", atMost(1)),
		one(onTree, "search", "search_files over those files", "ms", grep, atMost(1)),
		one(onEgress, "egress-download", "A download through an egress rule", "MB/s", direct, atLeast(0.3)),
		of(added, one(onEgress, "egress-connect", "A new connection through an egress rule", "ms", "", atMost(2))),
		one(onGateways, "gateway", "Memory of an idle gateway, of 20", "MiB", "", atMost(8)),
		of(manyProfiles, one(onProfiles, "profiles-boot", "Boot, by number of profiles", "ms", fewProfiles, nil)),
		of(manyProfiles, one(onProfiles, "profiles-memory", "Memory, by number of profiles", "MiB", fewProfiles, nil)),
	}
}

func rowNames() (names []string) {
	for _, r := range allRows() {
		names = append(names, r.Name)
	}
	return names
}

// chooseRows returns the rows in a comma-separated list, or all rows if the list is empty.
func chooseRows(list string) ([]*row, error) {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	for _, name := range names {
		if !slices.Contains(rowNames(), name) {
			return nil, fmt.Errorf("unknown row %q%s; -help lists them", name, suggest.Hint(name, rowNames()))
		}
	}
	return slices.DeleteFunc(allRows(), func(r *row) bool { return len(names) > 0 && !slices.Contains(names, r.Name) }), nil
}
