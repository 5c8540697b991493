package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"hermes-supervisor/internal/config"
	"hermes-supervisor/internal/control"
)

const (
	supervisorTimeout = 10 * time.Second
	// usualWait is how long a service may be on its way up before that is reported.
	usualWait = 15 * time.Second
	// recoveryTimeout is longer than the built-in gateway takes to notice that a fault is fixed.
	recoveryTimeout = 6 * time.Second
)

func (e *examiner) checkSupervisor(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	status, err := e.supervisor.Status(ctx)
	switch {
	case errors.Is(err, control.ErrDown):
		e.add(e.absentSupervisor())
		return ""
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("the supervisor did not answer within %s", supervisorTimeout)
		fallthrough
	case err != nil:
		e.add(explained(Broken, err, "read "+localWording().output+" for the cause, and "+localWording().restart))
		return ""
	case status.Standby != "":
		e.add(Finding{
			Level: Broken, Message: "no gateway runs in this container: " + status.Standby,
			Fix: "stop one of the two containers, or give each a volume of its own; this one takes over when the other ends",
		})
	}
	e.status = &status
	return "running version " + status.Version
}

func (e *examiner) absentSupervisor() Finding {
	if holder, held, _ := e.Volume.Owner(); held { // A volume that cannot be asked is reported by its own check.
		return Finding{
			Level: Note, Message: fmt.Sprintf("this volume's services are run by %s, and were not checked", holder),
			Fix: "run doctor in that container, with `docker exec`",
		}
	}
	return Finding{
		Level: Note, Message: "no supervisor runs here, so no service was checked",
		Fix: localWording().start,
	}
}

// checkConfig uses the supervisor's own result where there is one, since it may read files that we cannot.
func (e *examiner) checkConfig(context.Context) string {
	fix := "correct the file; " + localWording().check + " tests it"
	if status := e.status; status != nil {
		e.hasGateways = status.Standby != "" || slices.ContainsFunc(status.Services, func(s control.Service) bool { return s.Profile != "" })
		if status.ConfigError != "" {
			e.add(Finding{Level: Broken, Message: "an edit is not applied, and may stop the next boot: " + status.ConfigError, Fix: fix})
		}
		return "the supervisor's configuration is applied"
	}
	path, required := config.Path()
	denied := false
	sources, err := config.Read(path, required, func(_ string, read func() error) error {
		err := read()
		denied = denied || errors.Is(err, fs.ErrPermission)
		return err
	})
	var parsed *config.Config
	if err == nil {
		parsed, err = config.Parse(sources, os.Getenv)
	}
	e.hasGateways = err != nil || parsed.HasGateway()
	if denied {
		e.add(Finding{Level: Note, Message: "the configuration was not checked: " + err.Error(), Fix: "run " + localWording().check + " as root"})
	} else if err != nil {
		e.add(Finding{Level: Broken, Message: "the container cannot boot: " + err.Error(), Fix: fix})
	}
	return "the supervisor's configuration is valid"
}
