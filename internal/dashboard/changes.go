package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"hermes-supervisor/internal/admin/profileops"
	"hermes-supervisor/internal/control"
	"hermes-supervisor/internal/dashboard/auth"
	"hermes-supervisor/internal/profiles"
	"hermes-supervisor/internal/sys/paths"
)

const changeTimeout = 5 * time.Minute

// outcome is the response to a request that changes something.
type outcome struct {
	Message string `json:"message"`
	// Log holds the last lines of a service that failed to start, or warnings.
	Log []string `json:"log,omitempty"`
	// Next is the page to go to, if it is not the current one.
	Next string `json:"next,omitempty"`
}

// changeFunc makes one change. The form's field "service" names its target.
type changeFunc func(ctx context.Context, form url.Values) (outcome, error)

// change returns a handler for apply. It responds with JSON to a script, and with a page to a plain form.
func (s *server) change(apply changeFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := r.ParseForm(); err != nil {
			http.Error(w, "The form cannot be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		// A client that disconnects must not leave a change half made.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), changeTimeout)
		defer cancel()
		o, err := apply(ctx, r.PostForm)
		status := http.StatusOK
		if err != nil {
			status, o = s.errorOutcome(err, r.PostForm.Get("service"))
		}
		s.Log.Info().Str("user", auth.User(ctx)).Str("from", r.RemoteAddr).Str("asked", r.URL.Path[1:]).Str("result", o.Message).Send()
		s.monitor.Refresh(ctx)
		switch {
		case strings.Contains(r.Header.Get("Accept"), "application/json"):
			body, _ := json.Marshal(o) // o holds only strings, so it always encodes.
			send(w, r, status, "application/json", body)
		case err != nil:
			s.showMessage(w, r, status, o)
		default:
			w.Header().Set("Location", "./"+strings.TrimPrefix(o.Next, "./"))
			w.WriteHeader(http.StatusSeeOther)
		}
	}
}

func (s *server) errorOutcome(err error, service string) (status int, o outcome) {
	snapshot, _ := s.monitor.Latest()
	secrets := s.vault.Common
	if _, known := snapshot.Find(service); known {
		secrets = s.vault.Secrets(service)
	}
	o.Message = secrets.Text(err.Error())
	if refused, ok := errors.AsType[*control.Error](err); ok {
		for _, line := range refused.Log {
			o.Log = append(o.Log, shorten(secrets.Text(line), lineWidth))
		}
	}
	return http.StatusUnprocessableEntity, o
}

func (s *server) do(action control.Action) changeFunc {
	return func(ctx context.Context, form url.Values) (outcome, error) {
		before, err := s.Supervisor.Service(ctx, form.Get("service"))
		if err != nil {
			return outcome{}, err
		}
		// The dashboard cannot wait for its own process to stop.
		self := before.PID == os.Getpid() && action != control.Start
		after, err := s.Supervisor.Do(ctx, before.Name, action, !self)
		name, _ := paths.GatewayProfile(before.Name)
		return outcome{Message: fmt.Sprintf("%s is %s.", name, after.State)}, err
	}
}

func (s *server) profileOps(o *outcome) *profileops.Ops {
	return profileops.New(s.Volume, s.Supervisor, func(warning string) { o.Log = append(o.Log, warning) })
}

func (s *server) createProfile(ctx context.Context, form url.Values) (o outcome, err error) {
	p, err := s.profileOps(&o).Create(ctx, form.Get("name"))
	o.Message = fmt.Sprintf("Created %s. It stays down until you start it.", p.Name)
	o.Next = "./?service=" + paths.GatewayService(p.Name)
	return o, err
}

func (s *server) deleteProfile(ctx context.Context, form url.Values) (o outcome, err error) {
	p, err := s.profile(form)
	if err != nil {
		return o, err
	}
	_, err = s.profileOps(&o).Delete(ctx, p.Name)
	o.Message, o.Next = fmt.Sprintf("Deleted %[1]s. To bring it back within 7 days: hermesctl profile restore %[1]s", p.Name), "./"
	return o, err
}

// profile returns the profile whose gateway the field "service" names.
func (s *server) profile(form url.Values) (profiles.Profile, error) {
	name, isGateway := paths.GatewayProfile(form.Get("service"))
	// Only the canonical name is accepted: another spelling would find the profile, but not its secrets to
	// mask.
	if clean, _ := profiles.CleanName(name); !isGateway || name != clean {
		return profiles.Profile{}, fmt.Errorf("%.80q is not a profile's gateway", name)
	}
	return s.Volume.Get(name)
}
