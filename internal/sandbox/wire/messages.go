package wire

import (
	"encoding/base64"
	"io/fs"
	"net/netip"
	"syscall"
	"time"

	"hermes-supervisor/internal/text/patch"
	"hermes-supervisor/internal/text/search"
)

// Exact is a string that crosses JSON byte for byte, even when it is not UTF-8.
type Exact string

// MarshalText encodes the string in base 64.
func (e Exact) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(e)), nil
}

// UnmarshalText is the inverse of MarshalText.
func (e *Exact) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	*e = Exact(decoded)
	return err
}

// Welcome says what a sandboxd can do, and tells its first client what became of the one before it.
type Welcome struct {
	// Version is sandboxd's build. The first release sends none.
	Version      string       `json:"version,omitempty"`
	Capabilities []Capability `json:"capabilities,omitempty"`
	// Restarted is set when the one before died and the sandbox went on running.
	Restarted bool     `json:"restarted,omitempty"`
	LostJobs  []string `json:"lost_jobs,omitempty"`
}

// Op is what a request asks for.
type Op string

// The operations.
const (
	OpExec      Op = "exec"
	OpStartJob  Op = "start-job"
	OpJobs      Op = "jobs"
	OpJob       Op = "job"
	OpJobOutput Op = "job-output"
	OpWaitJob   Op = "wait-job"
	OpKillJob   Op = "kill-job"
	OpStat      Op = "stat"
	OpRead      Op = "read"
	OpWrite     Op = "write"
	OpList      Op = "list"
	OpRemove    Op = "remove"
	OpReadTar   Op = "read-tar"
	OpWriteTar  Op = "write-tar"
	OpPatch     Op = "patch"
	// OpSearch sends each line that it finds as an Entry.
	OpSearch Op = "search"
	// OpListen listens on a TCP address and sends it as an Entry. Until the client closes the
	// channel, each connection that comes in is a stream to the client.
	OpListen Op = "listen"
)

// Request opens a channel.
type Request struct {
	Op Op `json:"op"`
	// Start is where a new shell starts.
	Start   Exact   `json:"start"`
	Command Command `json:"command,omitzero"`

	Path      Exact `json:"path,omitempty"`
	Recursive bool  `json:"recursive,omitempty"`

	Edit   Edit         `json:"edit,omitzero"`
	Search search.Query `json:"search,omitzero"`
	Tree   Tree         `json:"tree,omitzero"`

	Job    string `json:"job,omitempty"`
	Offset int64  `json:"offset,omitempty"`
	Limit  int64  `json:"limit,omitempty"`
	Follow bool   `json:"follow,omitempty"`
	// Input is for OpJobInput; OpAttachJob uses its Size.
	Input JobInput `json:"input,omitzero"`

	Address netip.AddrPort `json:"address,omitzero"`

	Connection Connection `json:"connection,omitzero"`
}

// Edit is a patch.Edit whose size in JSON does not depend on its characters.
type Edit struct {
	Old Exact `json:"old"`
	New Exact `json:"new"`
	All bool  `json:"all,omitempty"`
}

// Opening says what a stream from sandboxd is for.
type Opening struct {
	// Channel is the id of the channel that asked for such streams.
	Channel uint32 `json:"channel"`
	// Address is the one that was dialled in the sandbox.
	Address netip.AddrPort `json:"address"`
}

// Command is a shell line and how to run it.
type Command struct {
	// Line empty, with a terminal, is an interactive shell.
	Line Exact `json:"line"`
	// Argv, if set, is run with no shell and none of the shell's state. It needs CanRunDirect.
	Argv []Exact `json:"argv,omitempty"`
	// MergeOutput makes stderr the same pipe as stdout. It needs CanMergeOutput.
	MergeOutput bool `json:"merge_output,omitempty"`
	// Label stands for the line in a job's record. It holds no secret.
	Label   string `json:"label,omitempty"`
	Workdir Exact  `json:"workdir,omitempty"`
	// Variables as NAME=value: the profile's own, the forwarded ones, and those for this command.
	Configured []Exact `json:"configured,omitempty"`
	Secrets    []Exact `json:"secrets,omitempty"`
	Once       []Exact `json:"once,omitempty"`
	// Roots are certificates, as PEM, that the command trusts besides its image's.
	Roots string `json:"roots,omitempty"`
	// Startup is ignored by the first release of sandboxd.
	Startup Startup `json:"startup,omitzero"`

	Timeout   time.Duration `json:"timeout,omitempty"`
	Stdin     bool          `json:"stdin,omitempty"`
	Stateless bool          `json:"stateless,omitempty"`
	Terminal  *Size         `json:"terminal,omitempty"`
}

// Startup says what the login shell reads besides its own files. With no Files, bash reads
// ~/.profile, ~/.bash_profile and ~/.bashrc, unless SkipBashrc is set.
type Startup struct {
	Files      []Exact `json:"files,omitempty"`
	SkipBashrc bool    `json:"skip_bashrc,omitempty"`
}

// Size is a terminal's size in characters.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Done ends a request that succeeded. Which fields are set depends on the operation.
type Done struct {
	Exit    Exit  `json:"exit,omitzero"`
	Job     Job   `json:"job,omitzero"`
	File    File  `json:"file,omitzero"`
	Next    int64 `json:"next,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`

	Patch  patch.Outcome `json:"patch,omitzero"`
	Search search.Result `json:"search,omitzero"`
}

// Exit is how a command ended.
type Exit struct {
	Code     int           `json:"code"`
	TimedOut bool          `json:"timed_out,omitempty"`
	Cwd      string        `json:"cwd"`
	Duration time.Duration `json:"duration"`
	Notices  []string      `json:"notices,omitempty"`
	// Before is the shell's folder before the command, where Cwd is that after it.
	Before string `json:"before,omitempty"`
}

// The states of a job.
const (
	JobRunning  = "running"
	JobExited   = "exited"
	JobKilled   = "killed"
	JobTimedOut = "timed_out"
	JobLost     = "lost"
)

// Job is the record of a background job.
type Job struct {
	ID      string    `json:"id"`
	Label   string    `json:"label"`
	State   string    `json:"state"`
	Code    int       `json:"code"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Printed int64     `json:"printed"`
	// Terminal is zero for a job that has none.
	Terminal  Size `json:"terminal,omitzero"`
	StdinOpen bool `json:"stdin_open,omitempty"`
}

// File describes a file.
type File struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Size int64       `json:"size"`
	// Modified is in nanoseconds since 1970, because a file may have a date that JSON refuses.
	Modified int64  `json:"modified"`
	Target   string `json:"target,omitempty"`
}

// FailureError ends a request that failed.
type FailureError struct {
	Message    string        `json:"message"`
	Errno      syscall.Errno `json:"errno,omitempty"`
	BadWorkdir bool          `json:"bad_workdir,omitempty"`
	// NoInput says that a job's input is closed, or full.
	NoInput bool `json:"no_input,omitempty"`
	// NotStarted says that a command did not run, although the client had said Go.
	NotStarted bool `json:"not_started,omitempty"`
}

func (f *FailureError) Error() string { return f.Message }
