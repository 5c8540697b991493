package overlay

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hermes-supervisor/internal/sys/privilege"
)

// writeEnvironment writes each variable with the one newline that with-contenv drops, so that an
// empty value and one that ends in a newline both come back as they were.
func (o *Overlay) writeEnvironment(env []string) error {
	if err := os.MkdirAll(o.variables.Dir, 0o755); err != nil {
		return err
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if name == "" || name[0] == '.' || len(name) > unix.NAME_MAX || strings.Contains(name, "/") {
			continue
		}
		if err := os.WriteFile(filepath.Join(o.variables.Dir, name), []byte(value+"\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Environment returns the container's environment as the init scripts have left it, or nil if no
// script can have changed it.
func (o *Overlay) Environment() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.scriptedEnv
}

// loadEnvironment reads back the folder of variables, which init scripts add to.
func (o *Overlay) loadEnvironment() {
	if o.writtenEnv == nil || o.reader.KeepEnv {
		return
	}
	var env []string
	read := func() (err error) {
		env, err = o.variables.Apply(o.writtenEnv)
		return err
	}
	var err error
	if privilege.Writable(o.variables.Dir, o.User) {
		err = read() // A link that the service user has planted must not show a file of root's.
	} else {
		err = privilege.AsRoot(read)
	}
	if err != nil {
		o.Log.Warn().Err(err).Msg("gateways and the command do not get what the init scripts wrote to " + o.variables.Dir)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.scriptedEnv = env
}
