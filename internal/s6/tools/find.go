package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/sys/paths"
)

// errUnsupervised means that a folder is not that of a service.
var errUnsupervised = errors.New("no service has this folder")

func supervisor() *control.Client { return control.NewClient(paths.FindRunDir().ControlSocket()) }

// find returns the status of the service that a folder stands for. An entry of the scan folder
// is known by its name, and so need not exist; any other folder is some service's working folder.
func find(ctx context.Context, folder string) (control.Service, error) {
	path, err := filepath.Abs(folder)
	if err != nil {
		return control.Service{}, err
	}
	var service control.Service
	if isScanFolder(filepath.Dir(path)) {
		service, err = supervisor().Service(ctx, filepath.Base(path))
	} else {
		service, err = findByWorkdir(ctx, path)
	}
	if isGone(err) {
		return service, fmt.Errorf("%w (%w)", errUnsupervised, err)
	}
	return service, err
}

func findByWorkdir(ctx context.Context, path string) (control.Service, error) {
	status, err := supervisor().Status(ctx)
	if err != nil {
		return control.Service{}, err
	}
	first := func(is func(control.Service) bool) (control.Service, bool) {
		i := slices.IndexFunc(status.Services, is)
		if i < 0 {
			return control.Service{}, false
		}
		return status.Services[i], true
	}
	if parent := filepath.Dir(path); filepath.Base(path) == "log" && isScanFolder(filepath.Dir(parent)) {
		name := paths.LoggerService(filepath.Base(parent))
		if logger, found := first(func(s control.Service) bool { return s.Name == name && filepath.Base(s.Workdir) == "log" }); found {
			return logger, nil
		}
	}
	if _, err := os.Stat(filepath.Join(path, "run")); err == nil {
		if service, found := first(func(s control.Service) bool { return s.Type == "longrun" && sameFile(s.Workdir, path) }); found {
			return service, nil
		}
	}
	return control.Service{}, errUnsupervised
}

func isScanFolder(dir string) bool {
	return dir == paths.S6Scan || dir == "/var"+paths.S6Scan || sameFile(dir, paths.S6Scan)
}

func sameFile(a, b string) bool {
	one, errA := os.Stat(a)
	other, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(one, other)
}

// isGone reports whether an error says that there is no such service, or no supervisor.
func isGone(err error) bool {
	return errors.Is(err, control.ErrDown) || refused(err, control.CodeUnknown)
}

func refused(err error, code string) bool {
	refusal, ok := errors.AsType[*control.Error](err)
	return ok && refusal.Code == code
}

// isUp is s6's "up": the process of the run script exists.
func isUp(s control.Service) bool { return s.PID != 0 && !s.Finishing }

// isReady is true of a service that is up and has said so, or is down with its finish script over.
func isReady(s control.Service) bool {
	if isUp(s) {
		return s.ReadyCheck && s.State == "running"
	}
	return s.State != "stopping"
}

// wantsUp reports whether the service is started again when it ends.
func wantsUp(s control.Service) bool {
	return s.Wanted == "up" && !s.Once && s.State != "failed" && s.State != "done"
}
