package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"hermes-supervisor/internal/control"
)

// finalError is a refusal that another try would get too.
type finalError struct{ error }

// label names a receiver without its secret, which is a URL's path, query or password, or a command's arguments.
func label(r control.Receiver) string {
	if u, err := url.Parse(r.URL); err == nil && r.URL != "" {
		return u.Scheme + "://" + u.Host
	}
	return "the command " + filepath.Base(r.Command[0])
}

// deliver makes one try.
func deliver(ctx context.Context, r control.Receiver, m message, timeout time.Duration) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if r.URL != "" {
		err = post(ctx, r.URL, body)
	} else {
		err = run(ctx, r.Command, m, body)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("it took more than %s", timeout)
	}
	return err
}

func post(ctx context.Context, address string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return finalError{errors.New("it is not a URL")}
	}
	request.Close = true
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "User-Agent": {"hermes-supervisor"},
		// These have ntfy show two fields, and not the JSON.
		"X-Template": {"yes"}, "X-Title": {"{{.title}}"}, "X-Message": {"{{.message}}"},
	}
	// Following a redirect would turn the POST into a GET, and lose the message without an error.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	response.Body.Close()
	code := response.StatusCode
	err = fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	switch {
	case code < http.StatusMultipleChoices:
		return nil
	case code >= http.StatusInternalServerError, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return err
	}
	return finalError{fmt.Errorf("%w; check the url", err)}
}

func run(ctx context.Context, argv []string, m message, body []byte) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "HERMES_ALERT_KIND="+m.Kind, "HERMES_ALERT_SERVICE="+m.Service, "HERMES_ALERT_TEXT="+m.Content)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(body, '\n')), os.Stdout, os.Stderr
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
