package sandboxd

import (
	"syscall"

	"hermes-supervisor/internal/sandbox/wire"
)

// handler serves one request. It must call ready before it changes anything.
type handler func(*server, *channel) (wire.Done, error)

// operations is all that a client can ask for. Each is listed in the Welcome.
var operations = map[wire.Op]handler{
	wire.OpExec:     (*server).exec,
	wire.OpStartJob: (*server).startJob,

	wire.OpStartInteractive: (*server).startJob,
	wire.OpJobInput:         afterGo((*server).writeJob),
	wire.OpAttachJob:        afterGo((*server).attachJob),

	wire.OpJobs:      afterGo((*server).listJobs),
	wire.OpJob:       afterGo((*server).handleJob),
	wire.OpJobOutput: afterGo((*server).handleJob),
	wire.OpWaitJob:   afterGo((*server).handleJob),
	wire.OpKillJob:   afterGo((*server).handleJob),
	wire.OpStat:      afterGo((*server).handleFile),
	wire.OpRead:      afterGo((*server).handleFile),
	wire.OpWrite:     afterGo((*server).handleFile),
	wire.OpList:      afterGo((*server).handleFile),
	wire.OpRemove:    afterGo((*server).handleFile),
	wire.OpReadTar:   afterGo((*server).handleFile),
	wire.OpWriteTar:  afterGo((*server).handleFile),
	wire.OpPatch:     afterGo((*server).patch),
	wire.OpSearch:    afterGo((*server).search),
	wire.OpNetwork:   afterGo((*server).serveNetwork),
	wire.OpListen:    afterGo((*server).listenTCP),
	wire.OpPorts:     afterGo((*server).listPorts),
	wire.OpConnect:   afterGo((*server).connectPort),
	wire.OpProcesses: afterGo((*server).listProcesses),
	wire.OpUsage:     afterGo((*server).measure),
	wire.OpSurvey:    afterGo((*server).handleTree),
	wire.OpScan:      afterGo((*server).handleTree),
	wire.OpApply:     afterGo((*server).handleTree),
}

// afterGo is for a handler that has nothing to prepare.
func afterGo(serve handler) handler {
	return func(s *server, c *channel) (wire.Done, error) {
		if err := c.ready(); err != nil {
			return wire.Done{}, err
		}
		return serve(s, c)
	}
}

func (s *server) handle(c *channel) (wire.Done, error) {
	serve := operations[c.request.Op]
	if serve == nil {
		return wire.Done{}, failuref(syscall.EINVAL, "unknown operation %q", c.request.Op)
	}
	return serve(s, c)
}

func capabilities() []wire.Capability {
	list := []wire.Capability{wire.CanRunDirect, wire.CanMergeOutput, wire.CanBypass}
	for op := range operations {
		list = append(list, wire.Capability(op))
	}
	return list
}
