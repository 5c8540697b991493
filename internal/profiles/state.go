package profiles

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hermes-supervisor/internal/sys/safefile"
)

// These are the states that a gateway may report. Running and Stopped are also the two intents.
const (
	Starting      = "starting"
	Running       = "running"
	Degraded      = "degraded"
	Draining      = "draining"
	Stopped       = "stopped"
	StartupFailed = "startup_failed"
)

const (
	keyDesired = "desired_state"
	keyGateway = "gateway_state"
	keyPID     = "pid"
	keyReason  = "reason"
	keyUpdated = "updated_at"
)

// State is what gateway_state.json says. A key that is missing or of the wrong type reads as zero.
type State struct {
	Desired   string    `json:"desired_state,omitempty"`
	Gateway   string    `json:"gateway_state,omitempty"`
	PID       int       `json:"pid,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// StateFile is the path of the profile's gateway_state.json.
func (p Profile) StateFile() string { return filepath.Join(p.Home, stateFile) }

// ReadState reads gateway_state.json. A missing file is the zero State.
func (p Profile) ReadState() (State, error) {
	doc, err := p.readDocument()
	return doc.state(), err
}

// DegradedSince returns the reason for which the gateway started at this time reports that it is degraded, or
// "". It reads the state file, not the built-in gateway's socket, because any agent can write that file.
func (p Profile) DegradedSince(started time.Time) string {
	state, err := p.ReadState()
	leftOver := !state.UpdatedAt.IsZero() && state.UpdatedAt.Before(started.Truncate(time.Second))
	switch {
	case err != nil || leftOver || state.Gateway != Degraded:
		return ""
	case state.Reason == "":
		return "it reports that it is degraded, and gives no reason"
	}
	return state.Reason
}

// ReportState records the gateway's own state, and keeps the rest of the file.
func (p Profile) ReportState(state string, pid int, reason string) error {
	defer p.lockState(gatewayTimeout)()
	update, err := p.changeState(func(doc document) {
		doc.setText(keyGateway, state)
		doc.set(keyPID, json.RawMessage(strconv.Itoa(pid)))
		doc.remove(keyReason)
		if reason != "" {
			doc.setText(keyReason, reason)
		}
	})
	if err != nil {
		return err
	}
	return p.commit("gateway", update)
}

// changeState prepares the next gateway_state.json. The caller holds the state lock.
func (p Profile) changeState(change func(document)) (update, error) {
	doc, err := p.readDocument()
	next := update{name: stateFile, keepOld: corrupt(err)}
	if err != nil && !next.keepOld {
		return next, err
	}
	encode := func(doc document) []byte {
		change(doc)
		doc.setText(keyUpdated, timestamp(time.Now()))
		return doc.encode()
	}
	if next.data = encode(doc); len(next.data) > safefile.Limit {
		// The file would be too large to read back, so start a new one.
		next.data, next.keepOld = encode(document{}), true
	}
	return next, nil
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// readDocument returns an empty document along with any error.
func (p Profile) readDocument() (document, error) {
	data, err := safefile.Read(p.StateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return document{}, nil
	} else if err != nil {
		return document{}, err
	}
	doc, err := parseDocument(data)
	if err != nil {
		return document{}, fmt.Errorf("%s is %w", p.StateFile(), err)
	}
	return doc, nil
}

func word(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
