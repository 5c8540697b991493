package spec

import (
	"os"
	"path/filepath"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
)

// TasksFolder holds a folder for each task.
func TasksFolder(s settings.Settings) string { return filepath.Join(s.SandboxDir, "docker") }

// TaskFolder holds a task's workspace and home. A default task that has neither takes over the
// folder that Hermes Agent made for the profile, if there is one.
func TaskFolder(s settings.Settings, task string) string {
	ours := filepath.Join(TasksFolder(s), naming.Clean(task))
	if task != sandbox.DefaultTask || s.AgentTaskName() == "" || isThere(ours+"/workspace") || isThere(ours+"/home") {
		return ours
	}
	if agents := filepath.Join(TasksFolder(s), s.AgentTaskName()); isThere(agents) {
		return agents
	}
	return ours
}

func isThere(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
