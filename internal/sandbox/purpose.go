package sandbox

// Purpose says what a connection is for, and so how much a backend may change to provide it.
type Purpose int

// The purposes. Each may do less than the one before.
const (
	// ForWork makes, starts, updates or replaces the sandbox, so that it fits the settings.
	ForWork Purpose = iota
	// ForEdit is ForWork on files that must exist already. An unknown task is ErrUnknownTask.
	ForEdit
	// ForRead takes the sandbox as it is, whatever the settings now say. It makes one only if there
	// is none that can run.
	ForRead
	// ForJobs makes no sandbox. Without one, the error is CodeNoSandbox.
	ForJobs
	// ForWatch only attaches. A stopped sandbox is CodeNoSandbox, and a paused one another error.
	ForWatch
)

// Keeps says whether a sandbox that exists must not be replaced, restarted or given new limits.
func (p Purpose) Keeps() bool { return p >= ForRead }

// Makes says whether a sandbox may be made for a known task.
func (p Purpose) Makes() bool { return p <= ForRead }

// NeedsKnownTask says whether the task must have a sandbox or folders already.
func (r ConnectRequest) NeedsKnownTask() bool { return r.Purpose != ForWork && r.Task != DefaultTask }

// ErrUnknownTask is the error for a task that has neither a sandbox nor folders.
func ErrUnknownTask(task string) error {
	return Errorf(CodeNotFound, "there is no task %q: it has no sandbox and no files. `hermes sandbox list` shows the tasks, and a command or a write makes a new one", task)
}
