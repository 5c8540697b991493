package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// machine describes the hardware, software and load of a run.
type machine struct {
	Started    time.Time `json:"started"`
	CPU        string    `json:"cpu"`
	Cores      int       `json:"cores"`
	Memory     int64     `json:"memory_bytes"`
	Kernel     string    `json:"kernel"`
	Versions   []string  `json:"versions"`
	LoadBefore float64   `json:"load_before"`
	LoadAfter  float64   `json:"load_after"`
}

func describeMachine(ctx context.Context, bin string) machine {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	m := machine{
		Started: time.Now().UTC().Truncate(time.Second), CPU: procField("/proc/cpuinfo", "model name"), Cores: runtime.NumCPU(),
		Memory: procBytes("/proc/meminfo", "MemTotal"), Kernel: strings.TrimSpace(string(kernel)), LoadBefore: load(),
		Versions: []string{runtime.Version()},
	}
	for _, argv := range [][]string{
		{filepath.Join(bin, "hermesctl"), "version"},
		{"dpkg-query", "-W", "-f", "${Package} ${Version}\n", "s6", "runit", "gosu", "restic", "rsync", "grep"},
		{"sh", "-c", `version=$(supervisord --version) && echo "supervisord $version"`},
		{"docker", "version", "--format", "docker CLI {{.Client.Version}}\nDocker Engine {{.Server.Version}}"},
		{"docker", "info", "--format", "storage driver {{.Driver}}"},
	} {
		if text, err := output(ctx, nil, argv...); err == nil { // A missing program is reported by the row that needs it.
			m.Versions = append(m.Versions, strings.Split(text, "\n")...)
		}
	}
	path, _ := exec.LookPath("pebble")
	if build, err := buildinfo.ReadFile(path); err == nil {
		m.Versions = append(m.Versions, "Pebble "+build.Main.Version)
	}
	return m
}

func (m machine) hardware() string {
	return fmt.Sprintf("%d cores of %s, %.0f GiB, Linux %s.", m.Cores, m.CPU, mebibytes(m.Memory)/1024, m.Kernel)
}

func (m machine) String() string {
	return fmt.Sprintf("%s Load %.2f before, %.2f after.\n%s", m.hardware(), m.LoadBefore, m.LoadAfter, strings.Join(m.Versions, ", "))
}

// load is the load average of the last minute.
func load() (average float64) {
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscan(string(text), &average)
	return average
}

// procField returns the value of the first "name: value" line in a file, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(path, name string) int64 {
	kibibytes, _ := strconv.ParseInt(strings.TrimSuffix(procField(path, name), " kB"), 10, 64)
	return kibibytes << 10
}
