package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/services"
	"hermes-supervisor/internal/supervisor/reconcile"
	"hermes-supervisor/internal/sys/paths"
	"hermes-supervisor/internal/text/parse"
)

// failedStartLines is how much of its log comes with a start that failed.
const failedStartLines = 20

func (s *Server) postAction(w http.ResponseWriter, r *http.Request) {
	want := services.Want{Name: r.PathValue("name")}
	switch action := control.Action(r.PathValue("action")); action {
	case control.Start:
		want.Action, want.Reason = services.ActionUp, "an operator started it"
	case control.Stop:
		want.Action, want.Reason = services.ActionDown, "an operator stopped it"
	case control.Restart:
		want.Action, want.Reason = services.ActionRestart, "an operator restarted it"
	case control.Once:
		want.Action, want.Reason = services.ActionOnce, "an operator started it to run once"
	default:
		refuse(w, http.StatusNotFound, control.CodeBadRequest, fmt.Sprintf("there is no action %q; use start, stop, restart, once or signal", action))
		return
	}
	if wait, ok := option(w, r, "wait", true); ok {
		status, err := s.do(r.Context(), want, wait)
		s.answerStatus(w, status, err)
	}
}

func (s *Server) do(ctx context.Context, want services.Want, wait bool) (services.Status, error) {
	if profile, ok := s.profileOf(want.Name); ok {
		return s.Gateways.Do(ctx, profile, want, wait)
	}
	if profile, ok := paths.SandboxProfile(want.Name); ok && s.Gateways != nil && want.Action != services.ActionDown {
		if err := s.Gateways.CheckUnpaused(profile); err != nil {
			return services.Status{}, err
		}
	}
	request, err := s.Loop.Ask(want)
	if err != nil || !wait {
		request.Abandon()
		return request.Status, err
	}
	return request.Wait(ctx)
}

func (s *Server) postSignal(w http.ResponseWriter, r *http.Request) {
	signal, err := parse.Signal(r.URL.Query().Get("signal"))
	if err != nil {
		refuse(w, http.StatusBadRequest, control.CodeBadRequest, err.Error())
		return
	}
	restart, ok := option(w, r, "restart", false)
	if !ok {
		return
	}
	var status services.Status
	if err = s.find(r); err == nil {
		status, err = s.Loop.Signal(services.Send{Name: r.PathValue("name"), Signal: signal, Restart: restart})
	}
	s.answerStatus(w, status, err)
}

func (s *Server) postReload(w http.ResponseWriter, r *http.Request) {
	if err := s.Reload(); err != nil {
		refuse(w, http.StatusUnprocessableEntity, control.CodeBadConfig, "the configuration was not applied:\n"+err.Error())
		return
	}
	s.getStatus(w, r)
}

func (s *Server) postShutdown(w http.ResponseWriter, r *http.Request) {
	text := r.URL.Query().Get("code")
	code, err := strconv.ParseUint(text, 10, 8)
	if err != nil && text != "" {
		refuse(w, http.StatusBadRequest, control.CodeBadRequest, fmt.Sprintf("code=%q is not an exit code from 0 to 255", text))
		return
	}
	answer(w, struct{}{})
	s.Shutdown(int(code))
}

func (s *Server) postScan(w http.ResponseWriter, _ *http.Request) {
	if s.Gateways != nil {
		if err := s.Gateways.Scan(); err != nil {
			s.fail(w, err)
			return
		}
	}
	answer(w, struct{}{})
}

// postHold keeps its answer open: the hold lasts as long as the connection, so that a caller
// that dies cannot leave a profile held.
func (s *Server) postHold(w http.ResponseWriter, r *http.Request) {
	if s.Gateways != nil {
		release, err := s.Gateways.Hold(r.Context(), r.PathValue("name"))
		if err != nil {
			s.fail(w, err)
			return
		}
		defer release()
	}
	if send(w, struct{}{}) == nil {
		<-r.Context().Done()
	}
}

// option reads a switch from the query, or refuses the request.
func option(w http.ResponseWriter, r *http.Request, name string, otherwise bool) (value, ok bool) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return otherwise, true
	}
	value, err := parse.Switch(text)
	if err != nil {
		refuse(w, http.StatusBadRequest, control.CodeBadRequest, name+": "+err.Error())
	}
	return value, err == nil
}

func (s *Server) answerStatus(w http.ResponseWriter, status services.Status, err error) {
	if err != nil && (!is[*services.StartError](err) || !s.ServedByDefault(status)) {
		s.fail(w, err)
		return
	}
	answer(w, s.describe(status))
}

func (s *Server) fail(w http.ResponseWriter, err error) {
	status, code := http.StatusInternalServerError, control.CodeFailed
	var lines []string
	if start, ok := errors.AsType[*services.StartError](err); ok {
		code, lines = control.CodeStartFailed, s.Outputs.Tail(start.Name, failedStartLines)
	}
	switch {
	case is[*services.UnknownError](err), is[*profiles.UnknownError](err):
		status, code = http.StatusNotFound, control.CodeUnknown
	case is[*profiles.HeldError](err):
		status, code = http.StatusConflict, control.CodeStandby
	case is[*profiles.PausedError](err):
		status, code = http.StatusConflict, control.CodeProfilePaused
	case errors.Is(err, services.ErrNoProcess):
		status, code = http.StatusConflict, control.CodeNotRunning
	case errors.Is(err, services.ErrClosed):
		status, code = http.StatusServiceUnavailable, control.CodeShuttingDown
	case is[*reconcile.UnsavedError](err):
		status, code = http.StatusInsufficientStorage, control.CodeIntentNotSaved
	}
	refuse(w, status, code, err.Error(), lines...)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
