package ops

import (
	"context"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/audit"
)

// Op names a method of sandbox.Service.
type Op string

// The operations.
const (
	Exec       Op = "exec"
	Jobs       Op = "jobs"
	Job        Op = "job"
	JobOutput  Op = "job_output"
	WaitJob    Op = "wait_job"
	KillJob    Op = "kill_job"
	Stat       Op = "stat"
	ReadFile   Op = "read_file"
	WriteFile  Op = "write_file"
	Patch      Op = "patch"
	Search     Op = "search"
	ListFolder Op = "list_folder"
	Remove     Op = "remove"
	ReadTar    Op = "read_tar"
	WriteTar   Op = "write_tar"
	Status     Op = "status"
	List       Op = "list"
	Reset      Op = "reset"
	Reap       Op = "reap"
	Health     Op = "health"
)

// Limit says how a sandbox server restricts an operation.
type Limit int

// The limits. The strictest is the zero value, so that an operation has it unless its row says otherwise.
const (
	// LimitCommand takes one of the server's slots. A server that is stopping refuses it, or gives it a while to finish.
	LimitCommand Limit = iota
	// LimitWait waits for something that outlives the server, and so gives up when that stops.
	LimitWait
	// LimitNone is served even when every slot is taken.
	LimitNone
	// LimitConnection is LimitWait with a slot among the connections to ports, which are counted apart from commands.
	LimitConnection
)

// operation is a row of the table.
type operation struct {
	limit Limit
	// repeatable marks one that changes nothing and has no streams, and so may be sent again.
	repeatable bool
	// audit says how it is recorded. Without one it is recorded by its name, unless it is repeatable.
	audit describer
	// auditFirst has it recorded before it is served, too.
	auditFirst bool
	serve      func(context.Context, sandbox.Service, request) (Answer, error)
}

type request struct {
	Call
	sandbox.Streams
}

var table = map[Op]operation{
	Exec: {limit: LimitCommand, audit: describeExec, auditFirst: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		if c.Command == nil {
			return a, c.unknown()
		}
		a.Result, err = s.Exec(ctx, c.Command.unpack(c.Task), c.Streams)
		return a, err
	}},
	Jobs: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Jobs, err = s.Jobs(ctx, string(c.Task))
		return a, err
	}},
	Job: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Job, err = s.Job(ctx, c.ID)
		return a, err
	}},
	JobOutput: {limit: LimitNone, audit: unrecorded, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		if c.Output == nil {
			return a, c.unknown()
		}
		a.Output, err = s.JobOutput(ctx, c.ID, *c.Output, c.Stdout)
		return a, err
	}},
	WaitJob: {limit: LimitWait, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Job, err = s.WaitJob(ctx, c.ID)
		return a, err
	}},
	KillJob: {limit: LimitNone, audit: describeKill, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Job, err = s.KillJob(ctx, c.ID)
		return a, err
	}},
	WriteJob:  {limit: LimitNone, audit: describeWriteJob, auditFirst: true, serve: serveWriteJob},
	JobScreen: {limit: LimitNone, repeatable: true, serve: serveJobScreen},
	AttachJob: {limit: LimitWait, audit: describeAttachJob, auditFirst: true, serve: serveAttachJob},
	Stat: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.File, err = s.Stat(ctx, c.at())
		return a, err
	}},
	ReadFile: {limit: LimitNone, audit: unrecorded, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		return a, s.ReadFile(ctx, c.at(), c.Stdout)
	}},
	WriteFile: {limit: LimitNone, audit: describeFile(audit.FileWrite, "write"), auditFirst: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		if c.Stdin == nil {
			return a, c.unknown()
		}
		a.File, err = s.WriteFile(ctx, c.at(), c.Stdin)
		return a, err
	}},
	Patch: {limit: LimitNone, audit: describeFile(audit.FileWrite, "patch"), auditFirst: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Patched, err = s.Patch(ctx, c.at(), c.Edit)
		return a, err
	}},
	Search: {limit: LimitCommand, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Found, err = s.Search(ctx, c.at(), c.Query)
		return a, err
	}},
	ListFolder: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Files, err = s.ListFolder(ctx, c.at())
		return a, err
	}},
	Remove: {limit: LimitNone, audit: describeFile(audit.FileDelete, ""), auditFirst: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		return a, s.Remove(ctx, c.at(), c.Recursive)
	}},
	ReadTar: {limit: LimitNone, audit: unrecorded, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		return a, s.ReadTar(ctx, c.at(), c.Stdout)
	}},
	WriteTar: {limit: LimitNone, audit: describeFile(audit.FileWrite, "unpack"), auditFirst: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		if c.Stdin == nil {
			return a, c.unknown()
		}
		return a, s.WriteTar(ctx, c.at(), c.Stdin)
	}},
	Ports:       {limit: LimitNone, repeatable: true, serve: servePorts},
	ConnectPort: {limit: LimitConnection, audit: describeConnectPort, auditFirst: true, serve: serveConnectPort},
	Expose:      {limit: LimitWait, audit: describeExpose, serve: serveExpose},
	Links:       {limit: LimitNone, repeatable: true, serve: serveLinks},
	Unexpose:    {limit: LimitNone, audit: describeUnexpose, serve: serveUnexpose},

	CreateCheckpoint:  {limit: LimitCommand, audit: describeCheckpoint("create"), serve: serveCreateCheckpoint},
	Checkpoints:       {limit: LimitNone, repeatable: true, serve: serveCheckpoints},
	DiffCheckpoint:    {limit: LimitCommand, repeatable: true, serve: serveDiffCheckpoint},
	RestoreCheckpoint: {limit: LimitCommand, audit: describeCheckpoint("restore"), auditFirst: true, serve: serveRestoreCheckpoint},
	DeleteCheckpoint:  {limit: LimitCommand, audit: describeCheckpoint("delete"), auditFirst: true, serve: serveDeleteCheckpoint},
	Fork:              {limit: LimitCommand, audit: describeCheckpoint("fork"), auditFirst: true, serve: serveFork},

	Status: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Status, err = s.Status(ctx, string(c.Task))
		return a, err
	}},
	List: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		a.Sandboxes, err = s.List(ctx, c.All)
		return a, err
	}},
	Usage: {limit: LimitNone, repeatable: true, serve: serveUsage},
	Reset: {limit: LimitNone, audit: describeReset, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		return a, s.Reset(ctx, string(c.Task), c.Purge)
	}},
	// The pool records each sandbox that it reaps.
	Reap: {limit: LimitNone, audit: unrecorded, serve: func(ctx context.Context, s sandbox.Service, c request) (a Answer, err error) {
		if c.Reap == nil {
			return a, c.unknown()
		}
		a.Sandboxes, err = s.Reap(ctx, *c.Reap)
		return a, err
	}},
	Health: {limit: LimitNone, repeatable: true, serve: func(ctx context.Context, s sandbox.Service, _ request) (a Answer, err error) {
		return a, s.Health(ctx)
	}},
}

// Dispatch calls the method of service that a call names.
func Dispatch(ctx context.Context, service sandbox.Service, c Call, streams sandbox.Streams) (Answer, error) {
	row, known := table[c.Op]
	if !known {
		return Answer{}, c.unknown()
	}
	return row.serve(ctx, service, request{c, streams})
}

func (c Call) unknown() error {
	return sandbox.Errorf(sandbox.CodeInvalid, "this gateway does not know the call %q; restart it with: hermes gateway restart", c.Op)
}

// Limit returns the call's limit. Following a job's output is a wait.
func (c Call) Limit() Limit {
	if c.Op == JobOutput && c.Output != nil && c.Output.Follow {
		return LimitWait
	}
	return table[c.Op].limit
}

// Repeatable says whether the call may be sent again when it got no answer.
func (c Call) Repeatable() bool { return table[c.Op].repeatable }
